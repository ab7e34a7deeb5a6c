"""Facts from a raw record, a stopped process, the loader's search or a pasted log."""
