"""The checks and error handling that all readers and writers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparse_nonlocal.errors import BadFileError, MissingLibraryError, UserError, for_file

MAX_POINTS = 2_000_000_000


def check_limit(count: int) -> None:
    """Refuse an implausible row count from a header before any memory is allocated for it."""
    if not 0 <= count <= MAX_POINTS:
        raise UserError(f"The file claims {count:,} rows, but the limit is {MAX_POINTS:,} per file.")


def check_complete(promised: int, held: int) -> None:
    """Refuse a file that holds another number of rows than its header promises."""
    if held != promised:
        raise UserError(f"The file's header promises {promised:,} rows, but it holds {held:,}.")


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turn any exception from reading `path` into a `BadFileError` that names the file."""
    try:
        if path.stat().st_size == 0:
            raise UserError("The file is empty.")
        yield
    except (ImportError, MissingLibraryError):
        raise
    except UserError as error:
        raise for_file(error, path) from error
    except MemoryError as error:
        raise BadFileError("The file does not fit in memory. Split it into tiles.", path) from error
    except BaseException as error:  # The libraries raise every kind of exception on damaged input.
        # A Rust panic is no `Exception`, and each library has a class of its own for it, which cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if isinstance(error, OSError) and error.strerror:
            raise BadFileError(f"{error.strerror}.", path) from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise BadFileError(f"The file is damaged, or not a {path.suffix.lower()} file ({cause}).", path) from error
