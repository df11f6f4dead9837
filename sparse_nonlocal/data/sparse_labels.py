"""Scenes in which only a few points have labels."""

from collections.abc import Mapping

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.errors import UserError

FILLER_CODES, FILLER_SHARE = (-1, 0, 1, 255), 0.98  # Programs give these codes to the points that nobody has labelled.
UNCLASSIFIED_SHARE = 0.8  # In the field `classification`, the standard itself gives 0 and 1 that meaning.


def hidden_rows(rows: int, fraction: float, seed: int) -> np.ndarray:
    """A mask of the rows whose labels `data.label_fraction` hides. A larger fraction shows the same ones, and more."""
    return np.random.default_rng([seed, rows]).random(rows) >= fraction


def require_no_filler_code(counts: Mapping[int, int], settings: SceneSettings) -> None:
    """Refuse to learn a code that may only mean "not labelled". `counts` has the points of each learned code."""
    total, share = sum(counts.values()), UNCLASSIFIED_SHARE if asprs.applies(settings) else FILLER_SHARE
    for code in FILLER_CODES if sum(map(bool, counts.values())) > 2 else ():
        if counts.get(code, 0) >= share * total:
            remedy = "give data.classes without it, and " * bool(settings.classes) + f"set data.ignore=[{code}]"
            raise UserError(
                f"The code {code} has {counts[code] / total:.1%} of the training labels. If it marks the points that "
                f"nobody has labelled, {remedy}. If it is a class, name it and the others in data.classes."
            )
