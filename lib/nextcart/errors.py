"""The failures that a user can act on."""


class InputError(Exception):
    """Bad input or settings. The message names the cause, and the command exits with status 2."""


class SetupError(Exception):
    """The machine lacks something. The message says what to install, and the command exits with status 1."""


class Refused(Exception):
    """The quality gate kept a run from being published. The command exits with status 3."""


class SinkError(Exception):
    """A warehouse did not take the run. `nextcart publish` tries again, and the command exits with status 1."""


EXIT_STATUS: dict[type[Exception], int] = {InputError: 2, Refused: 3, SetupError: 1, SinkError: 1}
