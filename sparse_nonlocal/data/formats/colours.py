"""The colours of a written cloud, which are either the source file's or those of the predicted classes."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from sparse_nonlocal.data.formats.columns import COLOURS

ClassColours = Callable[[slice], np.ndarray]  # Maps a slice of n rows to their colours, uint8 [n, 3].


def colour_range(parts: Iterable[Mapping[str, np.ndarray]]) -> int | None:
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


def colours_to_write(
    rows: slice,
    fields: Mapping[str, np.ndarray],
    source_range: int | None,
    colours: ClassColours | None,
    brightest: int,
) -> np.ndarray:
    """Return the colours of one chunk, as uint16 `[n, 3]` from 0 to `brightest`.

    They come from the chunk's `fields` if `source_range`, the result of `colour_range`, is given. Otherwise they are
    the class `colours` of the chunk's `rows`, or black if there are none.
    """
    if source_range is not None:
        source = np.stack([fields[name] for name in COLOURS], axis=1, dtype=np.float64)
        return np.rint(np.nan_to_num(source).clip(0, source_range) * (brightest / source_range)).astype(np.uint16)
    if colours is not None:
        return colours(rows).astype(np.uint16) * (brightest // 255)
    return np.zeros((rows.stop - rows.start, 3), np.uint16)
