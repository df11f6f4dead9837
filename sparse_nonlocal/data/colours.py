"""The colour of each class, in pictures and in clouds."""

import logging
import re
from collections.abc import Sequence
from itertools import cycle

import numpy as np

from sparse_nonlocal.config.data import SceneSettings

log = logging.getLogger(__name__)

# A pattern for a class's name, its ASPRS code and its conventional colour. The first match wins.
_CONVENTIONS = [
    ("low.?veg|grass", 3, "#b5e061"),
    ("(medium|med|mid).?veg|shrub|bush", 4, "#5cb544"),
    ("high.?veg|vegetation|tree|forest", 5, "#1b6b2c"),
    ("unclassified|unassigned|other|clutter", 1, "#b0b0b0"),
    ("ground|terrain|floor|soil", 2, "#b58a55"),
    ("building|roof|house", 6, "#d8412f"),
    ("noise|outlier", 7, "#e03fd8"),
    ("water|lake|river", 9, "#2f7fe0"),
    ("rail", 10, "#6b4a8f"),
    ("road|street", 11, "#555555"),
    ("wire|power.?line|conductor", 14, "#f2d02c"),
    ("tower|pylon|pole", 15, "#f08c1e"),
    ("bridge", 17, "#36bfc4"),
]
_SPARE = [4, 0, 9, 6, 1, 8]  # The colours of tab10 that least resemble the conventional ones.


def class_colours(names: Sequence[str], settings: SceneSettings) -> np.ndarray:
    """Return a colour for each class, and then black for points without one, as uint8 `[classes + 1, 3]`.

    `data.colours` comes first, then the conventional colour for the class's name, and then a spare colour.
    """
    from matplotlib import colormaps  # late, since matplotlib is slow to import
    from matplotlib.colors import to_rgb

    colours = {name: to_rgb(colour) for name, colour in (settings.colours or {}).items() if name in names}
    for name in names:
        conventional = _conventional(name, asprs=settings.label_field == "classification")
        if name not in colours and conventional and to_rgb(conventional) not in colours.values():
            colours[name] = to_rgb(conventional)
    others = np.concatenate([colormaps[name](range(20)) for name in ("tab20b", "tab20c")])[np.arange(40) * 9 % 40]
    spare = cycle([*colormaps["tab10"](_SPARE)[:, :3], *others[:, :3]])
    return np.round(255 * np.array([*(colours.get(name) or next(spare) for name in names), (0, 0, 0)])).astype(np.uint8)


def warn_of_unused_colours(settings: SceneSettings, names: Sequence[str]) -> None:
    """Warn if `data.colours` names a class that does not exist."""
    if unknown := [name for name in settings.colours or {} if name not in names]:
        log.warning(f"data.colours names {unknown}, but the classes are {list(names)}.")


def _conventional(name: str, asprs: bool) -> str | None:
    for words, code, colour in _CONVENTIONS:
        if re.search(rf"(?<![a-z])({words})", name.lower()) or (asprs and name == str(code)):
            return colour
    return None
