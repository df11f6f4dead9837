"""The classes of a data set or of a model.

A *code* is the number that stands for a class in the user's files. A *label* is the class's index, from 0.
"""

from typing import NamedTuple

import numpy as np

IGNORED = -1  # the label of a point or an object that is neither learned nor scored
NO_CODE = -(2**31)  # the code of such a point, in the cache


class Classes(NamedTuple):
    """Each class's name and code, in the order of their labels."""

    names: list[str]
    codes: list[int]

    @property
    def by_name(self) -> dict[str, list[int]]:
        """The codes by class name, in the form of `data.classes`."""
        return {name: [code] for name, code in zip(self.names, self.codes, strict=True)}

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The label of each of `codes`. A code that belongs to no class gives `IGNORED`."""
        if not self.codes:
            return np.full(len(codes), IGNORED)
        order = np.argsort(self.codes)
        labels = order[np.searchsorted(self.codes, codes, sorter=order).clip(max=len(order) - 1)]
        return np.where(np.array(self.codes)[labels] == codes, labels, IGNORED)


NO_CLASSES = Classes([], [])
