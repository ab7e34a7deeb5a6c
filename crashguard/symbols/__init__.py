"""From an address to a function, file, line and package."""
