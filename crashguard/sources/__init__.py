"""One for each input: each gives threads, frames and libraries, and a target if it has one."""
