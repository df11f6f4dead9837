"""Writes one HTML file that holds a cloud, its layers, the viewer and three.js."""

import base64
import html
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps

from sparse_nonlocal.utils.storage import write_text
from sparse_nonlocal.view.geometry import Geometry
from sparse_nonlocal.view.layers import ClassLayer, ColourLayer, Layer

ASSETS = Path(__file__).with_name("assets")
MODULES = {"three": "three/three.module.min.js", "OrbitControls": "three/OrbitControls.js", "viewer": "viewer.js"}
MAX_DECIMALS = 9


class Page(NamedTuple):
    """Some `rows` `[n]` of a file, with their `points` `[n, 3]`. The `layers` have values for all the file's rows."""

    title: str
    notes: Sequence[str]
    rows: np.ndarray
    points: np.ndarray
    geometry: Geometry
    layers: Mapping[str, Layer]  # The first is shown first.


def write_page(path: Path, page: Page, query: int | None) -> None:
    """Write the page. The layers of attention mark the row `query`."""
    title, notes, rows, points, geometry, layers = page
    columns = _Columns()
    description = {
        "notes": list(notes),
        "count": len(rows),
        "rows": columns.add(rows),
        "coordinates": [columns.add(axis) for axis in points.T],
        "origin": geometry.origin.tolist(),
        "matrix": geometry.matrix.tolist(),
        "radius": geometry.radius,
        "spacing": geometry.spacing,
        "shades": columns.add(geometry.shades),
        "query": None if query is None else int(np.flatnonzero(rows == query)[0]),
        "ramp": colormaps["viridis"](range(256), bytes=True)[:, :3].tolist(),
        "layers": [{"name": name} | _described(layer, rows, columns) for name, layer in layers.items()],
    }
    modules = {name: _data_url((ASSETS / file).read_bytes(), "text/javascript") for name, file in MODULES.items()}
    text = Template((ASSETS / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title.encode(errors="replace").decode()),
        licence=(ASSETS / "three" / "LICENSE").read_text("utf-8"),
        modules=json.dumps({"imports": modules}),
        description=json.dumps(description, allow_nan=False).replace("<", "\\u003c"),  # so that no name ends the script
        columns=columns.elements(),
    )
    write_text(path, text)


class _Columns:
    """The page's arrays, each compressed on its own, so that the browser unpacks only those that it shows."""

    def __init__(self) -> None:
        self.urls: dict[str, int] = {}

    def add(self, values: np.ndarray) -> dict[str, Any]:
        """Store `values` `[n]`, and describe them: each is `origin` plus a stored number divided by `divisor`."""
        stored, origin, divisor = _narrowed(values)
        content = zlib.compress(stored.astype(stored.dtype.newbyteorder("<")).tobytes(), 1)
        number = self.urls.setdefault(_data_url(content, "application/octet-stream"), len(self.urls))
        return {"id": f"column{number}", "type": stored.dtype.name, "origin": origin, "divisor": divisor}

    def elements(self) -> str:
        return "\n".join(f'<script type="text/plain" id="column{i}">{url}</script>' for url, i in self.urls.items())


def _narrowed(values: np.ndarray) -> tuple[np.ndarray, float, int]:
    """The values in the narrowest type that loses nothing, with an origin and a divisor. LAS stores them that way."""
    if values.dtype.itemsize <= 4 and values.dtype.kind in "iu":
        return values, 0, 1
    values = values.astype(np.float64)
    if np.isfinite(values).all():
        origin, tolerance = float(values[0]), 4 * np.spacing(abs(values).max())
        for divisor in (10**decimals for decimals in range(MAX_DECIMALS + 1)):
            if abs(steps := np.round((values - origin) * divisor)).max() >= 2**31:
                break
            if abs(steps / divisor + origin - values).max() <= tolerance:
                return steps.astype(np.int16 if abs(steps).max() < 2**15 else np.int32), origin, divisor
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values, 0, 1


def _described(layer: Layer, rows: np.ndarray, columns: _Columns) -> dict[str, Any]:
    if isinstance(layer, ColourLayer):
        return {"kind": "colours", "columns": [columns.add(band) for band in layer.colours[rows].T]}
    if isinstance(layer, ClassLayer):
        counts = np.bincount(layer.labels, minlength=len(layer.names)).tolist()
        entries = zip(layer.names, layer.colours.tolist(), counts, strict=True)
        classes = [{"name": name, "colour": colour, "count": count} for name, colour, count in entries]
        labels = layer.labels[rows].astype(np.min_scalar_type(len(classes)))
        return {"kind": "classes", "columns": [columns.add(labels)], "classes": classes}
    values = layer.values[rows]
    known = values[np.isfinite(values)].astype(float)
    low, high = layer.limits or (np.percentile(known, [1, 99]) if len(known) else (0, 1))
    if low == high and len(known):  # Nearly all values are the same, and the others are what there is to see.
        low, high = known.min(), known.max()
    return {
        "kind": "values",
        "columns": [columns.add(values)],
        "limits": [float(low), float(high)],
        "query": layer.has_query,
    }


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
