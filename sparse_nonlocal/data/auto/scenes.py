"""The scenes of a sample whose geometry is measured, upright and in one unit."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import METRES, SceneSettings
from sparse_nonlocal.data.auto.geometry import without_strays
from sparse_nonlocal.data.auto.sampling import FileSample
from sparse_nonlocal.data.cleaning import to_model, units_of
from sparse_nonlocal.data.cloud import Cloud

MEASURED_FILES = 7


class MeasuredScene(NamedTuple):
    """A file's `points` in the unit of `data.voxel_size`. `to_model` `[3, 3]` has turned and scaled them."""

    file: FileSample
    points: np.ndarray
    to_model: np.ndarray

    @property
    def header_density(self) -> float:
        """The points in a square unit, by the header of a file that was read in part, and otherwise 0."""
        if self.file.header_bounds is None or self.file.stated.frame:
            return 0
        width, depth, _ = np.abs(np.ptp(self.file.header_bounds, axis=0) @ self.to_model)
        return float(self.file.rows / (width * depth or np.inf))


def model_unit(files: Sequence[FileSample], settings: SceneSettings) -> float | None:
    """The unit of `data.voxel_size` in metres, which by default is that of most files, if they state one."""
    units = Counter(unit for file in files if (unit := units_of(file.stated.units, settings).horizontal))
    return METRES.get(settings.voxel_unit) or max(units, key=lambda unit: (units[unit], unit == 1), default=None)


def measured_scenes(files: Sequence[FileSample], settings: SceneSettings) -> list[MeasuredScene]:
    """The first few files, but for slivers such as those at a survey's rim."""
    unit, typical, scenes = model_unit(files, settings) or 1, median(file.rows for file in files), []
    for file in [file for file in files if 4 * file.rows >= typical][:MEASURED_FILES]:
        matrix, projected = to_model(file.stated.units, settings, unit), file.stated.project(Cloud(file.points))
        scenes.append(MeasuredScene(file, without_strays(projected.points @ matrix), matrix))
    return scenes
