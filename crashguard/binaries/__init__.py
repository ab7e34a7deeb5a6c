"""Executable files, on disk or as they lie in memory."""
