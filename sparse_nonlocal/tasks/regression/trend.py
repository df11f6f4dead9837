"""A ridge regression of an object's target on its size and proportions. The network learns what is left.

Most tables have only a few hundred objects. From so few, a network alone learns a volume or a height worse than such a
fit does.
"""

from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import LOG_RADIUS
from sparse_nonlocal.data.cloud import Cloud

STATISTICS = 7
THINNEST = 0.01  # of an object's radius, so that a flat one has a logarithm
PENALTIES = 10.0 ** np.arange(-4, 7)  # The last leaves only the mean.
LARGEST_EXPONENT = 80


def log_lengths(cloud: Cloud, is_normalized: bool) -> np.ndarray:
    """The logarithms `[STATISTICS]` of some lengths of an object. None depends on its position or its heading.

    They are the largest distance from its mean, the same seen from above, the heights of its top and bottom from that
    mean, and its standard deviations along the vertical and along its two level principal axes.
    """
    points = cloud.points - cloud.points.mean(0)
    level, z = np.square(points[:, :2]).sum(1), points[:, 2]
    variances = np.append(z @ z, np.linalg.eigvalsh(points[:, :2].T @ points[:, :2])) / len(z)
    lengths = np.sqrt([(level + z**2).max(), level.max(), z.max() ** 2, z.min() ** 2, *variances.clip(min=0)])
    size = cloud.fields[LOG_RADIUS][0] if is_normalized and LOG_RADIUS in cloud.fields else 0
    return np.log(lengths + THINNEST * (lengths[0] or 1)) + size


class Trend(NamedTuple):
    """A target, or its logarithm, is `intercept + weights @ log_lengths + deviation * output`."""

    intercept: float
    deviation: float
    weights: list[float]
    is_logarithmic: bool = False

    def standardized(self, value: float, lengths: np.ndarray) -> float:
        """The output that gives `value`. A trend is logarithmic only if all training values are positive."""
        if self.is_logarithmic:
            value = np.log(value) if value > 0 else np.nan
        return (value - self.intercept - lengths @ self.weights) / self.deviation

    def values(self, outputs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The predictions `[rows]` for the network's `outputs` `[rows]`."""
        values = self.intercept + lengths @ self.weights + self.deviation * outputs.astype(float)
        return np.exp(values.clip(max=LARGEST_EXPONENT)) if self.is_logarithmic else values


def fit_trend(lengths: np.ndarray, values: np.ndarray) -> Trend:
    """Fit the known `values` `[objects]` to their `lengths` `[objects, STATISTICS]`.

    The penalty, and whether to fit a power law, are those with the least mean absolute error in leave-one-out
    cross-validation.
    """
    lengths, values = lengths[~np.isnan(values)], values[~np.isnan(values)]
    if len(values) < 3:
        return Trend(float(values.mean()) if len(values) else 0.0, 1.0, [0.0] * STATISTICS)
    centred, fits = lengths - lengths.mean(0), []
    for penalty in PENALTIES:
        solution = np.linalg.solve(centred.T @ centred + penalty * np.eye(STATISTICS), centred.T)
        leverages = 1 / len(values) + np.einsum("ij,ji->i", centred, solution)
        for is_logarithmic in (False, True) if values.min() > 0 else (False,):
            fitted = np.log(values) if is_logarithmic else values
            weights = solution @ (fitted - fitted.mean())
            misses = (fitted - fitted.mean() - centred @ weights) / (1 - leverages)  # with each object left out
            errors = values * np.expm1((-misses).clip(max=LARGEST_EXPONENT)) if is_logarithmic else misses
            deviation = float(np.sqrt(np.mean(misses**2))) or float(np.finfo(float).eps)
            intercept = float(fitted.mean() - lengths.mean(0) @ weights)
            fits.append((np.abs(errors).mean(), Trend(intercept, deviation, weights.tolist(), is_logarithmic)))
    return min(fits)[1]
