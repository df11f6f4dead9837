"""The errors that the commands show without a traceback, and the report on several bad files."""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Sequence

_NAMED_FILES = 3  # How many files a report names for each cause. It counts the rest.
FOR_MEASUREMENTS = "To predict a continuous value, use task=regression, as docs/regression.md explains."
_SKIP_ADVICE = "Repair or remove these files, or set data.skip_bad_files=true to go on without them."


class UserError(ValueError):
    """A mistake in the user's files, settings or environment. The message names the cause."""


class EngineError(ValueError, AssertionError):
    """A wrong argument or input of a layer. MinkowskiEngine and spconv assert many, and projects catch that."""


class BadFileError(UserError):
    """A fault in one data file. Work on the other files can go on.

    The message is `"{path}: {cause}"`. `copy.copy` and `pickle` keep every attribute but drop the traceback, whose
    frames would keep the file's arrays in memory.

    Args:
        cause: What is wrong, without the file's path.
        path: The file, or the name of an item in a custom data set. Code that does not know the file leaves it out,
            and a caller adds it with `for_file`.
    """

    advice = ""  # How to change the settings, if they are a likelier culprit than the file.

    def __init__(self, cause: str, path: str | os.PathLike[str] | None = None) -> None:
        super().__init__(cause)
        self.cause, self.path = cause, path

    def __str__(self) -> str:
        return self.cause if self.path is None else f"{self.path}: {self.cause}"


class NoPointsError(BadFileError):
    """A valid file without a single row, such as a survey's tile over the sea."""

    def __init__(self, cause: str = "The file holds no points.", path: str | os.PathLike[str] | None = None) -> None:
        super().__init__(cause, path)


class UnknownCodesError(BadFileError):
    """A file's labels have class codes that the settings do not name."""

    advice = "Add unknown codes to data.classes or data.ignore, or set data.other_codes=ignore."


class MissingFieldError(BadFileError):
    """A file lacks fields that the settings ask for.

    Args:
        cause: As for `BadFileError`.
        path: As for `BadFileError`.
        missing: The names that were asked for and not found.
        present: The names of the file's columns, including x, y and z.
        advice: A sentence that names the setting to change.
    """

    def __init__(
        self,
        cause: str,
        path: str | os.PathLike[str] | None = None,
        missing: Sequence[str] = (),
        present: Sequence[str] = (),
        advice: str = "",
    ) -> None:
        super().__init__(cause, path)
        self.missing, self.present, self.advice = tuple(missing), tuple(present), advice


class DivergedError(UserError):
    """A network's weights or outputs are no longer finite."""


class MissingLibraryError(UserError):
    """An optional library must be installed. No file is to blame."""


def for_file(error: UserError, path: str | os.PathLike[str]) -> BadFileError:
    """Return a copy of `error` that blames the file at `path`. A `BadFileError` keeps its class and attributes."""
    if not isinstance(error, BadFileError):
        return BadFileError(str(error), path)
    blamed = copy.copy(error)
    blamed.cause, blamed.path = error.cause if error.path == path else str(error), path
    return blamed


def in_words(names: Sequence[str], conjunction: str = "and") -> str:
    """Join names as a sentence does: `"x, y and z"`."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else "".join(names)


def describe_bad_files(errors: Sequence[BadFileError], total: int, *, skipped: bool = False) -> str:
    """Report the bad files of a data set or an input folder, stating each cause once.

    Args:
        errors: One error for each bad file. There must be at least one.
        total: How many files were tried, good and bad.
        skipped: Whether the work goes on without these files, so that advice to skip them would be pointless.

    Returns:
        The text of an error message or a warning. If every file failed for the same reason, which points to a wrong
        setting, it is a single line.
    """
    advice = list(dict.fromkeys(error.advice for error in errors if error.advice))
    if len(errors) == total and (shared := _shared_cause(errors)):
        return " ".join([shared, *advice])
    if not skipped and len(errors) < total and not all(isinstance(error, UnknownCodesError) for error in errors):
        advice.append(_SKIP_ADVICE)

    by_cause = defaultdict(list)
    for error in errors:
        by_cause[error.cause].append(error)
    count = f"{len(errors):,} of {total:,} files"
    heading = f"Skipped {count}:" if skipped else f"{count} cannot be used:"
    return "\n".join([heading, *(f"  {_describe_group(group)}" for group in by_cause.values()), *advice])


def _shared_cause(errors: Sequence[BadFileError]) -> str | None:
    """State the one cause that all the errors have, or return `None` if they have several."""
    if len(errors) == 1:
        return str(errors[0])
    lacking = [error for error in errors if isinstance(error, MissingFieldError) and error.missing]
    if len(lacking) == len(errors) and len({error.missing for error in lacking}) == 1:
        missing = in_words([f"`{name}`" for name in lacking[0].missing], "or")
        present = [name for name in lacking[0].present if all(name in error.present for error in lacking)]
        return f"No file has a field {missing}. They have {in_words(present)}."
    # One wrong setting, such as the unit, gives each file the same message with numbers of its own.
    if len({re.sub(r"-?\d[\d.,e+ ]*", "", error.cause) for error in errors}) == 1:
        return f"All {len(errors):,} files have the same problem as {errors[0]}"
    return None


def _describe_group(errors: Sequence[BadFileError]) -> str:
    names = [str(error.path) for error in errors if error.path is not None]
    if len(names) > _NAMED_FILES + 1:
        names[_NAMED_FILES:] = [f"{len(names) - _NAMED_FILES:,} more files"]
    return f"{in_words(names)}: {errors[0].cause}" if names else errors[0].cause
