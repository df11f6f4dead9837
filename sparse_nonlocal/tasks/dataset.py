"""A prepared data set, of any task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.sources.layouts import Item

IGNORED = -1  # as a label
PROBES = 16


class Example(Protocol):
    """A prepared file with its labels. None of these needs its points."""

    @property
    def label_counts(self) -> dict[int, int]: ...

    @property
    def field_moments(self) -> np.ndarray: ...

    @property
    def traits(self) -> InputStats: ...

    @property
    def notes(self) -> Notes: ...


E = TypeVar("E", bound=Example)


class Classes(NamedTuple):
    """A class's label is its place in these."""

    names: list[str]
    codes: list[int]  # what each is called in the user's files

    @property
    def by_name(self) -> dict[str, list[int]]:
        """As `data.classes` would give them."""
        return {name: [code] for name, code in zip(self.names, self.codes, strict=True)}

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """Any code that is no class's gives `IGNORED`."""
        order = np.argsort(self.codes)
        labels = order[np.searchsorted(self.codes, codes, sorter=order).clip(max=len(order) - 1)]
        return np.where(np.array(self.codes)[labels] == codes, labels, IGNORED)


@dataclass(frozen=True)
class Dataset(Generic[E]):
    classes: Classes
    examples: dict[Item, E]
    skipped_files: int

    def split(self, *names: str) -> list[E]:
        return [example for item, example in self.examples.items() if item.split in names]

    def class_counts(self, *splits: str) -> np.ndarray:
        counts = np.zeros(len(self.classes.names), np.int64)
        for example in self.split(*splits):
            for label, count in example.label_counts.items():
                counts[label] += count
        return counts


def probes(count: int) -> Sequence[int]:
    """A few indices that are spread over `count`."""
    return np.linspace(0, count - 1, min(count, PROBES)).astype(int).tolist()
