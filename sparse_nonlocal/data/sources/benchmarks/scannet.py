"""ScanNet v2 (Dai et al., 2017), with the ids of NYU40."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.utils.storage import write_text

VALIDATION_LIST = "scannetv2_val.txt"


class ScanNet(Benchmark):
    """Indoor scans, each a mesh whose labels are in a second PLY file beside it."""

    path_hint = "scans/SCAN/SCAN_vh_clean_2.ply"
    pattern = re.compile(r"(?<![^/])scene[^/]*_vh_clean_2\.ply$")
    belongings = r"scene.*(\.(txt|json|sens|zip)|_vh_clean\.ply|\.labels\.ply)|scannetv2[-_].*\.(txt|tsv)|Tasks"

    def is_unlabelled(self, path: Path) -> bool:
        return path.parts[-3] == "scans_test"

    def split_of(self, path: Path) -> str:
        return "val" if path.parent.name in self._validation_scans else "train"

    @cached_property
    def _validation_scans(self) -> set[str]:
        root = Path(str(self.settings.root))
        for path in (root / VALIDATION_LIST, root / "Tasks/Benchmark" / VALIDATION_LIST, root.parent / VALIDATION_LIST):
            if path.is_file():
                with naming_file(path):
                    return set(path.read_text("utf-8-sig").split())
        raise UserError(
            f"ScanNet's download has no splits. Copy {VALIDATION_LIST} from Tasks/Benchmark in its repository to "
            f"{root}, or name a copy: 'data.splits={{val:[@/path/{VALIDATION_LIST}]}}'."
        )

    def companions(self, path: Path) -> tuple[Path, ...]:
        return (path.with_suffix(".labels.ply"),)

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        cloud = self.read_for_training(path)
        codes = read_rows(companions[0], ["label"]).fields["label"]
        if len(codes) != len(cloud.points):
            cause = f"The file has {len(codes):,} vertices, but its scan has {len(cloud.points):,}."
            raise BadFileError(cause, companions[0])
        return cloud, codes

    def submission(self, path: Path) -> Path | None:
        return Path(path.name.replace("_vh_clean_2.ply", ".txt")) if self.owns(path) else None

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        write_text(destination, "".join(f"{code}\n" for code in codes.tolist()))
