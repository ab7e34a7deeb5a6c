"""Whose bug a report is, and sending it."""
