"""A small generated data set of surfaces, for trying things offline. Its scores say nothing about real data."""

from collections.abc import Callable

import numpy as np

from sparse_nonlocal.data.sources.layouts import Item

_PER_CLASS = {"train": 100, "test": 30}


def _revolved(radius: np.ndarray, z: np.ndarray, turn: np.ndarray) -> np.ndarray:
    return np.stack([radius * np.cos(2 * np.pi * turn), radius * np.sin(2 * np.pi * turn), z], 1)


def _squared(points: np.ndarray, axes: int) -> np.ndarray:
    """Push each point outwards, from its circle or sphere onto the square or cube around it."""
    part = points[:, :axes]
    part *= (np.linalg.norm(part, axis=1) / np.abs(part).max(1).clip(1e-9))[:, None]
    return points


# Each function maps two arrays [n] of uniform random numbers to points [n, 3] on the surface.
_SURFACES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "box": lambda u, v: _squared(_SURFACES["sphere"](u, v), 3),
    "cone": lambda u, v: _revolved(u**0.5, 1 - 2 * u**0.5, v),
    "cylinder": lambda u, v: _revolved(np.ones_like(u), 2 * u - 1, v),
    "pyramid": lambda u, v: _squared(_SURFACES["cone"](u, v), 2),
    "sphere": lambda u, v: _revolved(2 * (u - u**2) ** 0.5, 2 * u - 1, v),
    "torus": lambda u, v: _revolved(1 + 0.4 * np.cos(2 * np.pi * u), 0.4 * np.sin(2 * np.pi * u), v),
}


def generate_shapes(count: int) -> tuple[list[str], list[Item], dict[str, np.ndarray]]:
    """Return the class names, the items, and each item's points `[count, 3]` by its name.

    Each shape is randomly stretched and rotated, and has noise. The result is the same on every call.
    """
    random = np.random.default_rng(0)
    items = [
        Item(f"{shape}/{split}/{number}", split, shape)
        for shape in _SURFACES
        for split, size in _PER_CLASS.items()
        for number in range(size)
    ]
    points = {}
    for item in items:
        surface = _SURFACES[item.class_name](*random.random((2, count))) * random.uniform(0.6, 1.4, 3)
        turned = (surface[:, 0] + 1j * surface[:, 1]) * np.exp(2j * np.pi * random.random())
        points[item.name] = np.stack([turned.real, turned.imag, surface[:, 2]], 1) + random.normal(0, 0.02, (count, 3))
    return list(_SURFACES), items, points
