"""Small synthetic data sets whose classes are easy to tell apart."""

import laspy
import numpy as np
import pyproj
import yaml

from sparse_nonlocal.config.automatic import with_placeholders
from sparse_nonlocal.config.data import ObjectSettings, SceneSettings
from sparse_nonlocal.config.presets import DEFAULTS
from sparse_nonlocal.config.training import OptimSettings
from sparse_nonlocal.data.classes import NO_CLASSES
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.predict.objects import ObjectRunner
from sparse_nonlocal.predict.scenes import SceneRunner
from sparse_nonlocal.tasks import DataInfo
from sparse_nonlocal.tasks.classification import Classification
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation

EXTENTS = {"cube": (1, 1, 1), "plate": (1, 1, 0.05), "pole": (0.1, 0.1, 1)}
GROUND, ROOF, NOISE = 2, 6, 7


def toy_object(name, random):
    return random.uniform(-1, 1, (random.integers(60, 120), 3)) * EXTENTS[name] * random.uniform(1, 50) + 1000


def write_objects(root, counts=(("train", 7), ("val", 2), ("test", 3)), names=tuple(EXTENTS)):
    random = np.random.default_rng(0)
    for name in names:
        for split, count in counts:
            (root / name / split).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                np.savetxt(root / name / split / f"{number}.xyz", toy_object(name, random))
    return root


def toy_scene(random, rows=3000):
    """Flat ground with a raised roof on it, and a few points of noise."""
    points = random.uniform(0, 1, (rows, 3)) * (20, 20, 0.1)
    codes = np.where((np.abs(points[:, :2] - random.uniform(6, 14, 2)) < 4).all(1), ROOF, GROUND)
    points[codes == ROOF, 2] += 4
    codes[:10] = NOISE
    return points.round(3), codes


def write_las(path, points, codes, offset=(600_000, 6_000_000, 0), crs=None, **fields):
    header = laspy.LasHeader(point_format=6)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    header.scales, header.offsets = np.full(3, 0.001), np.array(offset, float)
    for name in [name for name in fields if name not in set(header.point_format.dimension_names)]:
        header.add_extra_dim(laspy.ExtraBytesParams(name, fields[name].dtype))
    las = laspy.LasData(header)
    las.xyz, las.classification, las.intensity = points + offset, codes, np.arange(len(codes)) % 100
    for name, values in fields.items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def touched(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("0 0 0\n1 1 1\n")
    return root


def write_scenes(root):
    random = np.random.default_rng(0)
    for name in ("train/a.laz", "train/b.las", "val/c.laz", "test/d.laz"):
        write_las(root / name, *toy_scene(random))
    return root


def optim_settings(name, **changes):
    return OptimSettings(**yaml.safe_load((DEFAULTS / "optim" / f"{name}.yaml").read_text()) | changes)


def dataset_of(name, root, **changes):
    values = yaml.safe_load((DEFAULTS / "data" / f"{name}.yaml").read_text())
    values.pop("defaults", None)
    values = with_placeholders({"data": values})["data"] | {"voxel_size": 0.25 if name == "scenes" else 0.05}
    return dataset_for(
        (SceneSettings if name == "scenes" else ObjectSettings)(**values | {"root": str(root)} | changes)
    )


def load(name, root, **changes):
    return dataset_of(name, root, **changes).prepare(["train", "val", "test"])


def reader(dataset):
    """A runner without a network, which can read and prepare files."""
    return (SceneRunner if dataset.settings.kind == "scenes" else ObjectRunner)(dataset, None, None)


def task_on(dataset, classes=NO_CLASSES):
    kind = SemanticSegmentation if dataset.settings.kind == "scenes" else Classification
    return kind(DataInfo(classes, {}, None, dataset))


def toy_domes(random, rows=2500, width=16):
    """Flat ground with pairs of domes that touch. Returns the points, their codes and their instance ids."""
    points, ids = random.uniform(0, 1, (rows, 3)) * (width, width, 0.05), np.zeros(rows, np.int32)
    corners = np.mgrid[4:width:8, 4:width:8].reshape(2, -1).T
    turns = np.exp(1j * random.uniform(0, np.pi, len(corners)))
    apart = 1.5 * np.column_stack([turns.real, turns.imag])
    for number, centre in enumerate(np.vstack([corners + apart, corners - apart]), 1):
        heights = np.sqrt(np.maximum(1.6**2 - np.square(points[:, :2] - centre).sum(1), 0))
        is_higher = (heights > 0) & (heights + 1 > points[:, 2])
        points[is_higher, 2], ids[is_higher] = heights[is_higher] + 1, 10 * number
    return points.round(3), np.where(ids, ROOF, GROUND), ids


def write_boxes(root, count=40, seed=0):
    """Filled boxes of many sizes in a flat folder. Returns each file's name, and its box's volume and height."""
    random, rows = np.random.default_rng(seed), []
    root.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        sides = random.uniform(0.8, 1.2, 3) * random.uniform(100, 200)
        np.savetxt(root / f"box{number}.xyz", random.uniform(0, 1, (150, 3)) * sides + 1000)
        rows.append((f"box{number}.xyz", float(sides.prod()), float(sides[2])))
    return rows
