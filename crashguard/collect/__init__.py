"""Facts from a Target, and from the machine that it runs on."""
