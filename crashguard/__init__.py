"""A crash handler for Python programs that use native code."""
