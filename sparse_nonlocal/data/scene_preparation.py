"""From a scene's rows to the points that a network gets: cleaning, correcting, downsampling and the ground."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.asprs import CLASSIFICATION, ClassCodes
from sparse_nonlocal.data.cleaning import WITHHELD, left_out, present_codes, rescaled, to_model
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.fields import Rescaling, field_corrections, with_rescaled_fields
from sparse_nonlocal.data.drift.geometry import doubts, geometry_correction
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.crs import Units
from sparse_nonlocal.data.frames import Frame, Georeference, read_georeference
from sparse_nonlocal.data.geometry import terrain
from sparse_nonlocal.data.geometry.cells import Grouping, group_by_sorting
from sparse_nonlocal.data.geometry.downsample import downsample
from sparse_nonlocal.data.geometry.grid import bounds_of, require_span, unit_mistake
from sparse_nonlocal.data.geometry.ground import ground_fields
from sparse_nonlocal.data.geometry.noise import low_outliers
from sparse_nonlocal.data.input_stats import InputStats, field_stats, height_stats, sample_rows, shape_stats, unit_stats
from sparse_nonlocal.data.neighbours import is_georeferenced
from sparse_nonlocal.data.placeholders import filled_rows, zero_rows
from sparse_nonlocal.data.rounding import require_fine_steps
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.transforms import map_linearly
from sparse_nonlocal.errors import UserError

GRID_PERIOD = 4096  # voxels: a multiple of every stride, so a grid moved by it is the same grid to a network
_IDENTITY = np.eye(3)


class Surroundings(NamedTuple):
    """What other files tell of the land around a scene, in the coordinates of its clean cloud."""

    seeds: np.ndarray  # their `terrain_seeds`
    origin: np.ndarray | None = None  # of the grid that they share


class Inspection(NamedTuple):
    """A clean cloud's traits, and how it must be corrected to be like the training data."""

    traits: InputStats
    matrix: np.ndarray  # for its points
    rescalings: dict[str, Rescaling]
    findings: list[Finding]


@dataclass(frozen=True)
class ScenePreparation:
    """For a trained model, `drift` compares each scene with its training data, and `classes` are its own."""

    layout: Layout
    model_unit: float | None = None  # in metres
    drift: Reference | None = None
    classes: ClassCodes | None = None
    frame: Frame | None = None  # that adjacent files share, in place of each one's own

    @property
    def settings(self) -> SceneSettings:
        return self.layout.settings

    @property
    def terrain_cell(self) -> float:
        return terrain.cell_size(self.settings.voxel_size, 1 / (self.model_unit or 1))

    @property
    def terrain_reach(self) -> float:
        """How far away other files bear on a scene's heights. Version 1 needs no more than the points around it."""
        return terrain.REACH * self.terrain_cell if self._height_version == 2 else 0

    @property
    def _height_version(self) -> int | None:
        return self.settings.height_version if "height" in self.settings.features else None

    def read(self, path: Path, optional: tuple[str, ...] = ()) -> Cloud:
        label_field = self.settings.label_field or CLASSIFICATION
        return self.layout.read(path, self.settings.fields, [WITHHELD, label_field, CLASSIFICATION, *optional])

    def georeference(self, path: Path) -> Georeference:
        stated = read_georeference(path, self.settings)
        return stated._replace(frame=self.frame or stated.frame)

    def read_clean(self, path: Path) -> Cloud:
        stated, cloud = self.georeference(path), self.read(path)
        codes = present_codes(cloud.fields, self.settings)
        left = left_out(cloud, codes, self.settings, asprs.NOISE.intersection(self.kept_codes(cloud)))
        with naming_file(path):
            return self.clean(cloud, left, stated)[0]

    def kept_codes(self, cloud: Cloud) -> Collection[int]:
        """Those of the cloud's codes that a prediction leaves as they are."""
        codes = present_codes(cloud.fields, self.settings)
        return () if codes is None or self.classes is None else asprs.kept_codes(codes, self.classes, self.settings)

    def to_model(self, stated: Units) -> np.ndarray:
        return to_model(stated, self.settings, self.model_unit)

    def require_precision(self, points: np.ndarray, stated: Georeference) -> None:
        if not self.settings.allow_coarse:
            require_fine_steps(points, stated, self.to_model(stated.units) / self.settings.voxel_size)

    def clean(self, cloud: Cloud, left: np.ndarray, stated: Georeference) -> tuple[Cloud, np.ndarray]:
        """The real, finite rows that are not `left`, upright and in the model's unit, and a mask of them."""
        cloud, kept = (
            Cloud(cloud.points, {name: cloud.fields[name] for name in self.settings.fields}),
            np.ones_like(left),
        )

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
        return field_stats(rescaled(cloud.select(sample_rows(len(cloud.points))), self.settings), self.settings.fields)

    def inspect(
        self, cloud: Cloud, georeference: Georeference, survey_stats: Callable[[], InputStats] = dict
    ) -> Inspection:
        """Of a clean cloud. A field gets the correction that `survey_stats` call for, if that one suits it."""
        settings, matrix, stated, findings = self.settings, _IDENTITY, georeference.units, georeference.findings
        while True:
            points = _mapped(Cloud(cloud.points), matrix).points
            require_span(np.ptp(bounds := bounds_of(points), axis=0).max(), settings.voxel_size)
            traits = shape_stats(points, settings.voxel_size) | unit_stats(stated)
            traits["georeferenced"] = float(is_georeferenced(bounds, stated))
            traits |= height_stats(points, self.terrain_cell) if settings.layout == "folders" else {}
            found = self.drift and geometry_correction(self.drift, traits, settings, self.model_unit)
            if not found or found[1].cause in (finding.cause for finding in findings):
                break
            settings, findings = settings.model_copy(update=found[0]), [*findings, found[1]]
            matrix = np.linalg.inv(self.to_model(stated)) @ to_model(stated, settings, self.model_unit)
        traits |= self.field_stats(cloud)
        if not self.drift:
            return Inspection(traits, matrix, {}, findings)
        rescalings, of_fields = field_corrections(self.drift, traits, settings, survey_stats)
        return Inspection(
            traits, matrix, rescalings, [*findings, *of_fields, *doubts(self.drift, traits, settings, self.model_unit)]
        )

    def prepare(
        self,
        cloud: Cloud,
        inspection: Inspection,
        surroundings: Surroundings | None = None,
        grouping: Grouping = group_by_sorting,
    ) -> np.ndarray:
        """Correct and downsample a clean cloud in place, and give the point that each row went into.

        The grid goes through the origin of the `surroundings`, or else through the cloud's `corner`.
        """
        settings, size, matrix = self.settings, self.settings.voxel_size, inspection.matrix
        corrected = _mapped(cloud, matrix)
        cloud.points, cloud.fields = corrected.points, corrected.fields
        del corrected
        # Neighbours that were found with another axis up are none.
        seeds, origin = surroundings if surroundings and matrix[2, 2] > 0 else Surroundings(np.zeros((0, 3)))
        corner, noise = self.corner(cloud.points)
        if origin is not None:
            corner -= (corner - origin @ matrix + size / 2) % (GRID_PERIOD * size) - size / 2
        cloud.points -= corner
        if mistake := unit_mistake(cloud.points, size, axes=2):
            raise UserError(f"{mistake} If they are in another, set data.unit. Degrees need a LAS file with a CRS")
        merged, merged_into = downsample(cloud, size, grouping)
        merged = with_rescaled_fields(rescaled(merged, settings), inspection.rescalings)
        cloud.points, cloud.fields = merged.points, merged.fields  # which frees the file's rows
        if self._finds_ground:
            low = np.zeros(len(cloud.points), bool)
            low[merged_into[noise]] = True
            around = seeds @ matrix - corner
            cloud.fields |= ground_fields(cloud.points, low, around, size, self.terrain_cell, self._height_version)
        return merged_into

    @property
    def _finds_ground(self) -> bool:
        return bool(self._height_version) or asprs.applies(self.settings)

    def corner(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grid's default origin, and a mask of the low outliers. With `height`, those do not move the origin."""
        lowest, highest = bounds_of(points)
        require_span((highest - lowest).max(), self.settings.voxel_size)
        noise = low_outliers(points, self.settings.voxel_size) if self._finds_ground else np.zeros(len(points), bool)
        moves = self._height_version and (points[noise] == lowest).any()
        return bounds_of(points[~noise])[0] if moves else lowest, noise

    def terrain_seeds(self, points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """All that other files need of a clean cloud's terrain: the lowest point of each cell, unless that is noise."""
        seeds = terrain.lowest_points(points, self.terrain_cell, origin=origin)
        return seeds[~low_outliers(seeds, self.settings.voxel_size)] if len(seeds) else seeds


def _mapped(cloud: Cloud, matrix: np.ndarray) -> Cloud:
    return cloud if np.array_equal(matrix, _IDENTITY) else map_linearly(cloud, matrix)
