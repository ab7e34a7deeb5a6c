"""A process's memory, and the Python objects in it."""
