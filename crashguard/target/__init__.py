"""A process as collectors see it: its memory, its threads and the Python objects in it."""
