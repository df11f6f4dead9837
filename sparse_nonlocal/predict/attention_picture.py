"""A picture of what one point attends to."""

import matplotlib
import numpy as np

from sparse_nonlocal.utils.drawing import dot_size, drawing, drawing_order, pixels

BRIGHTEST_PERCENTILE = 97
ATTENTION_COLOURS = matplotlib.colormaps["viridis"]


def middle_point(points: np.ndarray) -> int:
    """The index of the point of `[n, 3]` that is nearest to their median, and so has context on all sides."""
    return int(np.square(points - np.median(points, 0)).sum(1).argmin())


def brightest_weight(weights: np.ndarray) -> float:
    """Where the colours end. A few heavy voxels would otherwise leave all others one colour."""
    attended = weights[np.abs(weights) > 0]  # Zeros lie outside the block's patch.
    return float(np.percentile(attended, BRIGHTEST_PERCENTILE)) if len(attended) else 1.0


def attention_picture(points: np.ndarray, weights: np.ndarray, point: int) -> np.ndarray:
    """Draw `points` `[n, 3]` from above and from the side, coloured by `weights` `[n]`, with a cross on `point`."""
    rows = drawing_order(points)
    top = brightest_weight(weights[rows])
    with drawing(10, 4.5) as figure:
        for axes, title, plane in zip(figure.subplots(1, 2), ("above", "side"), ([0, 1], [0, 2]), strict=True):
            size = dot_size(len(rows))
            dots = axes.scatter(
                *points[rows][:, plane].T, s=size, c=weights[rows], cmap=ATTENTION_COLOURS, vmax=top, linewidths=0
            )
            axes.scatter(*points[point, plane], s=200, c="red", marker="X", edgecolors="white")
            axes.set(title=title, aspect="equal", xticks=[], yticks=[])
        figure.colorbar(dots, label="attention weight", extend="max")
    return pixels(figure)
