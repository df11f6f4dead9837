"""Time a warm start on many tiny synthetic scans, and a random crop in a corridor that runs either way."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SCAN_POINTS, SEQUENCES, REPEATS = 200, 11, 3
CORRIDOR, CORRIDOR_POINTS, CROP_VOXELS, CROPS = (2000, 20, 0.2), 2_000_000, 10_000, 200
CORRIDOR_SETTINGS = {
    "voxel_size": 0.25,
    "features": ["offset", "height"],
    "optional_fields": [],
    "augment": [],
    "max_voxels": CROP_VOXELS,
}


def write_scans(root: Path, count: int) -> None:
    """In SemanticKITTI's layout, with all its classes in each scan."""
    codes = [10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81]
    random = np.random.default_rng(0)
    for number in range(count):
        sequence = root / f"sequences/{number % SEQUENCES:02}"
        for folder in ("velodyne", "labels"):
            (sequence / folder).mkdir(parents=True, exist_ok=True)
        (random.random((SCAN_POINTS, 4)) * (5, 5, 0.2, 1)).astype("<f4").tofile(sequence / f"velodyne/{number:06}.bin")
        random.choice(codes, SCAN_POINTS).astype("<u4").tofile(sequence / f"labels/{number:06}.label")


def start(root: Path) -> tuple[float, float, float]:
    """The seconds, CPU seconds and peak resident MB of snl-train, from its launch to its first step."""
    with tempfile.TemporaryDirectory() as output:
        words = ["data=semantickitti", f"data.root={root}", f"output={output}", "device=cpu", "data.jobs=1"]
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "sparse_nonlocal.cli.train", *words], stdout=subprocess.PIPE)
        if not any(line.startswith(b"Saving to") for line in process.stdout or ()):
            sys.exit("snl-train failed.")
        seconds = time.perf_counter() - began
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def crop_milliseconds(extent: tuple[float, ...]) -> tuple[float, float]:
    """The mean time and CPU time of opening a prepared corridor and cropping it."""
    # Late, since a child's peak memory starts at its parent's.
    import yaml

    from sparse_nonlocal.config.data import SceneSettings
    from sparse_nonlocal.config.presets import DEFAULTS
    from sparse_nonlocal.data.crops import random_crop
    from sparse_nonlocal.data.datasets import dataset_for

    random, values = np.random.default_rng(0), yaml.safe_load((DEFAULTS / "data/scenes.yaml").read_text())
    del values["defaults"]
    with tempfile.TemporaryDirectory() as root:
        points = random.random((CORRIDOR_POINTS, 3)) * extent
        np.savez(Path(root, "corridor"), points=points, code=np.zeros(len(points)))
        settings = SceneSettings(**values | CORRIDOR_SETTINGS | {"root": root, "label_field": "code"})
        (example,) = dataset_for(settings).prepare(["train"]).split("train")
    began, began_cpu = time.perf_counter(), time.process_time()
    for _ in range(CROPS):
        random_crop(example.open(), settings.voxel_size, CROP_VOXELS, random)
    return 1000 * (time.perf_counter() - began) / CROPS, 1000 * (time.process_time() - began_cpu) / CROPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the scans and the cache, for another time")
    parser.add_argument("counts", nargs="*", type=int, default=[2000, 20_000])
    arguments = parser.parse_args()
    for count in arguments.counts:
        os.environ["SNL_CACHE"] = str(arguments.folder / f"cache_{count}")  # one each, since a cache has one index
        if not (root := arguments.folder / str(count)).exists():
            write_scans(root, count)
        start(root)  # fills the cache
        seconds, cpu, peak = map(statistics.median, zip(*(start(root) for _ in range(REPEATS)), strict=True))
        print(f"{count:,} scans: {seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB", flush=True)
    os.environ["SNL_CACHE"] = str(arguments.folder / "cache_corridors")
    length, width, height = CORRIDOR
    for name, extent in {"east-west": (length, width, height), "north-south": (width, length, height)}.items():
        print("{}: {:.1f} ms, {:.1f} ms of CPU".format(name, *crop_milliseconds(extent)), flush=True)


if __name__ == "__main__":
    main()
