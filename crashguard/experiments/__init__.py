"""Run a program again and again to learn how it fails."""
