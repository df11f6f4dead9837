"""Scores a run's last weights on held-out data, so that this data chooses no epoch."""

import json
import tempfile
import warnings
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from scripts.attention_study.buildings import in_wide_buildings
from scripts.attention_study.design import Run, held_out_sites
from scripts.survey.references import BUILDING, GROUND, Tile, read_site, site_scores
from sparse_nonlocal.predict import Predictor

Scores = dict[str, float]


def scores_of(run: Run, data: Path, output: Path) -> Scores:
    """The scores by name. They are computed once, and kept in the run's folder."""
    folder = output / run.folder
    if not (path := folder / "scores.json").exists():
        is_airborne = run.arm.task == "airborne"
        scores = airborne_scores(folder / "last.pt", run.root(data)) if is_airborne else {}
        path.write_text(json.dumps(scores | validation_scores(folder, "accuracy" if is_airborne else "miou")))
    return json.loads(path.read_text())


def validation_scores(folder: Path, metric: str) -> Scores:
    """The last validation's `metric` in percent, and its gain since the one before."""
    *_, before, last = (100 * event.value for event in EventAccumulator(str(folder)).Reload().Scalars(f"val/{metric}"))
    return {metric: last, "last_gain": last - before}


def airborne_scores(checkpoint: Path, root: Path) -> Scores:
    """The means over the sites, and the shares of all the points of wide buildings that get each of two codes."""
    predictor = Predictor(checkpoint, data={"check_ground": False})  # The check would hide a network's mistakes.
    rows, on_wide_buildings = [], []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is unlike the training data")
        for site in held_out_sites(root):
            tiles, wide = _site(site)
            predictions = []
            for tile in tiles:
                tile.write_unlabelled(source := Path(folder, "unlabelled.las"))
                predictions.append(predictor.segment(source))
            rows.append(site_scores(tiles, predictions))
            on_wide_buildings.append(np.concatenate(predictions)[wide])
    codes = np.concatenate(on_wide_buildings)
    means = {key: fmean(row[key] for row in rows if not np.isnan(row[key])) for key in rows[0]}
    found, as_ground = (100 * float(np.mean(codes == code)) for code in (BUILDING, GROUND))
    return means | {"wide_found": found, "wide_as_ground": as_ground}


@cache
def _site(folder: Path) -> tuple[list[Tile], np.ndarray]:
    tiles = read_site(folder)
    return tiles, np.concatenate([in_wide_buildings(tile.points, tile.codes) for tile in tiles])
