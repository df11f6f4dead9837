"""The files below a folder: those that are taken, and those that are passed over, with the reason."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from sparse_nonlocal.data.formats import HDF5_SUFFIXES, LABEL_SUFFIXES, SUFFIXES, custom_suffixes, dotted
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
PREDICTIONS_MARK = ".snl-predict"  # a folder that snl-predict keeps in its output
INPUT_TABLE = "snl-predict.csv"  # and its list of what it found in each input
_RESULTS_MARKS = ({"last.pt"}, {"metrics.json", "confusion.csv"}, {"report.md", "report.csv"}, {PREDICTIONS_MARK})
_NOTES = re.compile(r"(read_?me|licen[cs]e|copying|notes?|changelog)\b.*\.txt", re.IGNORECASE)
_LITTER = rf"\..*|__MACOSX|{re.escape(INPUT_TABLE)}"
_NAMES_SHOWN = 3


class Listing:
    """`files` are in a fixed order. Hidden files and operating systems' litter do not count at all."""

    def __init__(self, root: Path, suffixes: Collection[str] = SUFFIXES, belongings: str | None = None) -> None:
        """`belongings` matches the names of what a benchmark's download holds beside its scenes. Nor do those count."""
        self.root, self.files, self.suffixes = root, list[Path](), set(suffixes)
        self._passed_over: dict[str, list[Path]] = defaultdict(list)
        self._walk(root, belongings)
        self.files.sort(key=lambda path: path.parts)
        self.pass_over(lambda path: bool(_NOTES.fullmatch(path.name)), "named like a README, a licence or notes")
        scenes = {path.parent for path in self.files if path.suffix.lower() == ".gltf"}
        if scenes:
            self.pass_over(
                lambda path: path.suffix.lower() == ".bin" and path.parent in scenes, "taken for glTF buffers"
            )

    def _walk(self, root: Path, belongings: str | None) -> None:
        is_unmentioned = re.compile(f"{_LITTER}|{belongings}" if belongings else _LITTER, re.DOTALL).fullmatch
        for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
            here = Path(folder)
            if here.is_symlink() and here.resolve() in (parent.resolve() for parent in here.parents):
                subfolders.clear()  # a link back up
                continue
            # SemanticKITTI's kit wants the predictions among the data.
            is_data = belongings or here == root or here.name.lower() in SPLIT_NAMES
            if not is_data and any(marks <= {*names, *subfolders} for marks in _RESULTS_MARKS):
                self._passed_over["among the results of an snl command"] += [
                    path for path in here.rglob("[!.]*") if path.is_file() and path.parent.name != PREDICTIONS_MARK
                ]
                subfolders.clear()
                continue
            subfolders[:] = [name for name in subfolders if not is_unmentioned(name)]
            self.files += [here / name for name in names if not is_unmentioned(name)]

    def pass_over(self, rule: Callable[[Path], bool], reason: str) -> None:
        kept: list[Path] = []
        for path in self.files:
            (self._passed_over[reason] if rule(path) else kept).append(path)
        self.files = kept

    def keep_only(self, suffixes: Collection[str]) -> None:
        """Leave clouds and label files. `suffixes` is the setting, in which none stands for all known ones."""
        self.suffixes |= custom_suffixes(suffixes)
        known = {*self.suffixes, *LABEL_SUFFIXES}
        self.pass_over(lambda path: path.suffix.lower() not in known, "in no known format")
        if suffixes:
            unwanted = {*SUFFIXES, *HDF5_SUFFIXES} - dotted(suffixes)
            self.pass_over(lambda path: path.suffix.lower() in unwanted, "not among data.suffixes")

    def used_otherwise(self, paths: Iterable[Path]) -> None:
        """These are no clouds, yet not passed over: label files, for one."""
        used = set(paths)
        self.files = [path for path in self.files if path not in used]
        for passed in self._passed_over.values():
            passed[:] = [path for path in passed if path not in used]

    def log_skipped(self) -> None:
        lines = []
        for reason, paths in self._passed_over.items():
            names = [path.relative_to(self.root).as_posix() for path in sorted(paths)[:_NAMES_SHOWN]]
            more = ", ..." if len(paths) > _NAMES_SHOWN else ""
            lines += [f"\n  {len(paths):,} {reason}: {', '.join(names)}{more}"] if paths else []
        if lines:
            log.warning(
                f"Passed over files in {self.root}: {sum(map(len, self._passed_over.values())):,}.{''.join(lines)}"
            )


def _refuse(error: OSError) -> None:
    raise UserError(f"Cannot list {error.filename}: {error.strerror}.")
