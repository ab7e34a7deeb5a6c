"""Executable files, on disk or as they lie in memory. Each format has a folder, and reads from a `Source`."""
