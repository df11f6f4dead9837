"""Lists the files below a folder, and records which are skipped and why."""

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
PREDICTIONS_MARK = ".snl-predict"  # The folder in which snl-predict keeps its manifest, inside its output.
INPUT_TABLE = "snl-predict.csv"  # The table in which snl-predict lists what it found in each input.
LABEL_NEXT_TABLE = "snl-label-next.csv"  # The table in which it lists the places to label next.
INSTANCE_TABLE = "instances.csv"  # The table in which it lists the instances that it found.
_RESULTS_MARKS = ({"last.pt"}, {"metrics.json", "confusion.csv"}, {"report.md", "report.csv"}, {PREDICTIONS_MARK})
_NOTES = re.compile(r"(read_?me|licen[cs]e|copying|notes?|changelog)\b.*\.txt", re.IGNORECASE)
_SYSTEM_FILES = rf"\..*|__MACOSX|{re.escape(INPUT_TABLE)}|{re.escape(LABEL_NEXT_TABLE)}"
_NAMES_SHOWN = 3


class Listing:
    """The files below a folder, from which callers remove those that are not clouds.

    Hidden files and those that operating systems leave behind are ignored without being reported.

    Args:
        root: The folder, which is searched recursively.
        suffixes: The suffixes of clouds.
        belongings: A regular expression for the names of the other files and folders in a benchmark's download, which
            are ignored too.

    Attributes:
        files: The remaining files, sorted by path.
    """

    def __init__(self, root: Path, suffixes: Collection[str] = SUFFIXES, belongings: str | None = None) -> None:
        self.root, self.files, self.suffixes = root, list[Path](), set(suffixes)
        self._skipped: dict[str, list[Path]] = defaultdict(list)
        self._walk(root, belongings)
        self.files.sort(key=lambda path: path.parts)
        self.pass_over(lambda path: bool(_NOTES.fullmatch(path.name)), "named like a README, a licence or notes")
        scenes = {path.parent for path in self.files if path.suffix.lower() == ".gltf"}
        if scenes:
            self.pass_over(
                lambda path: path.suffix.lower() == ".bin" and path.parent in scenes, "taken for glTF buffers"
            )

    def _walk(self, root: Path, belongings: str | None) -> None:
        is_ignored = re.compile(f"{_SYSTEM_FILES}|{belongings}" if belongings else _SYSTEM_FILES, re.DOTALL).fullmatch
        for folder, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
            here = Path(folder)
            if here.is_symlink() and here.resolve() in (parent.resolve() for parent in here.parents):
                subfolders.clear()  # This link leads back to a parent, so following it would never end.
                continue
            # Results inside a benchmark do not hide its data, since SemanticKITTI's tools want predictions there.
            is_data = belongings or here == root or here.name.lower() in SPLIT_NAMES
            if not is_data and any(marks <= {*names, *subfolders} for marks in _RESULTS_MARKS):
                self._skipped["among the results of an snl command"] += [
                    path for path in here.rglob("[!.]*") if path.is_file() and path.parent.name != PREDICTIONS_MARK
                ]
                subfolders.clear()
                continue
            names = [name for name in names if name != INSTANCE_TABLE or PREDICTIONS_MARK not in subfolders]
            subfolders[:] = [name for name in subfolders if not is_ignored(name)]
            self.files += [here / name for name in names if not is_ignored(name)]

    def pass_over(self, rule: Callable[[Path], bool], reason: str) -> None:
        """Skip the files for which `rule` is true. `reason` completes the phrase "3 files ..." in the log."""
        kept: list[Path] = []
        for path in self.files:
            (self._skipped[reason] if rule(path) else kept).append(path)
        self.files = kept

    def keep_only(self, suffixes: Collection[str]) -> None:
        """Skip everything but clouds and label files. `suffixes` is `data.suffixes`; empty allows all formats."""
        self.suffixes |= custom_suffixes(suffixes)
        known = {*self.suffixes, *LABEL_SUFFIXES}
        self.pass_over(lambda path: path.suffix.lower() not in known, "in no known format")
        if suffixes:
            unwanted = {*SUFFIXES, *HDF5_SUFFIXES} - dotted(suffixes)
            self.pass_over(lambda path: path.suffix.lower() in unwanted, "not among data.suffixes")

    def used_otherwise(self, paths: Iterable[Path]) -> None:
        """Remove files that are not clouds but are still used, such as label files, without a report."""
        used = set(paths)
        self.files = [path for path in self.files if path not in used]
        for skipped in self._skipped.values():
            skipped[:] = [path for path in skipped if path not in used]

    def log_skipped(self) -> None:
        """Log one warning about the skipped files, if there are any."""
        if text := self.skipped():
            log.warning(text)

    def skipped(self) -> str:
        """Return a text that counts the skipped files and names a few for each reason, or an empty one."""
        lines = []
        for reason, paths in self._skipped.items():
            names = [path.relative_to(self.root).as_posix() for path in sorted(paths)[:_NAMES_SHOWN]]
            more = ", ..." if len(paths) > _NAMES_SHOWN else ""
            lines += [f"\n  {len(paths):,} {reason}: {', '.join(names)}{more}"] if paths else []
        count = sum(map(len, self._skipped.values()))
        return f"Passed over files in {self.root}: {count:,}.{''.join(lines)}" if count else ""


def _refuse(error: OSError) -> None:
    raise UserError(f"Cannot list {error.filename}: {error.strerror}.")
