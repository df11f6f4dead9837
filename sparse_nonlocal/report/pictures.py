"""Figures for TensorBoard and for files."""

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
from matplotlib.patches import Patch

from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.utils.storage import writing

MAX_NAMED_CLASSES = 60
MAX_LEGEND_CLASSES = 20
MAX_DRAWN_POINTS = 100_000
BRIGHTEST_PERCENTILE = 97
ERROR_COLOURS = np.array([(215, 215, 215), (230, 20, 20), (0, 0, 0)], np.uint8)  # right, wrong, not scored
ATTENTION_COLOURS = matplotlib.colormaps["viridis"]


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


def _class_labels(classes: Classes) -> list[str]:
    return drawable(classes.names, [f"code {code}" for code in classes.codes])


def pixels(figure: Any) -> np.ndarray:
    """RGB `[height, width, 3]`."""
    return np.array(figure.canvas.buffer_rgba())[..., :3]


def write_picture(path: Path, picture: np.ndarray) -> None:
    with writing(path) as file:
        imsave(file, picture, format="png")


def confusion_picture(confusion: np.ndarray, classes: Classes) -> np.ndarray:
    """Each cell that is not empty shows its count, as long as the classes can be named."""
    shares, named = confusion / confusion.sum(1, keepdims=True).clip(min=1), len(classes.names) <= MAX_NAMED_CLASSES
    cell_inches = 0.06 + 0.065 * len(f"{confusion.max():,}")
    side = max(4.5, 2 + cell_inches * len(classes.names)) if named else 11
    with drawing(side + 1, side) as figure:
        axes = figure.add_subplot(xlabel="predicted", ylabel="truth")
        figure.colorbar(axes.imshow(shares, "Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.7)
        if named:
            labels = _class_labels(classes)
            axes.set_xticks(range(len(classes.names)), labels, rotation=90, fontsize=8)
            axes.set_yticks(range(len(classes.names)), labels, fontsize=8)
            for row, column in np.argwhere(confusion):
                style: dict[str, Any] = {"color": "white" if shares[row, column] > 0.5 else "black", "fontsize": 7}
                axes.text(
                    column, row, f"{confusion[row, column]:,}", ha="center", va="center", in_layout=False, **style
                )
    return pixels(figure)


def error_colours(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ERROR_COLOURS[np.where(truth < 0, -1, truth != predicted)]


def segmentation_picture(
    points: np.ndarray, truth: np.ndarray, predicted: np.ndarray, classes: Classes, colours: np.ndarray
) -> np.ndarray:
    """Truth, prediction and errors from above. Ignored points are black."""
    rows = _drawing_order(points)
    wrong = (truth[rows] >= 0) & (truth[rows] != predicted[rows])
    errors_on_top = np.concatenate([rows[~wrong], rows[wrong]])  # or a canopy would hide those under it
    panels = {
        "truth": (rows, colours[truth[rows]]),
        "prediction": (rows, colours[predicted[rows]]),
        "errors": (errors_on_top, error_colours(truth[errors_on_top], predicted[errors_on_top])),
    }
    with drawing(15, 4.8) as figure:
        for axes, (title, (order, painted)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            axes.scatter(*points[order, :2].T, s=_dot_size(len(rows)), c=painted / 255, linewidths=0)
            axes.set(title=title, aspect="equal")
            axes.ticklabel_format(style="plain", useOffset=False)
            axes.tick_params(labelsize=7, labelleft=title == "truth")
        if len(classes.names) <= MAX_LEGEND_CLASSES:
            patches = [Patch(color=colour / 255) for colour in colours[:-1]]
            figure.legend(patches, _class_labels(classes), loc="outside left center")
    return pixels(figure)


def attention_picture(points: np.ndarray, weights: np.ndarray, point: int) -> np.ndarray:
    """From above and from the side, with a cross on the chosen point."""
    rows = _drawing_order(points)
    # A few heavy voxels would leave all others one colour. Zeros lie outside the block's patch.
    attended = weights[rows][np.abs(weights[rows]) > 0]
    top = np.percentile(attended, BRIGHTEST_PERCENTILE) if len(attended) else None
    with drawing(10, 4.5) as figure:
        for axes, title, plane in zip(figure.subplots(1, 2), ("above", "side"), ([0, 1], [0, 2]), strict=True):
            size = _dot_size(len(rows))
            dots = axes.scatter(
                *points[rows][:, plane].T, s=size, c=weights[rows], cmap=ATTENTION_COLOURS, vmax=top, linewidths=0
            )
            axes.scatter(*points[point, plane], s=200, c="red", marker="X", edgecolors="white")
            axes.set(title=title, aspect="equal", xticks=[], yticks=[])
        figure.colorbar(dots, label="attention weight", extend="max")
    return pixels(figure)


def _drawing_order(points: np.ndarray) -> np.ndarray:
    rows = np.arange(0, len(points), 1 + len(points) // MAX_DRAWN_POINTS)
    return rows[points[rows, 2].argsort()]


def _dot_size(points: int) -> float:
    return float(np.clip(150_000 / points, 2, 25))
