"""Which kind of `HYPER_CROSS` some weights fit.

MinkowskiEngine's Git version has a cross. Its PyPI release takes as many of a cube's first offsets instead. The weights
have the same shape in both, so a layer records its kind in the state dict's metadata, where torch keeps each module's
version. That adds no key, so the real MinkowskiEngine still loads the state dict strictly.
"""

import os
from collections.abc import Mapping
from typing import Any

from sparse_nonlocal.engine.enums import RegionType
from sparse_nonlocal.errors import UserError

DEFAULT_CROSS = "git"
RECORDED, ASSUMED = "cross", "assumed_cross"  # keys of a module's metadata; SNL_CROSS overrides only the second


def chosen_cross() -> str | None:
    """Return the kind of cross that the environment variable `SNL_CROSS` names, or None if it is not set."""
    choice = os.environ.get("SNL_CROSS") or None
    if choice not in (None, "git", "pypi"):
        raise UserError(f"SNL_CROSS must be git or pypi, not {choice!r}")
    return choice


def has_cross(layer: Any) -> bool:
    """Return whether a module of either engine has a `HYPER_CROSS` kernel with more than one offset."""
    window = getattr(layer, "kernel_generator", None)
    is_cross = window is not None and int(getattr(window, "region_type", 0)) == RegionType.HYPER_CROSS
    return is_cross and getattr(window, "kernel_volume", 1) > 1


def is_being_loaded(layer: Any, state_dict: Mapping[str, Any], prefix: str) -> bool:
    """Return whether `state_dict` covers `layer`.

    A pooling layer always counts: it has no weights, but the layers around it were trained with its kind of cross.
    """
    return not hasattr(layer, "kernel") or f"{prefix}kernel" in state_dict


def cross_of_weights(metadata: Mapping[str, Any]) -> str | None:
    """Return the kind of cross that a module's weights need, from its state-dict metadata or `SNL_CROSS`, or None."""
    return metadata.get(RECORDED) or chosen_cross() or metadata.get(ASSUMED)
