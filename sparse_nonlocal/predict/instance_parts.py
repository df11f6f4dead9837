"""The record that snl-predict keeps of the instances in one file. An instance on a border has a part in each file."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.predict.records import entry_path
from sparse_nonlocal.utils.storage import writing

MARK: list[object] = ["instances"]  # in an input's entry of the manifest, which shows that its record is up to date


@dataclass
class Parts:
    """The arrays have a row for each part, unless they say otherwise. Positions are in the file's coordinates."""

    name: Path  # of the input
    result: Path  # below the output
    ids: np.ndarray  # -1, -2 and so on, until the final ids are known
    counts: np.ndarray
    sums: np.ndarray  # [parts, 4]: of x, y, z and the confidence
    lows: np.ndarray  # [parts, 3]
    highs: np.ndarray  # [parts, 3]
    class_counts: np.ndarray  # [parts, classes]
    seam: np.ndarray  # [n, 4]: points near the border, in the coordinates that adjacent files share, and their parts
    renames: np.ndarray  # [n, 2]: ids that the result may still have, and those that it must get instead

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = vars(self) | {"name": self.name.as_posix(), "result": self.result.as_posix()}
        with writing(path) as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path, with_seam: bool = True) -> "Parts":
        with np.load(path) as stored:
            keys = [field.name for field in fields(cls)][2:]
            arrays = {key: stored[key] if with_seam or key != "seam" else np.zeros((0, 4)) for key in keys}
            return cls(Path(stored["name"].item()), Path(stored["result"].item()), **arrays)


def parts_path(output: Path, name: Path) -> Path:
    """Return the path of the record of the input `name`, which lies beside its entry in the manifest."""
    return entry_path(output, name).with_suffix(".npz")


def measured_parts(
    file: ChunkedFile,
    ids: np.ndarray,
    confidences: np.ndarray,
    labels: np.ndarray | None,
    classes: int,
    seam: np.ndarray,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return each row's part, counted from 1 or else 0, and the arrays of `Parts`. `ids` and `labels` are `[rows]`."""
    is_present = np.bincount(ids, minlength=int(seam[:, 3].max(initial=0)) + 1) > 0
    is_present[0] = False
    number_of_id, count = (is_present.cumsum() * is_present).astype(np.int32), int(is_present.sum())
    numbers = number_of_id[ids]
    sums, class_counts = np.zeros((count, 4)), np.zeros((count, classes), np.int64)
    lows, highs = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    for chunk, cloud in file.chunks([]):
        rows = np.flatnonzero(numbers[chunk])
        parts, points = numbers[chunk][rows] - 1, cloud.points[rows]
        for column, values in enumerate([*points.T, confidences[chunk][rows]]):
            sums[:, column] += np.bincount(parts, values, count)
        for axis, values in enumerate(points.T):
            np.minimum.at(lows[:, axis], parts, values)
            np.maximum.at(highs[:, axis], parts, values)
        if labels is not None:
            of_rows = labels[chunk][rows]
            np.add.at(class_counts, (parts[of_rows >= 0], of_rows[of_rows >= 0]), 1)
    seam = np.column_stack([seam[:, :3], number_of_id[seam[:, 3].astype(int)] - 1])
    counts = np.bincount(numbers, minlength=count + 1)[1:]
    own_ids, no_renames = -np.arange(1, count + 1), np.zeros((0, 2), np.int64)
    return numbers, [own_ids, counts, sums, lows, highs, class_counts, seam[seam[:, 3] >= 0], no_renames]
