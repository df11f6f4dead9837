"""nuScenes-lidarseg (Caesar et al., 2020). Its tables tie each scan to its scene and its labels."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.cache_folder import cache_folder
from sparse_nonlocal.utils.storage import write_text, writing

# The first and the last number of each run of validation scenes.
_VALIDATION_RUNS = [
    *[(3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332), (344, 346), (519, 524)],
    *[(552, 565), (625, 627), (629, 630), (632, 638), (770, 771), (775, 775), (777, 778), (780, 784), (794, 800)],
    *[(802, 802), (904, 917), (919, 931), (962, 963), (966, 969), (971, 972), (1059, 1073)],
]
VALIDATION_SCENES = {
    "v1.0-trainval": {f"scene-{n:04}" for first, last in _VALIDATION_RUNS for n in range(first, last + 1)},
    "v1.0-mini": {"scene-0103", "scene-0916"},
}
# The challenge's class of each of the 32 general ones. 0 is ignored.
CLASSES = np.array(
    [0, 0, 7, 7, 7, 0, 7, 0, 0, 1, 0, 0, 8, 0, 2, 3, 3, 4, 5, 0, 0, 6, 9, 10, 11, 12, 13, 14, 15, 0, 16, 0]
)
_SENSORS = {"use_camera": False, "use_lidar": True, "use_radar": False, "use_map": False, "use_external": False}


class Scan(NamedTuple):
    """What the tables say about one scan: its token, the version of the data set that it is in, and its split."""

    token: str
    version: str
    split: str


class NuScenes(Benchmark):
    """Driving scans, whose 32 general classes are mapped to the 16 of the lidarseg challenge."""

    path_hint = "samples/LIDAR_TOP/*.pcd.bin"
    pattern = re.compile(r"(?<![^/])samples/LIDAR_TOP/[^/]+\.pcd\.bin$")
    belongings = r"sweeps|maps|can_bus|lidarseg|panoptic|(CAM|RADAR)_[A-Z_]+|LICENSE|.*\.json"

    def is_unlisted(self, path: Path, by_folders: bool) -> bool:
        scans = _scans(path.parent)
        return bool(scans) and path.name not in scans  # If there is no table at all, `_scan` reports that.

    def is_unlabelled(self, path: Path) -> bool:
        return self.split_of(path) == "test"

    def split_of(self, path: Path) -> str:
        return _scan(path).split

    def companions(self, path: Path) -> tuple[Path, ...]:
        scan = _scan(path)
        return (path.parents[2] / f"lidarseg/{scan.version}/{scan.token}_lidarseg.bin",)

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        cloud = self.read_for_training(path)
        with naming_file(companions[0]):
            general = np.fromfile(companions[0], np.uint8)
            if len(general) != len(cloud.points) or general.max() >= len(CLASSES):
                raise UserError(
                    f"The file does not hold one of {len(CLASSES)} classes for each of {len(cloud.points):,} points."
                )
        return cloud, CLASSES[general]

    def submission(self, path: Path) -> Path | None:
        if not self.owns(path):
            return None
        token, version, split = _scan(path)
        return Path("lidarseg", f"mini_{split}" if version == "v1.0-mini" else split, f"{token}_lidarseg.bin")

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        with writing(destination) as file:
            file.write(codes.clip(min=1).astype(np.uint8).tobytes())  # The benchmark does not accept the code 0.
        if not (about := destination.parents[2] / destination.parent.name / "submission.json").exists():
            write_text(about, json.dumps({"meta": _SENSORS}))


def _scan(path: Path) -> Scan:
    if not (scan := _scans(path.parent).get(path.name)):
        raise UserError(f"{path} is in none of the tables in {path.parents[2]}/v1.0-*. Unpack its metadata there too.")
    return scan


@cache
def _scans(folder: Path) -> dict[str, Scan]:
    """Index the scans by file name. The full set takes precedence over the mini set, whose scans it includes."""
    scans: dict[str, Scan] = {}
    for version in ("v1.0-mini", "v1.0-trainval", "v1.0-test"):
        if (table := folder.parents[1] / version / "sample_data.json").exists():
            stamp = f"{table.resolve()} {table.stat().st_size} {table.stat().st_mtime_ns}"
            index = cache_folder("nuscenes") / f"{hashlib.sha256(stamp.encode()).hexdigest()[:32]}.json"
            if not index.exists():  # The table is over a gigabyte, so it is parsed only once.
                write_text(index, json.dumps(_read_tables(table.parent)))
            scans |= {name: Scan(*scan) for name, scan in json.loads(index.read_bytes()).items()}
    return scans


def _read_tables(folder: Path) -> dict[str, Scan]:
    def table(name: str, keep: Any = None) -> list[dict[str, Any]]:
        with naming_file(path := folder / f"{name}.json"):
            return list(filter(None, json.loads(path.read_bytes(), object_hook=keep)))

    scene_names = {scene["token"]: scene["name"] for scene in table("scene")}
    scene_of = {sample["token"]: scene_names[sample["scene_token"]] for sample in table("sample")}
    scans = {}
    for row in table("sample_data", lambda row: row if row["filename"].startswith("samples/LIDAR_TOP/") else None):
        held_out = VALIDATION_SCENES.get(folder.name)
        split = "test" if held_out is None else "val" if scene_of[row["sample_token"]] in held_out else "train"
        scans[row["filename"].rpartition("/")[2]] = Scan(row["token"], folder.name, split)
    return scans
