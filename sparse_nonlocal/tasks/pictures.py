"""Pictures of predictions, as RGB arrays `[height, width, 3]`."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb
from matplotlib.patches import Patch

from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.utils.drawing import dot_size, drawable, drawing, drawing_order, pixels

MAX_NAMED_CLASSES = 60
MAX_LEGEND_CLASSES = 20
MAX_SCATTER_PANELS = 16
GOLDEN_RATIO = (1 + 5**0.5) / 2  # Its multiples spread hues most evenly.
ERROR_COLOURS = np.array([(215, 215, 215), (230, 20, 20), (0, 0, 0)], np.uint8)  # right, wrong, not scored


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
    """Colours `[rows, 3]` for labels `[rows]`: grey where right, red where wrong, and black where not scored."""
    return ERROR_COLOURS[np.where(truth < 0, -1, truth != predicted)]


def height_colours(points: np.ndarray) -> np.ndarray:
    """Colours `[n, 3]` that show the heights of `points` `[n, 3]`."""
    return value_colours(points[:, 2])


def value_colours(values: np.ndarray) -> np.ndarray:
    """Colours `[n, 3]` that span the `values` `[n]`. NaN is black."""
    low, high = np.nanmin(values), np.nanmax(values)
    return colormaps["viridis"]((values - low) / (high - low or 1), bytes=True)[:, :3]


def instance_colours(ids: np.ndarray) -> np.ndarray:
    """Colours `[n, 3]` in which instances of similar `ids` `[n]` differ. No instance is grey, and NaN is black."""
    numbers = np.nan_to_num(ids).astype(float)
    hsv = np.column_stack([numbers * GOLDEN_RATIO % 1, 0.95 - 0.2 * (numbers % 3), 0.95 - 0.25 * (numbers % 2)])
    colours = np.where(numbers[:, None] > 0, 255 * hsv_to_rgb(hsv), ERROR_COLOURS[0])
    return np.where(np.isnan(ids)[:, None], 0, colours).astype(np.uint8)


def panels_picture(points: np.ndarray, colours: dict[str, np.ndarray]) -> np.ndarray:
    """The `points` from above, once in each of the uint8 `colours` `[n, 3]`, which are given by their title."""
    rows = drawing_order(points)
    with drawing(5 * len(colours), 5) as figure:
        for axes, (title, paint) in zip(figure.subplots(1, len(colours)), colours.items(), strict=True):
            axes.scatter(*points[rows, :2].T, s=dot_size(len(rows)), c=paint[rows] / 255, linewidths=0)
            axes.set(title=title, aspect="equal")
    return pixels(figure)


def scatter_picture(names: list[str], truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The `predicted` values against the true ones, both `[rows, targets]`, with a panel for each target."""
    titles = drawable(names, (f"target {number}" for number in range(1, len(names) + 1)))[:MAX_SCATTER_PANELS]
    columns = min(len(titles), 4)
    rows = -(-len(titles) // columns)
    with drawing(4.5 * columns, 4.5 * rows) as figure:
        for index, title in enumerate(titles):
            axes = figure.add_subplot(rows, columns, index + 1, title=title, xlabel="true", ylabel="predicted")
            opacity = min(0.8, 30 / max(len(truth), 1) ** 0.5)
            axes.scatter(truth[:, index], predicted[:, index], s=12, alpha=opacity, linewidths=0)
            limits = min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())
            axes.plot(limits, limits, "k", linewidth=0.8)
            axes.set(xlim=limits, ylim=limits, aspect="equal")
    return pixels(figure)


def segmentation_picture(
    points: np.ndarray, truth: np.ndarray, predicted: np.ndarray, classes: Classes, colours: np.ndarray
) -> np.ndarray:
    """Truth, prediction and errors, from above and, below that, from the south. Ignored points are black."""
    upwards = drawing_order(points)
    views = [(upwards, [0, 1]), (upwards[np.argsort(-points[upwards, 1], kind="stable")], [0, 2])]
    width, _, height = np.ptp(points, axis=0)
    side = float(np.clip(4.2 * height / (width or 1), 1.2, 4.2))  # in inches
    with drawing(15, 5.1 + side) as figure:
        for panels, (rows, plane) in zip(figure.subplots(2, 3, height_ratios=[4.2, side]), views, strict=True):
            wrong = (truth[rows] >= 0) & (truth[rows] != predicted[rows])
            errors_on_top = np.concatenate([rows[~wrong], rows[wrong]])  # or a canopy would hide those under it
            painted = {
                "truth": (rows, colours[truth[rows]]),
                "prediction": (rows, colours[predicted[rows]]),
                "errors": (errors_on_top, error_colours(truth[errors_on_top], predicted[errors_on_top])),
            }
            for axes, (title, (order, paint)) in zip(panels, painted.items(), strict=True):
                axes.scatter(*points[order][:, plane].T, s=dot_size(len(rows)), c=paint / 255, linewidths=0)
                axes.set(title=title if rows is upwards else "", aspect="equal")
                axes.ticklabel_format(style="plain", useOffset=False)
                axes.tick_params(labelsize=7, labelleft=title == "truth")
        if len(classes.names) <= MAX_LEGEND_CLASSES:
            patches = [Patch(color=colour / 255) for colour in colours[:-1]]
            figure.legend(patches, _class_labels(classes), loc="outside left center")
    return pixels(figure)


def _class_labels(classes: Classes) -> list[str]:
    return drawable(classes.names, [f"code {code}" for code in classes.codes])
