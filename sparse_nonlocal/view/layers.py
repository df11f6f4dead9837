"""The layers of a page, each of which colours the points in its own way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.cleaning import varies
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.data.formats.columns import is_numeric

MAX_CLASSES = 64  # A field of more distinct whole numbers is shown as a quantity.
RGB = ("red", "green", "blue")


@dataclass(frozen=True)
class ClassLayer:
    """Each row has one of the `labels` `[rows]`, which index `names` and the uint8 `colours` `[classes, 3]`."""

    labels: np.ndarray
    names: list[str]
    colours: np.ndarray


@dataclass(frozen=True)
class ValueLayer:
    """Each row has one of the `values` `[rows]`, or NaN. The colours span the `limits`, or else most of the values."""

    values: np.ndarray
    limits: tuple[float, float] | None = None
    has_query: bool = False  # whether these are the attention weights of the page's query


@dataclass(frozen=True)
class ColourLayer:
    """Each row has its own uint8 colour, in `colours` `[rows, 3]`."""

    colours: np.ndarray


Layer = ClassLayer | ValueLayer | ColourLayer


def field_layers(
    fields: Mapping[str, np.ndarray], settings: SceneSettings, is_las: bool
) -> Iterator[tuple[str, Layer]]:
    """A layer for the points' colour, and one for each numeric field that is not the same everywhere."""
    varying = {name: values for name, values in fields.items() if is_numeric(values) and varies(values)}
    if fields.keys() >= {*RGB} and varying.keys() & {*RGB}:
        yield "colour", ColourLayer(_as_bytes(np.column_stack([fields[name] for name in RGB])))
    for name, values in varying.items():
        if _are_classes(values):
            has_standard_codes = is_las and settings.asprs and name == asprs.CLASSIFICATION
            yield name, code_layer(values, asprs.NAMES if has_standard_codes else {}, settings)
        else:
            yield name, ValueLayer(values)


def code_layer(codes: np.ndarray, names: Mapping[int, str], settings: SceneSettings) -> ClassLayer:
    """A layer of class `codes` `[rows]`. Only the classes that occur are listed, but all `names` share out colours."""
    present, labels = np.unique(codes, return_inverse=True)
    known = [int(code) for code in present.tolist() if np.isfinite(code)]
    every = {**names, **{code: f"code {code}" for code in known if code not in names}}
    *colours, black = class_colours(list(every.values()), settings)
    colour_of, missing = dict(zip(every, colours, strict=True)), len(present) - len(known)
    titles = [f"{code} {names[code]}" if names.get(code, str(code)) != str(code) else str(code) for code in known]
    colours = [*(colour_of[code] for code in known), *[black] * missing]
    return ClassLayer(labels, [*titles, *["no value"] * missing], np.array(colours))


def _are_classes(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    for part in (known[:10_000], known):  # The first rows rule out most quantities, without sorting them all.
        if not np.isfinite(part).all() or (part != np.round(part)).any() or len(np.unique(part)) > MAX_CLASSES:
            return False
    return True


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    """Files store colours from 0 to 1, to 255 or to 65,535, and do not say which."""
    colours = np.nan_to_num(colours.astype(np.float32), posinf=0, neginf=0)
    top = next((top for top in (1, 255) if colours.max() <= top), 65_535)
    return np.round(colours.clip(0, top) * (255 / top)).astype(np.uint8)
