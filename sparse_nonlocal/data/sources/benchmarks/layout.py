"""The base classes that say where a data set keeps its scenes and labels, and in which form it wants predictions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.cleaning import WITHHELD
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_labels, read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import choose_fields
from sparse_nonlocal.data.sources.label_files import LabelFiles
from sparse_nonlocal.data.sources.layouts import Item, list_scenes
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.errors import UserError


class Layout:
    """The layout of a user's own folders, which a benchmark also applies to any file that is not part of it."""

    parts: ClassVar[dict[str, range]] = {}  # For part segmentation, the class codes of each category of shape.

    def __init__(self, settings: SceneSettings) -> None:
        self.settings, self._label_files = settings, LabelFiles()

    def __reduce__(self) -> tuple[type["Layout"], tuple[SceneSettings]]:
        return type(self), (self.settings,)  # A worker process does not need the cached folder listings.

    def scenes(self, folder: Path) -> Listing | None:
        """List the files in `folder` that follow the benchmark's layout, or return `None` if none do."""
        return None

    def listing(self, root: Path) -> Listing:
        """List the files of the data set in `root`."""
        return Listing(root)

    def items(self, listing: Listing, by_folders: bool) -> list[Item]:
        """Return the scenes of a listing. If `by_folders`, the layout gives their splits; otherwise all train."""
        return list_scenes(listing, by_folders)

    def companions(self, path: Path) -> tuple[Path, ...]:
        """Return the other files that a labelled scene is read from, such as its label file."""
        labels = None if self.settings.label_field else self._label_files.of(path)
        return (labels,) if labels else ()

    def read(self, path: Path, fields: Sequence[str], optional: Sequence[str]) -> Cloud:
        """Read a scene with `fields`, and with those of `optional` that it has."""
        return read_rows(path, fields, optional, **self.settings.read_options)

    def read_whole(self, path: Path) -> Cloud:
        """Read a scene with all its fields, in order to write a labelled copy."""
        return read_rows(path, None, **self.settings.read_options)

    def read_for_training(self, path: Path, *label_fields: str) -> Cloud:
        """Read a scene with the model's fields, its annotations, the `label_fields` and any flag of withheld rows."""
        required = [*self.settings.required_fields, *self.settings.annotation_fields, *label_fields]
        return self.read(path, required, [*self.settings.optional_fields, WITHHELD])

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray | None]:
        """Read a scene with the model's fields, and its class codes `[rows]` if it has any."""
        if label_field := self.settings.label_field:
            cloud = self.read_for_training(path, label_field)
            return cloud, cloud.fields[label_field]
        cloud = self.read_for_training(path)
        return cloud, read_labels(companions[0], len(cloud.points)) if companions else None

    def possible_codes(self, path: Path) -> list[int]:
        """Return the only class codes that this scene can have, or an empty list if it can have any."""
        return []

    def submission(self, path: Path) -> Path | None:
        """Return the path below the output at which the benchmark wants this scene's predictions, if any."""
        return None

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        """Write the predicted class codes `[rows]` in the benchmark's format."""
        raise NotImplementedError


class Benchmark(Layout):
    """The layout of a public benchmark. A subclass sets the three class variables and overrides what differs."""

    path_hint: ClassVar[str]  # Where a scene lies, for error messages.
    pattern: ClassVar[re.Pattern[str]]  # Matches the end of a scene's path, as much as identifies the scene.
    belongings: ClassVar[str]  # Matches the names of the download's other files and folders.

    def owns(self, path: Path) -> bool:
        """Return whether a file is one of the benchmark's scenes, judging by its path."""
        return bool(self.pattern.search(path.as_posix()))

    def scenes(self, folder: Path) -> Listing | None:
        listing = Listing(folder, belongings=self.belongings)
        listing.pass_over(lambda path: not self.owns(path), f"not among the scenes of data={self.settings.layout}")
        return listing if listing.files else None

    def listing(self, root: Path) -> Listing:
        if not (listing := self.scenes(root)):
            raise UserError(
                f"{root} holds no {self.path_hint}, which data={self.settings.layout} expects. For scenes in any other "
                "layout, set data.layout=folders."
            )
        self._require_one_copy(listing)
        return listing

    def _require_one_copy(self, listing: Listing) -> None:
        """Refuse two versions side by side, which would put one scene on both sides of a split."""
        seen: dict[str, Path] = {}
        for path in listing.files:
            if (first := seen.setdefault(self.pattern.findall(path.as_posix())[0], path)) is not path:
                raise UserError(f"{first} and {path} are the same scene. Set data.root to the folder of one version.")

    def items(self, listing: Listing, by_folders: bool) -> list[Item]:
        listing.pass_over(lambda path: self.is_unlisted(path, by_folders), "in none of the download's lists")
        listing.pass_over(self.is_unlabelled, "whose labels are not published")
        depth = len(listing.root.parts)
        return [
            Item("/".join(path.parts[depth:]), self.split_of(path) if by_folders else "train") for path in listing.files
        ]

    def is_unlisted(self, path: Path, by_folders: bool) -> bool:
        """Return whether a list that is needed for this scene's labels or split lacks the scene."""
        return False

    def is_unlabelled(self, path: Path) -> bool:
        """Return whether the scene's labels are unpublished. Any other scene without labels is bad."""
        return False

    def split_of(self, path: Path) -> str:
        """Return the benchmark's official split of a scene."""
        return "train"

    def read(self, path: Path, fields: Sequence[str], optional: Sequence[str]) -> Cloud:
        if not self.owns(path) or (cloud := self.read_all(path)) is None:
            return super().read(path, fields, optional)
        with naming_file(path):
            chosen = choose_fields(cloud, fields, optional, self.settings.truth_fields)
        return Cloud(cloud.points, {asked: cloud.fields[name] for asked, name in chosen.items()})

    def read_whole(self, path: Path) -> Cloud:
        return (self.read_all(path) if self.owns(path) else None) or super().read_whole(path)

    def read_all(self, path: Path) -> Cloud | None:
        """Read a scene with all its fields, or return `None` if the reader of its format names them already."""
        return None
