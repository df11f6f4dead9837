"""Label files that lie beside a cloud, with one class code for each of its rows."""

import itertools
import os
import re
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.formats.arrays import load_array
from sparse_nonlocal.data.formats.checks import check_limit, naming_file
from sparse_nonlocal.data.formats.lines import load_rows, open_lines
from sparse_nonlocal.errors import FOR_MEASUREMENTS, UserError

LABEL_SUFFIXES = (".label", ".labels", ".npy", ".seg", ".txt")


def read_labels(path: str | os.PathLike[str], rows: int) -> np.ndarray:
    """Read the int64 class codes `[rows]` of a cloud with `rows` rows. A bad file raises a `BadFileError`."""
    path = Path(path)
    with naming_file(path):
        suffix = path.suffix.lower()
        if suffix not in LABEL_SUFFIXES:
            raise UserError(f"The file has an unknown label format. The known ones are {' '.join(LABEL_SUFFIXES)}.")
        codes = {".label": _read_semantic_kitti, ".npy": _read_npy}.get(suffix, _read_text)(path)
        if len(codes) != rows:
            raise UserError(f"The file holds {len(codes):,} labels, but its cloud has {rows:,} rows.")
        with np.errstate(invalid="ignore"):
            whole = codes.astype(np.int64)
        if len(wrong := np.flatnonzero(whole != codes)):
            raise UserError(f"Label number {wrong[0] + 1} is {codes[wrong[0]]}, not a whole number. {FOR_MEASUREMENTS}")
        return whole


def _read_semantic_kitti(path: Path) -> np.ndarray:
    count, rest = divmod(path.stat().st_size, 4)
    check_limit(count)
    if rest:
        raise UserError("The file is cut short, or its labels are not uint32.")
    return np.fromfile(path, "<u4") & 0xFFFF  # The upper 16 bits hold the instance id.


def _read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        codes = load_array(file)
    if codes.shape[1:] not in ((), (1,)) or codes.dtype.kind not in "biuf":
        raise UserError(f"The file holds {codes.dtype} of shape {list(codes.shape)}. It needs one number for each row.")
    return codes.reshape(-1)


def _read_text(path: Path) -> np.ndarray:
    with open_lines(path) as lines:
        # Leading lines that are not numbers can be skipped safely: if one were a label, the row count would not match.
        rows = itertools.dropwhile(lambda line: not re.match(r'\s*"?[-+]?\d', line[1]), lines)
        return load_rows(rows, np.dtype([("code", float)]))["code"]
