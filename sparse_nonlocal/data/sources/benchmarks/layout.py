"""Where a data set keeps its scenes and their labels, and how it wants predictions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_labels, read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import choose_fields
from sparse_nonlocal.data.sources.label_files import LabelFiles
from sparse_nonlocal.data.sources.layouts import Item, list_scenes
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.errors import UserError


class Layout:
    """A user's own folders. A benchmark treats any file that is not its own in this way too."""

    parts: ClassVar[dict[str, range]] = {}  # the codes of each category, if each scene is one shape

    def __init__(self, settings: SceneSettings) -> None:
        self.settings, self._label_files = settings, LabelFiles()

    def __reduce__(self) -> tuple[type["Layout"], tuple[SceneSettings]]:
        return type(self), (self.settings,)  # without what it has looked up, which a worker does not need

    def scenes(self, folder: Path) -> Listing | None:
        """Those that lie as in a benchmark, if any do."""
        return None

    def listing(self, root: Path) -> Listing:
        return Listing(root)

    def items(self, listing: Listing, by_folders: bool) -> list[Item]:
        return list_scenes(listing, by_folders)

    def companions(self, path: Path) -> tuple[Path, ...]:
        """The other files that a labelled scene is read from."""
        labels = None if self.settings.label_field else self._label_files.of(path)
        return (labels,) if labels else ()

    def read(self, path: Path, fields: Sequence[str], optional: Sequence[str]) -> Cloud:
        return read_rows(path, fields, optional, **self.settings.read_options)

    def read_whole(self, path: Path) -> Cloud:
        """With all its fields, to write a labelled copy of."""
        return read_rows(path, None, **self.settings.read_options)

    def read_labelled(
        self, path: Path, companions: Sequence[Path], optional: Sequence[str]
    ) -> tuple[Cloud, np.ndarray | None]:
        if label_field := self.settings.label_field:
            cloud = self.read(path, [*self.settings.fields, label_field], optional)
            return cloud, cloud.fields[label_field]
        cloud = self.read(path, self.settings.fields, optional)
        return cloud, read_labels(companions[0], len(cloud.points)) if companions else None

    def possible_codes(self, path: Path) -> list[int]:
        """The only ones that this scene can have, if it is known."""
        return []

    def submission(self, path: Path) -> Path | None:
        """Where, below the output, the benchmark wants this scene's codes."""
        return None

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        raise NotImplementedError


class Benchmark(Layout):
    place: ClassVar[str]  # of each scene, as the user is told it
    pattern: ClassVar[re.Pattern[str]]  # the end of a scene's path, as far as it tells one scene from another
    belongings: ClassVar[str]  # matches the names of the download's other files and folders

    def owns(self, path: Path) -> bool:
        return bool(self.pattern.search(path.as_posix()))

    def scenes(self, folder: Path) -> Listing | None:
        listing = Listing(folder, belongings=self.belongings)
        listing.pass_over(lambda path: not self.owns(path), f"not among the scenes of data={self.settings.layout}")
        return listing if listing.files else None

    def listing(self, root: Path) -> Listing:
        if not (listing := self.scenes(root)):
            raise UserError(
                f"{root} holds no {self.place}, as data={self.settings.layout} has it. "
                "For scenes that lie otherwise, set data.layout=folders."
            )
        self._require_one_copy(listing)
        return listing

    def _require_one_copy(self, listing: Listing) -> None:
        """Two versions side by side would put the same scene on both sides of a drawn split."""
        seen: dict[str, Path] = {}
        for path in listing.files:
            if (first := seen.setdefault(self.pattern.findall(path.as_posix())[0], path)) is not path:
                raise UserError(f"{first} and {path} are the same scene. Make the folder of one version data.root.")

    def items(self, listing: Listing, by_folders: bool) -> list[Item]:
        listing.pass_over(lambda path: self.is_unlisted(path, by_folders), "in none of the download's lists")
        listing.pass_over(self.is_unlabelled, "whose labels are not published")
        depth = len(listing.root.parts)
        return [
            Item("/".join(path.parts[depth:]), self.split_of(path) if by_folders else "train") for path in listing.files
        ]

    def is_unlisted(self, path: Path, by_folders: bool) -> bool:
        """Whether a list that is needed, for its labels or for its split, lacks this scene."""
        return False

    def is_unlabelled(self, path: Path) -> bool:
        """Only where no labels are published. Any other scene without them is a bad file."""
        return False

    def split_of(self, path: Path) -> str:
        return "train"

    def read(self, path: Path, fields: Sequence[str], optional: Sequence[str]) -> Cloud:
        if not self.owns(path) or (cloud := self.read_all(path)) is None:
            return super().read(path, fields, optional)
        with naming_file(path):
            chosen = choose_fields(cloud, fields, optional, self.settings.label_field)
        return Cloud(cloud.points, {asked: cloud.fields[own] for asked, own in chosen.items()})

    def read_whole(self, path: Path) -> Cloud:
        return (self.read_all(path) if self.owns(path) else None) or super().read_whole(path)

    def read_all(self, path: Path) -> Cloud | None:
        """With all its fields, if the file's format alone does not give them their names."""
        return None


def renamed(cloud: Cloud, names: Sequence[str], path: Path) -> Cloud:
    """Name the columns that follow x, y and z in a text without a header."""
    if len(cloud.fields) != len(names):
        with naming_file(path):
            raise UserError(f"has {3 + len(cloud.fields)} columns, and needs x, y, z, {', '.join(names)}")
    return Cloud(cloud.points, dict(zip(names, cloud.fields.values(), strict=True)))
