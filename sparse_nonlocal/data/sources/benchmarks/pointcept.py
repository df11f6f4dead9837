"""The folders that Pointcept's scripts prepare: one for each scene, with an array for each of its fields."""

import re
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import COLOURS, NORMALS
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.data.sources.layouts import Item, require_all_in_splits
from sparse_nonlocal.data.sources.listing import SPLIT_NAMES, Listing
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.storage import writing

FIELDS = {"color": COLOURS, "normal": NORMALS, "strength": ("intensity",)}


class Pointcept(Benchmark):
    """Any data set that Pointcept has preprocessed. A scene is known by the path of its `coord.npy`."""

    path_hint = "SCENE/coord.npy"
    pattern = re.compile(r"^(?:.*/)?coord\.npy$")  # The whole path counts, as two splits may share a scene name.
    belongings = r"(color|normal|strength|pose|superpoint|(segment|instance)\w*)\.npy"

    def items(self, listing: Listing, by_folders: bool) -> list[Item]:
        if by_folders:  # Otherwise ScanNet++'s val_grid1mm_chunk6x6_stride3x3 would be trained on.
            require_all_in_splits([path for path in listing.files if not self._split_folder(path)], len(listing.files))
        return super().items(listing, by_folders)

    def is_unlabelled(self, path: Path) -> bool:
        return self.split_of(path) == "test" and not any(path.parent.glob("segment*.npy"))

    def split_of(self, path: Path) -> str:
        return self._split_folder(path) or "train"

    def _split_folder(self, path: Path) -> str | None:
        """Find a scene's split folder, which may be the root or, as for Waymo, two levels up."""
        folders = path.parts[len(Path(str(self.settings.root)).parts) : -2] or path.parts[-3:-2]
        return next((SPLIT_NAMES[name.lower()] for name in folders if name.lower() in SPLIT_NAMES), None)

    def companions(self, path: Path) -> tuple[Path, ...]:
        """Return the scene's other arrays. The labels come first, unless `data.label_field` names them."""
        segments = sorted(path.parent.glob("segment*.npy"))
        if len(segments) > 1 and not self.settings.label_field:
            names = " or ".join(segment.stem for segment in segments)
            raise UserError(f"{path.parent} has several sets of labels. Set data.label_field to {names}.")
        return (*segments, *(part for name in FIELDS if segments and (part := path.with_name(f"{name}.npy")).exists()))

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        label_field = self.settings.label_field or (companions[0].stem if companions else "segment")
        cloud = self.read_for_training(path, label_field)
        return cloud, cloud.fields[label_field]

    def read_all(self, path: Path) -> Cloud:
        cloud = Cloud(read_rows(path, ()).points)
        for part in path.parent.glob("*.npy"):
            if names := FIELDS.get(part.stem, (part.stem,) if part.stem.startswith("segment") else ()):
                with naming_file(part):
                    array = np.load(part)
                    if part.stem.startswith("segment") and array.ndim == 2:
                        array = array[:, 0]  # ScanNet++ has up to three labels for a point. The first is the main one.
                    if len(array) != len(cloud.points) or array.size != len(array) * len(names):
                        raise UserError(
                            f"The file has the shape {list(array.shape)}, but its scene has {len(cloud.points):,} rows."
                        )
                    cloud.fields |= dict(zip(names, array.reshape(-1, len(names)).T, strict=True))
        return cloud

    def submission(self, path: Path) -> Path | None:
        return Path(f"{path.parent.parent.name}", f"{path.parent.name}_pred.npy") if self.owns(path) else None

    def write_submission(self, destination: Path, codes: np.ndarray) -> None:
        with writing(destination) as file:
            np.save(file, codes)
