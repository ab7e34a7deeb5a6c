"""The report folder."""
