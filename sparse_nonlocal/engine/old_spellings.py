"""MinkowskiEngine 0.4's keywords, which 0.5 renamed. Many projects and tutorials still use them."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")
_RENAMED = {
    "coords": "coordinates",
    "coords_key": "coordinate_map_key",
    "coords_manager": "coordinate_manager",
    "feats": "features",
    "has_bias": "bias",
}


def naming_new_spellings(function: Callable[P, Result]) -> Callable[P, Result]:
    """Decorate a function so that an old keyword raises a `TypeError` that names its successor."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Result:
        if old_names := [name for name in options if name in _RENAMED]:
            changes = ", ".join(f"{_RENAMED[old]}= for {old}=" for old in sorted(old_names))
            raise TypeError(f"This is the interface of MinkowskiEngine 0.5, not 0.4. Write {changes}.")
        return function(*arguments, **options)

    return call
