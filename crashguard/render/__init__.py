"""Views of a report. Each is made from the report alone and opens nothing."""
