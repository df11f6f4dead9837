"""A scene that has a class at each point, as the cache holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.annotations import count_annotated, merged_annotations, row_annotations, target_key
from sparse_nonlocal.data.cache import PreparedCloud, Sources
from sparse_nonlocal.data.classes import NO_CODE
from sparse_nonlocal.data.cleaning import left_out
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.findings import PLACEHOLDERS, Notes
from sparse_nonlocal.data.footprints import read_surroundings
from sparse_nonlocal.data.formats import LABEL_SUFFIXES
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.frames import UNREFERENCED, Georeference
from sparse_nonlocal.data.geometry.downsample import group_for_data_sets, majority
from sparse_nonlocal.data.geometry.grid import block_keys, count_cells
from sparse_nonlocal.data.geometry.surfaces import heights_above
from sparse_nonlocal.data.scene_preparation import ScenePreparation, Surroundings
from sparse_nonlocal.data.sparse_labels import hidden_rows
from sparse_nonlocal.data.voxelizer import field_moments
from sparse_nonlocal.errors import FOR_MEASUREMENTS, BadFileError, UnknownCodesError, UserError

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Scene(PreparedCloud):
    """A labelled scene's cache entry, whose `cloud` is downsampled. Each code is its class's first, or `NO_CODE`."""

    codes: np.ndarray  # of its points
    blocks: np.ndarray  # each point's key from `block_keys`, ascending
    by_block: np.ndarray  # its points, in that order
    row_codes: np.ndarray  # of the file's rows, which the scores count
    merged_into: np.ndarray  # the point that each of those rows went into, or -1
    row_annotations: np.ndarray  # of those rows, `[annotations, rows]`, in the order of `annotation_keys`


@dataclass(frozen=True)
class LabelledScenePreparation(ScenePreparation):
    """Prepares scenes for the cache. Unless it `needs_labels`, a file without labels counts as wholly unlabelled.

    `site_codes` maps some of the files' codes to those of the cache, in place of `data.classes`. Only a random
    `label_fraction` of the rows keep their labels.
    """

    needs_labels: bool = True
    site_codes: Mapping[int, int] = field(default_factory=dict)
    label_fraction: float = 1

    def prepare_file(self, path: Path, *companions: Path, context: Sources = ()) -> Scene:
        """Read and prepare a scene, given its label files and the cached footprints of its neighbours."""
        surroundings = read_surroundings(context)
        cloud, codes = self._read_labelled(path, companions)
        stated, possible_codes = self.georeference(path), self.layout.possible_codes(path)
        with naming_file(path):
            is_las = path.suffix.lower() in LAS_SUFFIXES
            return self.prepare_labelled(cloud, codes, stated, possible_codes, surroundings, is_las)

    def codes_in(self, path: Path) -> list[int]:
        """Read a scene without preparing it, and return the codes of its labels that are not ignored."""
        cloud, codes = self._read_labelled(path, self.layout.companions(path))
        with naming_file(path):
            return _labelled_codes(np.unique(codes[np.isfinite(cloud.points).all(1)]), self.settings.ignore)

    def _read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        cloud, codes = self.layout.read_labelled(path, companions)
        if codes is None and self.needs_labels:
            suffixes = " ".join(LABEL_SUFFIXES)
            raise BadFileError(f"The scene has no label file ({suffixes}). Add one, or set data.label_field.", path)
        return cloud, np.full(len(cloud.points), np.nan, np.float32) if codes is None else codes

    def prepare_labelled(
        self,
        cloud: Cloud,
        codes: np.ndarray,
        stated: Georeference = UNREFERENCED,
        possible_codes: Sequence[int] = (),
        surroundings: Surroundings | None = None,
        is_las: bool = False,
    ) -> Scene:
        """Prepare a cloud and its class `codes` `[rows]` for the cache. `cloud` is emptied, to free its rows."""
        settings, given = self.settings, cloud
        noise, unlabelled = (
            asprs.left_out_of_training(reserved - self.site_codes.keys(), settings, is_las)
            for reserved in (asprs.NOISE, asprs.UNLABELLED)
        )
        left, is_finite = left_out(cloud, codes, settings, noise), np.isfinite(cloud.points).all(1)
        self.require_precision(cloud.points, stated)
        annotations, unannotated = row_annotations(cloud.fields, settings)
        cloud, kept = self.clean(cloud, left, stated)
        given.points, given.fields = np.zeros((0, 3)), {}
        if not kept.any():
            raise UserError("The scene has only points that are withheld, noise, or in data.leave_out.")
        row_codes, merged_into = np.full(len(kept), NO_CODE, np.int32), np.full(len(kept), -1, np.int32)
        row_codes[kept], other_codes = _class_codes(codes[kept], settings, unlabelled, self.site_codes)
        inspection = self.inspect(cloud, stated)
        near_ground = np.zeros(0, np.intp)
        if settings.ground_tolerance:
            near_ground = np.flatnonzero(kept)[
                _near_ground(cloud.points @ inspection.matrix, row_codes[kept], settings)
            ]
            row_codes[near_ground] = NO_CODE
        merged_into[kept] = self.prepare(cloud, inspection, surroundings, group_for_data_sets)
        cloud.fields |= merged_annotations({key: rows[kept] for key, rows in annotations.items()}, merged_into[kept])
        for values in annotations.values():
            values[~kept] = np.nan
        present_codes, code_counts = np.unique(row_codes[row_codes != NO_CODE], return_counts=True)
        if self.label_fraction < 1:  # A class whose labels are all hidden is still a class.
            row_codes[hidden_rows(len(row_codes), self.label_fraction, settings.seed)] = NO_CODE
            shown = np.searchsorted(present_codes, row_codes[row_codes != NO_CODE])
            code_counts = np.bincount(shown, minlength=len(present_codes))
        counts: dict[str, int | np.intp] = {
            **{f"points of code {code} (noise) left out": np.count_nonzero(codes == code) for code in noise},
            **{f"points of code {code} taken as unlabelled": np.count_nonzero(codes == code) for code in unlabelled},
            "points within data.ground_tolerance taken as unlabelled": len(near_ground),
            "rows left out whose coordinates are not finite": np.count_nonzero(~is_finite),
            PLACEHOLDERS: np.count_nonzero(~kept & ~left & is_finite),
            **unannotated,
        }
        summary = {
            "codes": present_codes.tolist(),
            "counts": code_counts.tolist(),
            "other_codes": other_codes,  # that no setting names
            "moments": field_moments(cloud, [*settings.fields, *map(target_key, settings.target_field)]).tolist(),
            "annotated": count_annotated(annotations),
            "possible_codes": list(possible_codes),
            "traits": inspection.traits,
            "voxels": count_cells(cloud.points, settings.voxel_size),
            "notes": Notes(
                inspection.findings, {what: int(count) for what, count in counts.items() if count}
            ).as_data(),
        }
        codes = majority(row_codes[kept], merged_into[kept], abstain=NO_CODE)
        blocks = block_keys(cloud.points[:, 0], cloud.points[:, 1], settings.voxel_size)
        by_block = blocks.argsort(kind="stable")
        stacked = np.array(list(annotations.values()))
        return Scene(cloud, summary, codes, blocks[by_block], by_block, row_codes, merged_into, stacked)


def _near_ground(points: np.ndarray, codes: np.ndarray, settings: SceneSettings) -> np.ndarray:
    """The labelled rows that may well be ground, which many producers thin out and leave in another class."""
    if (ground := asprs.ground_code(settings.classes or {"": [asprs.GROUND]}, settings)) is None:
        return np.zeros(0, np.intp)
    rows = np.flatnonzero(~np.isin(codes, [ground, asprs.building_code(settings.classes or {}), NO_CODE]))
    heights = heights_above(points[rows], points[codes == ground], 2 * settings.voxel_size)
    return rows[heights < settings.ground_tolerance]


def _labelled_codes(distinct: np.ndarray, ignored: Sequence[int]) -> list[int]:
    labelled = [code for code in distinct.tolist() if code not in ignored and not np.isnan(code)]
    if len(labelled) > MAX_CLASSES or any(not abs(code) < 2**31 or code % 1 for code in labelled):
        raise UserError(
            f"Labels must be whole numbers of at most {MAX_CLASSES:,} kinds. Check data.label_field. "
            f"{FOR_MEASUREMENTS} For the ids of separate objects, use task=instances."
        )
    return [int(code) for code in labelled]


def _class_codes(
    codes: np.ndarray, settings: SceneSettings, unlabelled: list[int], site_codes: Mapping[int, int]
) -> tuple[np.ndarray, list[int]]:
    """Each row's class, by its first code, and the codes that no setting names."""
    distinct, inverse = np.unique(codes, return_inverse=True)
    labelled = _labelled_codes(distinct, [*settings.ignore, *unlabelled])
    first_codes = {code: code for code in labelled}
    if settings.classes:
        first_codes = {code: group[0] for group in settings.classes.values() for code in group}
    first_codes |= site_codes
    others = [code for code in labelled if code not in first_codes]
    if others and settings.other_codes == "refuse":
        raise UnknownCodesError(f"The scene has the codes {others}, which are in neither data.classes nor data.ignore.")
    return np.array([first_codes.get(code, NO_CODE) for code in distinct.tolist()], np.int32)[inverse], others
