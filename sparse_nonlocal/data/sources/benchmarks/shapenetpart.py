"""ShapeNetPart (Yi et al., 2016), in its version with normals: a text file for each shape."""

import json
import re
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_cloud
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.errors import BadFileError

_PART_COUNTS = {
    **{"airplane": 4, "bag": 2, "cap": 2, "car": 4, "chair": 4, "earphone": 3, "guitar": 3, "knife": 2},
    **{"lamp": 4, "laptop": 2, "motorbike": 6, "mug": 2, "pistol": 3, "rocket": 3, "skateboard": 3, "table": 3},
}
_ENDS = accumulate(_PART_COUNTS.values())
PARTS = {name: range(end - count, end) for (name, count), end in zip(_PART_COUNTS.items(), _ENDS, strict=True)}


class ShapeNetPart(Benchmark):
    """Part segmentation of shapes in 16 categories, each of which has its own range of the 50 part codes."""

    path_hint, parts = "SYNSET/*.txt", PARTS
    pattern = re.compile(r"(?<![^/])\d{8}/[^/]+\.txt$")
    belongings = r"synsetoffset2category\.txt|train_test_split"

    def is_unlisted(self, path: Path, by_folders: bool) -> bool:
        return by_folders and not self.split_of(path)

    def split_of(self, path: Path) -> str:
        return _splits(path.parents[1]).get(f"{path.parent.name}/{path.stem}", "")

    def companions(self, path: Path) -> tuple[Path, ...]:
        return ()

    def read_all(self, path: Path) -> Cloud:
        cloud, names = read_cloud(path), [*NORMALS, "part"]
        if (count := len(cloud.fields)) != len(names):
            raise BadFileError(f"The file has {3 + count} columns, and needs x, y, z, {', '.join(names)}.", path)
        return Cloud(cloud.points, dict(zip(names, cloud.fields.values(), strict=True)))

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        cloud = self.read_for_training(path, "part")
        if not np.isin(cloud.fields["part"], self.possible_codes(path)).all():
            raise BadFileError(f"The file has parts other than its category's, {self.possible_codes(path)}.", path)
        return cloud, cloud.fields["part"]

    def possible_codes(self, path: Path) -> list[int]:
        return list(PARTS.get(_categories(path.parents[1]).get(path.parent.name, ""), ())) if self.owns(path) else []


@cache
def _categories(root: Path) -> dict[str, str]:
    with naming_file(path := root / "synsetoffset2category.txt"):
        words = path.read_text("utf-8-sig").lower().split()
        return dict(zip(words[1::2], words[::2], strict=True))


@cache
def _splits(root: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in ("train", "val", "test"):
        with naming_file(path := root / f"train_test_split/shuffled_{split}_file_list.json"):
            splits |= {name.partition("/")[2]: split for name in json.loads(path.read_bytes())}
    return splits
