"""Turns a scene's rows into the points that a network gets: cleaning, drift correction, downsampling and heights."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.asprs import CLASSIFICATION, ClassCodes
from sparse_nonlocal.data.cleaning import WITHHELD, left_out, present_codes, rescaled, to_model, with_model_fields
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.fields import Rescaling, field_corrections, with_rescaled_fields
from sparse_nonlocal.data.drift.geometry import geometry_correction, uncorrected_drift
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.crs import Units
from sparse_nonlocal.data.frames import Frame, Georeference, read_georeference
from sparse_nonlocal.data.geometry import terrain
from sparse_nonlocal.data.geometry.downsample import Grouping, downsample, group_by_sorting
from sparse_nonlocal.data.geometry.grid import bounds_of, require_span, unit_mistake
from sparse_nonlocal.data.geometry.ground import ground_fields
from sparse_nonlocal.data.geometry.low_outliers import low_outliers
from sparse_nonlocal.data.geometry.relief import relief_fields
from sparse_nonlocal.data.input_stats import InputStats, field_stats, height_stats, sample_rows, shape_stats, unit_stats
from sparse_nonlocal.data.neighbours import is_georeferenced
from sparse_nonlocal.data.placeholders import filled_rows, zero_rows
from sparse_nonlocal.data.rounding import require_fine_steps
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.transforms import map_linearly
from sparse_nonlocal.errors import UserError

GRID_PERIOD = 4096  # In voxels. It is a multiple of every stride, so a network cannot tell a grid moved by it apart.
_IDENTITY = np.eye(3)


class Surroundings(NamedTuple):
    """What neighbouring files contribute to a scene, in the coordinates of its clean cloud."""

    seeds: np.ndarray  # Their `terrain_seeds`, [n, 3].
    origin: np.ndarray | None = None  # The origin [3] of the voxel grid that they share.


class Inspection(NamedTuple):
    """A clean cloud's statistics, and the corrections that make it like the training data."""

    traits: InputStats
    matrix: np.ndarray  # [3, 3], applied as `points @ matrix`.
    rescalings: dict[str, Rescaling]
    findings: list[Finding]


@dataclass(frozen=True)
class ScenePreparation:
    """The steps that prepare a scene, which training and prediction share.

    A file goes through `read`, `clean`, `inspect` and `prepare`, in this order.

    Args:
        layout: Reads the files, and holds the data settings.
        model_unit: The length in metres of the model's unit, if it is known.
        drift: For a trained model, the statistics of its training data, with which each scene is compared.
        classes: For a trained model, the codes of its classes.
        frame: A local projection that adjacent files share, in place of each file's own.
    """

    layout: Layout
    model_unit: float | None = None
    drift: Reference | None = None
    classes: ClassCodes | None = None
    frame: Frame | None = None

    @property
    def settings(self) -> SceneSettings:
        return self.layout.settings

    @property
    def terrain_cell(self) -> float:
        """The cell size of the coarse terrain model, in the model's unit."""
        return terrain.cell_size(self.settings.voxel_size, 1 / (self.model_unit or 1))

    @property
    def terrain_reach(self) -> float:
        """The distance up to which other files affect the terrain. Height version 1 does not use it."""
        looks_far = self._height_version == 2 or "relief" in self.settings.features
        return terrain.REACH * self.terrain_cell if looks_far else 0

    @property
    def _height_version(self) -> int | None:
        return self.settings.height_version if "height" in self.settings.features else None

    def read(self, path: Path, optional: tuple[str, ...] = ()) -> Cloud:
        """Read the fields that the model needs, and any that mark rows to leave out or are `optional`."""
        label_field = self.settings.label_field or CLASSIFICATION
        optional = (*self.settings.optional_fields, WITHHELD, label_field, CLASSIFICATION, *optional)
        return self.layout.read(path, self.settings.required_fields, optional)

    def georeference(self, path: Path) -> Georeference:
        """Read a file's georeference, using the shared frame if there is one."""
        stated = read_georeference(path, self.settings)
        return stated._replace(frame=self.frame or stated.frame)

    def read_clean(self, path: Path) -> Cloud:
        """Read a file and `clean` it."""
        stated, cloud = self.georeference(path), self.read(path)
        codes = present_codes(cloud.fields, self.settings)
        left = left_out(cloud, codes, self.settings, asprs.NOISE.intersection(self.kept_codes(cloud)))
        with naming_file(path):
            return self.clean(cloud, left, stated)[0]

    def kept_codes(self, cloud: Cloud) -> Collection[int]:
        """Return the cloud's class codes that a prediction must not overwrite."""
        if (codes := present_codes(cloud.fields, self.settings)) is None or not self.drift:
            return ()
        if self.classes is None:  # A custom task writes no codes, but must not see the noise that it never trained on.
            return asprs.left_out_of_training(asprs.NOISE, self.settings, is_las=WITHHELD in cloud.fields)
        return asprs.kept_codes(codes, self.classes, self.settings)

    def to_model(self, stated: Units) -> np.ndarray:
        """Return the `[3, 3]` matrix that turns a file's points upright and into the model's unit."""
        return to_model(stated, self.settings, self.model_unit)

    def require_precision(self, points: np.ndarray, stated: Georeference) -> None:
        """Refuse coarsely rounded coordinates, unless `data.allow_coarse` is set."""
        if not self.settings.allow_coarse:
            require_fine_steps(points, stated, self.to_model(stated.units) / self.settings.voxel_size)

    def clean(self, cloud: Cloud, left: np.ndarray, stated: Georeference) -> tuple[Cloud, np.ndarray]:
        """Drop the rows in the mask `left`, and those that are not finite or are placeholders.

        Returns:
            The remaining rows, upright and in the model's unit, and a mask `[rows]` of them in the given cloud.
        """
        cloud = with_model_fields(cloud, self.settings)
        kept = np.ones_like(left)

        def drop(rows: np.ndarray) -> Cloud:
            if not rows.any():
                return cloud
            kept[kept] = ~rows
            return cloud.select(~rows)

        cloud = drop(left | ~np.logical_and.reduce([np.isfinite(axis) for axis in cloud.points.T]))
        cloud = drop(zero_rows(cloud.points))
        cloud = _mapped(stated.project(cloud), self.to_model(stated.units))
        return drop(filled_rows(cloud.points, self.settings.voxel_size)), kept

    def field_stats(self, cloud: Cloud) -> InputStats:
        """Return the statistics of the model's fields, after the rescaling in the settings."""
        return field_stats(rescaled(cloud.select(sample_rows(len(cloud.points))), self.settings), self.settings.fields)

    def inspect(
        self, cloud: Cloud, georeference: Georeference, survey_stats: Callable[[], InputStats] = dict
    ) -> Inspection:
        """Measure a clean cloud and, for a trained model, find the corrections for its drift.

        `survey_stats` gives the field statistics of the cloud's whole survey. A field gets the correction that those
        call for if it also suits this cloud, so that all tiles are treated alike.
        """
        settings, matrix, stated, findings = self.settings, _IDENTITY, georeference.units, georeference.findings
        while True:  # A correction changes the statistics, which may reveal a further one.
            points = _mapped(Cloud(cloud.points), matrix).points
            require_span(np.ptp(bounds := bounds_of(points), axis=0).max(), settings.voxel_size)
            stats = shape_stats(points, settings.voxel_size) | unit_stats(stated)
            stats["georeferenced"] = float(is_georeferenced(bounds, stated))
            stats |= height_stats(points, self.terrain_cell) if settings.layout == "folders" else {}
            found = self.drift and geometry_correction(self.drift, stats, settings, self.model_unit)
            if not found or found[1].cause in (finding.cause for finding in findings):
                break
            settings, findings = settings.model_copy(update=found[0]), [*findings, found[1]]
            matrix = np.linalg.inv(self.to_model(stated)) @ to_model(stated, settings, self.model_unit)
        stats |= self.field_stats(cloud)
        if not self.drift:
            return Inspection(stats, matrix, {}, findings)
        rescalings, field_findings = field_corrections(self.drift, stats, settings, survey_stats)
        return Inspection(
            stats,
            matrix,
            rescalings,
            [*findings, *field_findings, *uncorrected_drift(self.drift, stats, settings, self.model_unit)],
        )

    def prepare(
        self,
        cloud: Cloud,
        inspection: Inspection,
        surroundings: Surroundings | None = None,
        grouping: Grouping = group_by_sorting,
    ) -> np.ndarray:
        """Correct and downsample a clean cloud in place, and add its height fields.

        The voxel grid goes through the origin of the `surroundings`, or else through the cloud's `corner`. The
        cloud's former array of points is left in the coordinates of the new one.

        Returns:
            For each of the cloud's former rows, the index of the point that it was merged into, `[rows]`.
        """
        settings, size, matrix = self.settings, self.settings.voxel_size, inspection.matrix
        if (corrected := _mapped(cloud, matrix)) is not cloud:
            cloud.points[:], cloud.fields = corrected.points, corrected.fields
        del corrected
        # If the up axis has been corrected, the neighbours were found in the wrong plane and do not count.
        seeds, origin = surroundings if surroundings and matrix[2, 2] > 0 else Surroundings(np.zeros((0, 3)))
        corner, noise = self.corner(cloud.points)
        if origin is not None:
            corner -= (corner - origin @ matrix + size / 2) % (GRID_PERIOD * size) - size / 2
        cloud.points -= corner
        if mistake := unit_mistake(cloud.points, size, axes=2):
            raise UserError(
                f"The file {mistake} If they are in another unit, set data.unit. Coordinates in degrees need a LAS "
                "file with a CRS."
            )
        merged, merged_into = downsample(cloud, size, grouping)
        merged = with_rescaled_fields(rescaled(merged, settings), inspection.rescalings)
        cloud.points, cloud.fields = merged.points, merged.fields  # This frees the memory of the file's rows.
        if self._finds_ground:
            low = np.zeros(len(cloud.points), bool)
            low[merged_into[noise]] = True
            around = seeds @ matrix - corner
            cloud.fields |= ground_fields(cloud.points, low, around, size, self.terrain_cell, self._height_version)
            cloud.fields |= relief_fields(cloud.points, low, around, size) if "relief" in settings.features else {}
        return merged_into

    @property
    def _finds_ground(self) -> bool:
        return bool(self._height_version or self.terrain_reach) or asprs.applies(self.settings)

    def corner(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the grid's default origin `[3]`, and a mask `[n]` of the low outliers.

        With the `height` feature, low outliers do not move the origin.
        """
        lowest, highest = bounds_of(points)
        require_span((highest - lowest).max(), self.settings.voxel_size)
        noise = low_outliers(points, self.settings.voxel_size) if self._finds_ground else np.zeros(len(points), bool)
        moves = (self._height_version or self.terrain_reach) and (points[noise] == lowest).any()
        return bounds_of(points[~noise])[0] if moves else lowest, noise

    def terrain_seeds(self, points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Return the lowest point of each terrain cell `[cells, 3]`, unless it is a low outlier.

        These points are all that other files need to know of a clean cloud's terrain.
        """
        seeds = terrain.lowest_points(points, self.terrain_cell, origin=origin)
        return seeds[~low_outliers(seeds, self.settings.voxel_size)] if len(seeds) else seeds


def _mapped(cloud: Cloud, matrix: np.ndarray) -> Cloud:
    return cloud if np.array_equal(matrix, _IDENTITY) else map_linearly(cloud, matrix)
