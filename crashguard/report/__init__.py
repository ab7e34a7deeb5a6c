"""The report: its types, its schema, redaction, and the folder that stores reports."""
