"""S3DIS (Armeni et al., 2016). A room is one text file, and each of its objects another."""

import io
import re
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import COLOURS
from sparse_nonlocal.data.sources.benchmarks.layout import Benchmark
from sparse_nonlocal.errors import BadFileError, UserError

CLASSES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter".split()  # noqa: SIM905
SAME_PLACE = 0.002  # In metres. Coordinates are written to the millimetre.
# In a few places of the download a space or a digit has lost its bit 0x20, which turns it into a control character.
_VALID_BYTES = b" .0123456789"
_REPAIRS = bytes.maketrans(bytes(byte ^ 0x20 for byte in _VALID_BYTES), _VALID_BYTES)


class S3dis(Benchmark):
    """Indoor rooms in six areas. A room's labels follow from the object files in its folder `Annotations`."""

    path_hint = "Area_N/ROOM/ROOM.txt"
    pattern = re.compile(r"(?<![^/])Area_[1-6]/[^/]+/[^/]+\.txt$")
    belongings = r"Annotations|Area_\d_alignmentAngle\.txt|ReadMe\.txt|Icon\r?"

    def owns(self, path: Path) -> bool:
        # The download has copy_Room_1.txt in copyRoom_1.
        return super().owns(path) and path.stem.replace("_", "") == path.parent.name.replace("_", "")

    def companions(self, path: Path) -> tuple[Path, ...]:
        return tuple(sorted(path.with_name("Annotations").glob("[!.]*.txt")))

    def read_all(self, path: Path) -> Cloud:
        rows = _read_rows(path)
        return Cloud(rows[:, :3].copy(), dict(zip(COLOURS, rows[:, 3:].T, strict=True)))

    def read_labelled(self, path: Path, companions: tuple[Path, ...]) -> tuple[Cloud, np.ndarray]:
        """Give each row the class of the object that has a point there. Unknown kinds of object are clutter."""
        if not companions:
            raise BadFileError("The file has no Annotations folder beside it.", path)
        cloud, objects = self.read_for_training(path), [_read_rows(o)[:, :3] for o in companions]
        kinds = [part.stem.rpartition("_")[0] for part in companions]
        codes = [CLASSES.index(kind if kind in CLASSES else "clutter") for kind in kinds]
        _, nearest = KDTree(np.vstack(objects)).query(cloud.points, distance_upper_bound=SAME_PLACE)
        found = np.append(np.repeat(codes, list(map(len, objects))), -1)[nearest]
        if np.mean(found < 0) > 0.01:
            raise BadFileError(f"{np.mean(found < 0):.0%} of its points are in none of its Annotations.", path)
        return cloud, found


def _read_rows(path: Path) -> np.ndarray:
    with naming_file(path):
        rows = np.loadtxt(io.BytesIO(path.read_bytes().translate(_REPAIRS)), ndmin=2)
        if rows.shape[1] != 6:
            raise UserError(f"The file has {rows.shape[1]} columns, and needs x, y, z, red, green and blue.")
        return rows
