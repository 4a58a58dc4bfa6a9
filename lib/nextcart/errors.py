"""The failures that a user can act on."""


class InputError(Exception):
    """Bad input or settings. The message names the cause, and the command exits with status 2."""


class SetupError(Exception):
    """The machine lacks something. The message says what to install, and the command exits with status 1."""
