"""Tells which of a data set's fields hold labels, and which hold measurements to learn from."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.auto.sampling import FileSample
from sparse_nonlocal.data.cleaning import varies
from sparse_nonlocal.data.formats.columns import COLOURS, NORMALS, is_numeric, standard_names
from sparse_nonlocal.data.input_stats import INTENSITIES, sample_rows
from sparse_nonlocal.data.transforms import RETURNS

# Only these become features by themselves. Any other field, such as a time or an object's id, may give labels away.
MEASUREMENTS = [*((name,) for name in INTENSITIES), RETURNS, COLOURS, ("nir",), NORMALS]
MEASURED = {name for group in MEASUREMENTS for name in group}
_LABEL_NAMES = re.compile(
    r"(.*[\W_])?(label|class|classe|classification|category|semantic|segment|gt|truth)s?([\W_].*)?"
)
_OTHER_NAMES = re.compile(
    r".*(instance|object|predict|return|scan|ring|laser|frame|index|time|alpha|wave|packet|source_id|user_data).*"
    r"|synthetic|key_point|withheld|overlap|edge_of_flight_line|id"
)
_ID_NAMES = re.compile(r"(.*[\W_]|tree)ids?")  # of separate objects, unless the rest of the name says labels
MAX_NAMED_CODES, MAX_UNNAMED_CODES = 1000, 64
PAINTED_SHARE, ROWS_PER_COLOUR = 0.995, 50


def code_counts(files: Sequence[FileSample], label_field: str | None) -> Counter[int]:
    """The number of rows with each code, in a field or else in the label files."""
    counts = Counter[int]()
    for codes in (codes for file in files if (codes := file.codes(label_field)) is not None):
        distinct, numbers = np.unique(codes[np.isfinite(codes)], return_counts=True)
        counts.update(dict(zip(map(int, distinct.tolist()), numbers.tolist(), strict=True)))
    return counts


def likely_label_fields(files: Sequence[FileSample], follows_asprs: bool) -> list[str]:
    """The fields that hold a few whole numbers. If some are named like labels, only those are returned."""
    names = dict.fromkeys(name for file in files for name, values in file.cloud.fields.items() if is_numeric(values))
    found = []
    for name in (name for name in names if name not in MEASURED and not _OTHER_NAMES.fullmatch(name)):
        most = MAX_NAMED_CODES if _LABEL_NAMES.fullmatch(name) else MAX_UNNAMED_CODES
        if all(_are_codes(file.cloud.fields.get(name, np.zeros(0)), most) for file in files):
            is_standard = follows_asprs and is_las_classification(files, name)
            codes = code_counts(files, name).keys() - (asprs.NOISE | asprs.UNLABELLED if is_standard else set())
            divides = any(varies(file.cloud.fields.get(name, np.zeros(0))) for file in files)
            found += [name] if divides and 2 <= len(codes) <= most else []
    return list(filter(_LABEL_NAMES.fullmatch, found)) or [name for name in found if not _ID_NAMES.fullmatch(name)]


def is_las_classification(files: Sequence[FileSample], field: str | None) -> bool:
    """Whether a field is the one whose codes the LAS standard defines."""
    return field == asprs.CLASSIFICATION and all(file.is_las for file in files)


def _are_codes(values: np.ndarray, most: int) -> bool:
    if not is_numeric(values):
        return False
    # The first pass rules out most quantities, without sorting them all.
    parts = (np.unique(part[~np.isnan(part)]).astype(float) for part in (values[:10_000], values))
    return all(len(codes) <= most and (abs(codes) < 2**31).all() and not (codes % 1).any() for codes in parts)


def varying_measurements(
    files: Sequence[FileSample], truths: Sequence[str | None], least: float
) -> list[tuple[str, ...]]:
    """The groups of `MEASUREMENTS` that vary in at least this share of the files, and do not give `truths` away."""

    def has(file: FileSample, group: tuple[str, ...]) -> bool:
        columns = [column for name in group if (column := file.field(name)) is not None]
        return len(columns) == len(group) and any(map(varies, columns))

    groups = [group for group in MEASUREMENTS if sum(has(file, group) for file in files) >= least * len(files)]
    coloured, leaking = [file for file in files if has(file, COLOURS)], standard_names(filter(None, truths))
    leaking += COLOURS if COLOURS in groups and any(are_painted(coloured, field) for field in truths) else ()
    return [group for group in groups if set(group).isdisjoint(leaking)]


def are_painted(files: Sequence[FileSample], label_field: str | None) -> bool:
    """Whether the colours show the labels, as those of many exported clouds do. New scans would not have them."""
    for file in files[:4]:
        if (codes := file.codes(label_field)) is None:
            continue
        table = np.column_stack([*(file.cloud.fields[name] for name in COLOURS), codes])[sample_rows(10 * len(codes))]
        pairs, counts = np.unique(table[np.isfinite(table).all(1)], axis=0, return_counts=True)
        if len(np.unique(pairs[:, 3])) > 1:
            colours, colour_of_pair = np.unique(pairs[:, :3], axis=0, return_inverse=True)
            np.maximum.at(commonest := np.zeros(len(colours)), colour_of_pair.ravel(), counts)
            explained = commonest.sum() / counts.sum()
            if (pairs[:, 3] % 1).any():  # a quantity, which a colour scale shows in steps
                explained = _explained_variance(pairs[:, 3], counts, colour_of_pair.ravel())
            elif 1 < len(colours) < len(pairs) == len(np.unique(pairs[:, 3])):  # many instances share a few colours
                explained = 1
            if explained >= PAINTED_SHARE and PAINTED_SHARE * counts.sum() >= ROWS_PER_COLOUR * len(colours):
                return True
    return False


def _explained_variance(values: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> float:
    means = np.bincount(groups, values * counts) / np.bincount(groups, counts)
    return float(np.cov(means[groups], fweights=counts) / np.cov(values, fweights=counts))
