"""A custom data set: `(cloud, label)` pairs, in one sequence or in one for each split. A label may be None."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparse_nonlocal.config.data import CustomData
from sparse_nonlocal.config.live import SPLITS
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.data.cleaning import checked_copy
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.targets import Targets
from sparse_nonlocal.errors import FOR_MEASUREMENTS, BadFileError, UserError, in_words

TORCH_IGNORED = -100


class CustomDataset:
    """An item is named by its sequence and its index, as `train/7`."""

    def __init__(self, settings: CustomData) -> None:
        made = instantiate(settings.target)
        self._settings, self._parts = settings, dict(made) if isinstance(made, Mapping) else {"train": made}
        for split, part in self._parts.items():
            if split not in SPLITS or not (hasattr(part, "__len__") and hasattr(part, "__getitem__")):
                raise UserError(
                    f"data: {settings.label} must give a sequence of (cloud, label), or a dict of those by "
                    f"{', '.join(SPLITS)}. It gave a {type(part).__name__} for {split!r}."
                )
        # torch's Subset hides its data set's.
        named = (
            getattr(part, "classes", getattr(getattr(part, "dataset", None), "classes", None))
            for part in self._parts.values()
        )
        lists = {tuple(map(str, names)) for names in named if names is not None}
        if len(lists) > 1:
            raise UserError(
                f"data: the splits' `classes` differ: {' and '.join(str(list(names)) for names in sorted(lists))}."
            )
        self.classes = list(lists.pop()) if lists else []

    def name_of(self, code: int) -> str:
        return self.classes[code] if 0 <= code < len(self.classes) else str(code)

    def __getstate__(self) -> dict[str, Any]:
        return {}  # data workers read the cache, and the user's sequences need not pickle

    def items(self) -> list[Item]:
        items = [Item(f"{split}/{index}", split) for split, part in self._parts.items() for index in range(len(part))]
        if self._settings.kind == "scenes" or getattr(self._settings, "target_table", None):
            return items
        return [item._replace(class_name=self._class_name(item.name)) for item in items]

    def read(self, name: str) -> tuple[Cloud, np.ndarray]:
        """The cloud, and a scene's codes."""
        cloud, label = self._pair(name)
        try:
            cloud = checked_copy(cloud if isinstance(cloud, Cloud) else Cloud(cloud), self._settings.required_fields)
            if self._settings.kind != "scenes":
                return cloud, np.zeros(0)
            label = np.full(len(cloud.points), TORCH_IGNORED) if label is None else label
            if (codes := np.asarray(label)).shape != (len(cloud.points),) or codes.dtype.kind not in "biuf":
                raise UserError(
                    f"A scene needs a number for each of its {len(cloud.points):,} points, not {_described(codes)}."
                )
        except (TypeError, ValueError) as error:
            raise BadFileError(str(error), name) from error
        return cloud, np.where(codes == TORCH_IGNORED, np.nan, codes)

    def targets(self, names: Iterable[str], wanted: Sequence[str]) -> Targets:
        """The labels of objects as regression targets. Each is a number, a sequence of them, a dict of them or None."""
        values, columns = dict[str, np.ndarray](), list(wanted)
        for name in names:
            if (label := self._pair(name)[1]) is None:
                continue
            try:
                if isinstance(label, Mapping):
                    columns = columns or list(label)
                    label = [label[column] for column in columns]
                row = np.asarray(label, float).ravel()
            except (KeyError, TypeError, ValueError) as error:
                raise UserError(f"data: the label of {name} must hold a number for each target: {error!r}.") from error
            columns = columns or (["value"] if len(row) == 1 else [f"value_{index}" for index in range(len(row))])
            if len(row) != len(columns):
                raise UserError(f"data: {name} has {len(row)} values, but the targets are {in_words(columns)}.")
            values |= {name: np.where(np.isfinite(row), row, np.nan)} if np.isfinite(row).any() else {}
        return Targets(columns or ["value"], values)

    def _pair(self, name: str) -> tuple[Any, Any]:
        split, _, index = name.partition("/")
        pair = self._parts[split][int(index)]
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UserError(f"data: each item must be a pair of a cloud and its label, but {name} is {pair!r:.80}.")
        return pair[0], pair[1]

    def _class_name(self, name: str) -> str:
        """A number stands for its place in the sequence's `classes`, if it has those."""
        label = np.asarray(self._pair(name)[1])
        if label.ndim == 0 and label.item() is None:
            return ""
        if label.size != 1 or label.dtype.kind not in "biuU":
            raise UserError(
                f"data: an object's label is a name or a whole number, but that of {name} is {_described(label)}. "
                f"For a class at each point, add data=scenes. {FOR_MEASUREMENTS}"
            )
        if isinstance(value := label.item(), str):
            return value
        if self.classes and not 0 <= value < len(self.classes):
            raise UserError(f"data: {name} has the label {value}, but there are {len(self.classes)} classes.")
        return self.name_of(int(value))


def _described(label: np.ndarray) -> str:
    return f"{label.dtype} {list(label.shape)}"
