"""A process that crashguard is not in: a running one, or a core file. Each is read into a `Record`."""
