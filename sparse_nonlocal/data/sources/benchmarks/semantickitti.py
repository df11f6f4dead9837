"""SemanticKITTI (Behley et al., 2019)."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.utils.storage import writing

VALIDATION_SEQUENCE, FIRST_TEST_SEQUENCE = 8, 11
# Derived fields with a point's position relative to the scanner, which a crop's coordinates no longer show. Their
# scales are finest close to the scanner.
SENSOR_FIELDS = {
    "sensor_range": lambda points: np.log1p(np.linalg.norm(points, axis=1)),
    "sensor_y": lambda points: np.arcsinh(points[:, 1] / 2),
    "sensor_z": lambda points: np.arcsinh(points[:, 2]),
}


class SemanticKitti(Benchmark):
    """Driving scans in numbered sequences, of which 08 is for validation and those from 11 on are for testing."""

    path_hint = "sequences/NN/velodyne/*.bin"
    pattern = re.compile(r"(?<![^/])\d\d/velodyne/[^/]+\.bin$")
    belongings = r"labels|predictions|voxels|image_\d|(calib|poses|times)\.txt"

    def is_unlabelled(self, path: Path) -> bool:
        return int(path.parts[-3]) >= FIRST_TEST_SEQUENCE and not self.companions(path)[0].exists()

    def companions(self, path: Path) -> tuple[Path, ...]:
        return (path.parent.with_name("labels") / f"{path.stem}.label",)

    def split_of(self, path: Path) -> str:
        sequence = int(path.parts[-3])
        return "test" if sequence >= FIRST_TEST_SEQUENCE else "val" if sequence == VALIDATION_SEQUENCE else "train"

    def read(self, path: Path, fields: Sequence[str], optional: Sequence[str]) -> Cloud:
        cloud = super().read(path, [name for name in fields if name not in SENSOR_FIELDS], optional)
        derived = {
            name: field(cloud.points).astype(np.float32) for name, field in SENSOR_FIELDS.items() if name in fields
        }
        return Cloud(cloud.points, cloud.fields | derived)

    def submission(self, path: Path) -> Path | None:
        return Path("sequences", path.parts[-3], "predictions", f"{path.stem}.label") if self.owns(path) else None

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        with writing(destination) as file:
            file.write(codes.clip(min=0).astype("<u4").tobytes())
