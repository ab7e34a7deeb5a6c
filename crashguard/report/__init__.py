"""The report: its types, its schema, and what may be said in it."""
