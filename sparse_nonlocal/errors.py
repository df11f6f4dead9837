"""The errors that the commands show without a traceback."""


class UserError(ValueError):
    """A mistake in the user's files, settings or environment. The message names the cause."""


class BadFileError(UserError):
    """A fault in one data file, which the message starts with. Work on other files can go on."""


class NoPointsError(BadFileError):
    """A sound file without a single row, such as a survey's tile over the sea."""

    def __init__(self, message: str = "holds no points") -> None:
        super().__init__(message)


class UnknownCodesError(BadFileError):
    """A file's labels have codes that the settings do not name. The settings need mending, not the file."""


class DivergedError(UserError):
    """A network's numbers are no longer finite."""


class MissingLibraryError(UserError):
    """Something must be installed. No file is to blame."""
