"""Run a program again and again, as it is or with one thing changed, to learn how and why it fails."""
