"""Reads text files line by line, keeping line numbers for error messages."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sparse_nonlocal.errors import UserError

NumberedLine = tuple[int, str]

_ENCODING = "utf-8-sig"  # Only titles and comments hold anything but ASCII, so a wrong guess does no harm.
_COMMENT = re.compile(r"\s*(//|#(?!N/A))", re.IGNORECASE)  # A spreadsheet's #N/A is a missing value.


def read_whole_text(path: Path) -> str:
    """Read a text file as UTF-8, replacing any bytes that are not."""
    return path.read_text(_ENCODING, errors="replace")


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[NumberedLine]]:
    """Open a text file and yield its numbered lines, leaving out blank ones and a spreadsheet's empty rows."""
    with path.open(encoding=_ENCODING, errors="replace") as file:
        yield ((number, line) for number, line in enumerate(file, 1) if line.strip(' \t\r\n,;|"\x1a'))


def is_comment(line: str) -> bool:
    """Return whether a line starts with `#` or `//`."""
    return _COMMENT.match(line) is not None


def line_error(line: NumberedLine, cause: str) -> UserError:
    """Build an error that quotes a line. `cause` is one or more sentences about it."""
    return UserError(f"In line {line[0]} ({line[1].strip()[:80]!r}): {cause}")


def load_rows(lines: Iterable[NumberedLine], record: np.dtype, separator: str | None = None) -> np.ndarray:
    """Load one record from each line that is not a comment. The error for a bad line quotes it."""
    current = (0, "")

    def texts() -> Iterator[str]:
        nonlocal current
        for current in lines:
            if not is_comment(current[1]):
                yield current[1]

    rows = texts()
    if (first := next(rows, None)) is None:
        return np.empty(0, record)
    try:
        return np.loadtxt(
            itertools.chain([first], rows), record, comments=None, delimiter=separator, quotechar='"', ndmin=1
        )
    except UserError:
        raise
    except ValueError as error:
        cause = str(error).partition(" at row")[0].replace("the dtype passed requires", "it needs")
        raise line_error(current, f"{cause[:1].upper()}{cause[1:]}.") from error
