"""The one error that the commands show without a traceback."""


class UserError(ValueError):
    """A mistake in the user's files, settings or environment. The message names the cause."""
