"""Reads text files line by line, keeping line numbers for error messages."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from sparse_nonlocal.errors import UserError

NumberedLine = tuple[int, str]

_COMMENT = re.compile(r"\s*(//|#(?!N/A))", re.IGNORECASE)  # A spreadsheet's #N/A is a missing value.


def open_text(path: Path) -> TextIO:
    """Open a text file as UTF-8, replacing any bytes that are not."""
    # Only titles and comments hold anything but ASCII, so a wrong guess at the encoding does no harm.
    return path.open(encoding="utf-8-sig", errors="replace")


def nonblank_lines(file: Iterable[str]) -> Iterator[NumberedLine]:
    """Number the lines, leaving out blank ones and a spreadsheet's empty rows."""
    return ((number, line) for number, line in enumerate(file, 1) if line.strip(' \t\r\n,;|"\x1a'))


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
