"""Refusing labels that snl-predict wrote, against which a model would score itself."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.data.datasets.base import PointDataset
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.formats import SUFFIXES
from sparse_nonlocal.data.formats.columns import standard_names
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.formats.provenance import predicted_fields
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import PREDICTIONS_MARK
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.predict.records import read_entry

_RESULT_SUFFIXES = (".labels", ".ply", *LAS_SUFFIXES)


def require_true_labels(dataset: PointDataset[Any, Any], items: Sequence[Item]) -> None:
    """Refuse scenes whose labels are predictions. An object's label is its folder, which no prediction sets."""
    if not isinstance(dataset, SceneDataset) or dataset.catalog.custom:
        return
    paths = [dataset.path_of(item.name) for item in items]
    predicted = predicted_label_files(dataset.layout, paths) if dataset.needs_labels else []
    if predicted := predicted or [path for path in paths if has_predicted_annotations(dataset.layout, path)]:
        others = f" and {len(predicted) - 1:,} more" if len(predicted) > 1 else ""
        raise UserError(
            f"The labels in {predicted[0]}{others} were written by snl-predict, so the scores would compare "
            "predictions with predictions. Set data.root to files with true labels. "
            "If these labels have been corrected, add corrected=true."
        )


def predicted_label_files(layout: Layout, scenes: Sequence[Path]) -> list[Path]:
    """Among the files that hold the labels of the `scenes`, those that snl-predict wrote."""
    is_output, predicted = cache(lambda folder: (folder / PREDICTIONS_MARK).is_dir()), list[Path]()
    for path in scenes:
        with suppress(BadFileError):  # preparing the file reports it
            holders = [path] if layout.settings.label_field else layout.companions(path)
            predicted += [holder for holder in holders if _holds_predictions(holder, layout, is_output)]
    return predicted


def has_predicted_annotations(layout: Layout, path: Path) -> bool:
    """Whether snl-predict wrote the field of `data.instance_field` or of `data.target_field` in a scene."""
    if fields := standard_names(layout.settings.annotation_fields):
        with suppress(BadFileError):
            return not predicted_fields(path).isdisjoint(fields)
    return False


def _holds_predictions(path: Path, layout: Layout, is_output: Callable[[Path], bool]) -> bool:
    if path.suffix.lower() not in _RESULT_SUFFIXES:
        return False
    field = layout.settings.label_field
    if field and (noted := predicted_fields(path)):
        return standard_names([field])[0] in noted
    # A label file has no room for a note, and release 0.1.0 wrote none. Their output folder's manifest knows them.
    sources = _recorded_sources(Path(os.path.realpath(path)), is_output)
    return any(not (field and _has_same_labels(path, source, field, layout)) for source in sources)


def _recorded_sources(result: Path, is_output: Callable[[Path], bool]) -> Iterator[Path]:
    """The inputs that `result` was made from, by the manifests of the folders above it."""
    for output in filter(is_output, result.parents):
        own_name = result.relative_to(output)
        for name in {own_name, *(own_name.with_suffix(case) for s in SUFFIXES for case in (s, s.upper()))}:
            entry = read_entry(output, name)
            if entry.done and (entry.sizes is None or result.name in entry.sizes):
                yield Path(entry.input) if os.path.isfile(entry.input) else Path(entry.input, name)


def _has_same_labels(result: Path, source: Path, field: str, layout: Layout) -> bool:
    """Whether the prediction went to another field."""
    try:
        first, second = (layout.read(path, [field], ()).fields[field] for path in (result, source))
    except UserError:
        return False
    return np.array_equal(first, second, equal_nan=True)
