"""Score a checkpoint's ground beside that of PDAL's filters.elm and filters.smrf, at their defaults, site by site.

Both get each file without its labels. PDAL gets it in metres, which its defaults assume.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import laspy
import numpy as np

from scripts.survey.references import EXACT, Tile, read_site, site_scores
from sparse_nonlocal.predict import Predictor

COLUMNS = {
    "type_1": ("Type I, %", 1),
    "type_2": ("Type II, %", 1),
    "error": ("Ground error, %", 2),
    "rmse": ("Terrain RMSE, m", 2),
}


def smrf_codes(tile: Tile, folder: Path) -> np.ndarray:
    """The codes from the pipeline that PDAL's documentation of filters.smrf suggests."""
    programs = os.pathsep.join([str(Path(sys.prefix, "pdal", "bin")), os.environ.get("PATH", "")])
    if not (pdal := shutil.which("pdal", path=programs)):
        sys.exit("PDAL is not installed: run scripts/install-pdal.")
    tile.write_unlabelled(source := folder / "metres.las", in_metres=True)
    filters = [{"type": "filters.elm"}, {"type": "filters.smrf", "ignore": "Classification[7:7]"}]
    pipeline = [str(source), *filters, str(result := folder / "smrf.las")]
    subprocess.run([pdal, "pipeline", "--stdin"], input=json.dumps(pipeline), text=True, check=True)
    labelled = laspy.read(result)
    if not np.allclose(labelled.xyz, tile.points, atol=0.02, rtol=0):
        sys.exit(f"PDAL has changed the order of the points of {tile.name}.")
    return np.asarray(labelled.classification)


def model_codes(tile: Tile, folder: Path, predictor: Predictor) -> np.ndarray:
    """The codes from the file as its producer stored it."""
    tile.write_unlabelled(source := folder / "unlabelled.las")
    return predictor.segment(source)


def cells(ours: dict[str, float], smrf: dict[str, float]) -> list[str]:
    """Our figure and SMRF's for each column, and our IoU of buildings."""
    pairs = [f"{ours[key]:.{digits}f} / {smrf[key]:.{digits}f}" for key, (_, digits) in COLUMNS.items()]
    return [*pairs, "" if np.isnan(iou := ours["building_iou"]) else f"{iou:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path, nargs="+", help="folders of labelled LAS or LAZ files")
    parser.add_argument("--checkpoint", default="airborne")
    arguments = parser.parse_args()
    predictor, rows = Predictor(arguments.checkpoint), []
    warnings.filterwarnings("ignore", ".* is unlike the training data")
    headings = ["Site", *(heading for heading, _ in COLUMNS.values()), "Building IoU, %"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with tempfile.TemporaryDirectory() as folder:
        for site in arguments.sites:
            tiles, by_sample = read_site(site), site.name.startswith(EXACT)
            for group in [[tile] for tile in tiles] if by_sample else [tiles]:
                ours = site_scores(group, [model_codes(tile, Path(folder), predictor) for tile in group])
                rows.append((ours, site_scores(group, [smrf_codes(tile, Path(folder)) for tile in group])))
                print(f"| `{group[0].name if by_sample else site.name}` | {' | '.join(cells(*rows[-1]))} |", flush=True)
    means = ({key: np.mean([row[key] for row in side]) for key in side[0]} for side in zip(*rows, strict=True))
    print(f"| Mean | {' | '.join(cells(*means))} |")


if __name__ == "__main__":
    main()
