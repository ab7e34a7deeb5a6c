"""All that runs inside the user's program. It imports next to nothing."""
