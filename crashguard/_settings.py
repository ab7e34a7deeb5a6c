"""Options and their variables. On the install path, so it imports nothing that Python has not loaded."""

import os

CHOICES = {
    "locals": ("types", "values", "none"),
    "output": ("summary", "full", "json", "none"),
}
DEFAULT_TIMEOUT = 10.0
MAX_TIMEOUT = 86_400.0


def default_directory() -> str:
    state = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state):
        state = os.path.join(os.path.expanduser("~"), ".local", "state")
    return os.path.join(state, "crashguard")
