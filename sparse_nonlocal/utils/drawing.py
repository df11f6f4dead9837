"""Drawing figures with matplotlib, without a display and without global state."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import imsave

from sparse_nonlocal.utils.storage import writing

MAX_DRAWN_POINTS = 100_000


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure that is rendered on leaving. Users' names stay text in it, whatever signs they hold."""
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure((width, height), dpi=100, layout="constrained")
        FigureCanvasAgg(figure)
        yield figure
        figure.canvas.draw()


def drawable(names: Sequence[str], substitutes: Iterable[str]) -> list[str]:
    """The names, with a substitute for each that the fonts would show as boxes, such as one in Chinese."""
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in FontProperties().get_family()]
    known = {"\n"} | {chr(number) for font in fonts for number in font.get_charmap()}
    return [name if known >= set(name) else other for name, other in zip(names, substitutes, strict=True)]


def pixels(figure: Any) -> np.ndarray:
    """RGB `[height, width, 3]`."""
    return np.array(figure.canvas.buffer_rgba())[..., :3]


def write_picture(path: Path, picture: np.ndarray) -> None:
    """Write RGB `[height, width, 3]` as a PNG, atomically."""
    with writing(path) as file:
        imsave(file, picture, format="png")


def drawing_order(points: np.ndarray) -> np.ndarray:
    """The indices of an even subset of `points` `[n, 3]`, lowest first, for a view from above."""
    rows = np.arange(0, len(points), 1 + len(points) // MAX_DRAWN_POINTS)
    return rows[points[rows, 2].argsort()]


def dot_size(points: int) -> float:
    """A marker size at which this many points fill a panel."""
    return float(np.clip(150_000 / points, 2, 25))
