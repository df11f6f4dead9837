"""Preparing a cloud that is one sample. Training and prediction share it, whatever the cloud came from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.data import LOG_RADIUS, ObjectSettings
from sparse_nonlocal.data.cache import PreparedCloud
from sparse_nonlocal.data.cleaning import WITHHELD, rescaled
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.fields import field_corrections, with_rescaled_fields
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import PLACEHOLDERS, Finding, Notes
from sparse_nonlocal.data.formats import read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.frames import UNREFERENCED, Georeference, read_georeference
from sparse_nonlocal.data.geometry.downsample import Grouping, downsample, group_by_sorting, group_for_data_sets
from sparse_nonlocal.data.geometry.grid import require_span
from sparse_nonlocal.data.input_stats import field_stats
from sparse_nonlocal.data.placeholders import valid_rows
from sparse_nonlocal.data.transforms import upright
from sparse_nonlocal.data.voxelizer import field_moments
from sparse_nonlocal.errors import UserError

SIZE_FACTOR = 2  # An object may be this many times as large as any in the training data, or as small.


@dataclass(frozen=True)
class ObjectPreparation:
    """The steps that prepare an object, which training and prediction share.

    Args:
        settings: The data settings.
        sample_size: The number of points, if the network learns from random samples, as HDF5 files hold them. It must
            get such samples of any other cloud too, since even thinning fills more voxels and averages their points.
        drift: For a trained model, the statistics of its training data, with which each object is compared.
    """

    settings: ObjectSettings
    sample_size: int | None = None
    drift: Reference | None = None

    def read(self, path: Path) -> Cloud:
        """Read the fields that the model needs. A mesh is sampled, and withheld rows become NaN."""
        if path.suffix.lower() in LAS_SUFFIXES:
            cloud = read_rows(path, self.settings.fields, [WITHHELD])
            cloud.points[cloud.fields[WITHHELD] > 0] = np.nan
            return cloud
        settings, mesh_points = self.settings, self.sample_size or 4 * self.settings.points
        return read_rows(path, settings.fields, mesh_points=mesh_points, **settings.read_options)

    def centre(self, cloud: Cloud, stated: Georeference) -> Cloud:
        """The real points, upright, with their box's centre at the origin; if normalized, inside the unit sphere."""
        if not (rows := valid_rows(cloud.points)).all():
            cloud = cloud.select(rows)
        if not len(cloud.points):
            raise UserError("The file holds no points with finite coordinates.")
        cloud = upright(stated.project(cloud), self.settings.up_axis)
        axes = np.array(cloud.points.T, np.float64, order="C")  # NumPy reduces long rows much faster than short ones
        axes -= (axes.min(1, keepdims=True) + axes.max(1, keepdims=True)) / 2
        radius, fields = np.square(axes).sum(0).max() ** 0.5 or 1, cloud.fields
        if LOG_RADIUS in self.settings.features:  # in metres, if the file states its unit
            fields = fields | {LOG_RADIUS: np.full(len(cloud.points), np.log(radius * (stated.units.horizontal or 1)))}
        if self.settings.normalize:
            axes /= radius
        require_span(2 * axes.max(), self.settings.voxel_size)
        return Cloud(np.ascontiguousarray(axes.T), fields)

    def prepare(
        self, cloud: Cloud, stated: Georeference = UNREFERENCED, grouping: Grouping = group_by_sorting
    ) -> Cloud:
        """Centre the cloud, and thin it to at most `sample_size` or else `settings.points`."""
        cloud = Cloud(cloud.points, {name: cloud.fields[name] for name in self.settings.fields})
        cloud, limit = self.centre(cloud, stated), self.sample_size or self.settings.points
        if len(cloud.points) > limit:
            if not self.sample_size:
                cloud, _ = downsample(cloud, self.settings.voxel_size, grouping)
            cloud = cloud.select(np.random.default_rng(0).permutation(len(cloud.points))[:limit])
        fields = {name: values.astype(np.float32) for name, values in cloud.fields.items()}
        return rescaled(Cloud(cloud.points, fields), self.settings)

    def corrected(
        self, cloud: Cloud, stated: Georeference = UNREFERENCED, grouping: Grouping = group_by_sorting
    ) -> tuple[Cloud, Notes]:
        """The prepared cloud, with its fields on the training data's scale."""
        placeholders = np.count_nonzero(np.isfinite(cloud.points).all(1) & ~valid_rows(cloud.points))
        treated = {PLACEHOLDERS: int(placeholders)} if placeholders else {}
        cloud = self.prepare(cloud, stated, grouping)
        if not self.drift:
            return cloud, Notes(stated.findings, treated)
        rescalings, findings = field_corrections(self.drift, field_stats(cloud, self.settings.fields), self.settings)
        findings += size_drift(self.drift, cloud)
        return with_rescaled_fields(cloud, rescalings), Notes([*stated.findings, *findings], treated)

    def prepare_file(self, path: Path) -> PreparedCloud:
        """Read and prepare a file for the cache."""
        stated, cloud = read_georeference(path, self.settings), self.read(path)
        with naming_file(path):
            return self.prepare_labelled(cloud, stated=stated)

    def prepare_labelled(
        self, cloud: Cloud, codes: object = None, stated: Georeference = UNREFERENCED
    ) -> PreparedCloud:
        """Prepare a cloud for the cache. `codes` is ignored, since an object's entry holds no label."""
        cloud, notes = self.corrected(cloud, stated, group_for_data_sets)
        moments = field_moments(cloud, self.settings.standardized_features).tolist()
        traits = field_stats(cloud, self.settings.fields)
        traits |= {LOG_RADIUS: float(cloud.fields[LOG_RADIUS][0])} if LOG_RADIUS in cloud.fields else {}
        return PreparedCloud(cloud, {"moments": moments, "traits": traits, "notes": notes.as_data()})


def size_drift(reference: Reference, cloud: Cloud) -> list[Finding]:
    """Report an object whose size is far outside those of the training data, as it is in another unit."""
    if LOG_RADIUS not in cloud.fields or LOG_RADIUS not in reference.ranges:
        return []
    radius, (least, most) = np.exp(cloud.fields[LOG_RADIUS][0]), np.exp(reference.ranges[LOG_RADIUS])
    if least / SIZE_FACTOR <= radius <= most * SIZE_FACTOR:
        return []
    message = f"its radius is {radius:.3g}, and ran from {least:.3g} to {most:.3g} in training. Is it in the same unit?"
    return [Finding("size", "unlike", message)]
