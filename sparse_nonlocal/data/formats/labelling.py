"""What the writers of labelled clouds share: their arguments, the checks of new columns, and the colours."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.columns import COLOURS
from sparse_nonlocal.errors import UserError

INSTANCE = "instance"  # the field of predicted instance ids
Fields = Mapping[str, np.ndarray]
ClassColours = Callable[[slice], np.ndarray]  # Maps a slice of n rows to their colours, uint8 [n, 3].


class Labelling(NamedTuple):
    """What to write into a copy of `source`. `write_labelled` describes each member."""

    source: Path
    columns: dict[str, np.ndarray]
    colours: ClassColours | None
    paint: bool
    read: Callable[[Path], Cloud]
    predicted: bool


def code_field(columns: Fields) -> str | None:
    """Return the name of the column that holds class codes: the first, if it holds other integers than ids."""
    name, values = next(iter(columns.items()))
    return name if values.dtype.kind in "iu" and name != INSTANCE else None


def check_columns(columns: Fields, count: int) -> None:
    """Refuse columns that do not hold one number for each of a file's `count` rows."""
    for name, values in columns.items():
        if values.shape != (count,) or values.dtype.kind not in "biuf":
            raise UserError(
                f"The file has {count:,} rows and needs a number for each, "
                f"but got {values.dtype} of shape {list(values.shape)} for {name}."
            )


def check_codes(codes: np.ndarray, low: int, high: int, place: str, advice: str) -> None:
    """Refuse class codes outside `low` to `high`. `place` names the field, and `advice` is a sentence."""
    for code in (int(codes.min(initial=0)), int(codes.max(initial=0))):
        if not low <= code <= high:
            raise UserError(f"The code {code} does not fit {place}, which holds {low} to {high}. {advice}")


def _colour_range(parts: Iterable[Fields]) -> int | None:
    """Infer the value of full brightness (1, 255 or 65,535) from a file's chunks, or `None` if all is black.

    No format states it, and many LAS files hold 8-bit colour in their 16 bits.
    """
    highest, is_float = 0.0, False
    for values in (fields[name] for fields in parts for name in COLOURS):
        highest = max(highest, float(values.max(initial=0, where=np.isfinite(values))))
        is_float = values.dtype.kind == "f"
        if highest >= 256:
            return 65_535
    if highest == 0:
        return None
    return 1 if is_float and highest < 1.001 else 255  # Blending leaves some a rounding error above 1.


def painter(labelling: Labelling, chunks: Iterable[Fields], brightest: int) -> Callable[[slice, Fields], np.ndarray]:
    """Return a function that maps a chunk's rows and fields to its colours, uint16 `[n, 3]` from 0 to `brightest`.

    They are the source's, whose fields `chunks` yields if it has colours. If it is black or is to be painted, they are
    the class colours, or black if there are none.
    """
    source_range = None if labelling.paint else _colour_range(chunks)

    def colours(rows: slice, fields: Fields) -> np.ndarray:
        if source_range is not None:
            source = np.stack([fields[name] for name in COLOURS], axis=1, dtype=np.float64)
            return np.rint(np.nan_to_num(source).clip(0, source_range) * (brightest / source_range)).astype(np.uint16)
        if labelling.colours is not None:
            return labelling.colours(rows).astype(np.uint16) * (brightest // 255)
        return np.zeros((rows.stop - rows.start, 3), np.uint16)

    return colours
