"""Read the Python objects of the stopped process, and run none of its code.

The memory may be damaged. Every function here is bounded, and raises UnreadableError for what does not
hold together. Offsets come from the process's own build, through csrc/python/objects.c.
"""
