"""The error that users see as one line."""


class InputError(ValueError):
    """A file, option or setting that cannot be used. The text names the cause."""
