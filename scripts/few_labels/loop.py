"""A simulated user, who labels either the places that snl-predict lists or random ones, and trains again."""

import csv
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from scipy.spatial import KDTree

from scripts.few_labels.sites import CLASSES, settings
from scripts.training_runs import mean_iou, run_command, train_all
from sparse_nonlocal.data.sources.listing import LABEL_NEXT_TABLE

FIRST_PLACES_PER_CLASS, PLACES_PER_ROUND, POINTS_PER_PLACE = 5, 20, 5
ROUNDS, STEPS, WAYS = 2, 100, ("random", "listed")
Places = list[tuple[str, int]]  # the name of a file, and a row


class Round(NamedTuple):
    site: str
    seed: int
    way: str
    number: int

    @property
    def folder(self) -> Path:
        """Both ways share the first round."""
        return Path("loop", self.site, f"seed{self.seed}", f"{self.way}_{self.number}" if self.number else "first")

    def settings(self, data: Path) -> list[str]:
        return settings(data / f"{self.folder}_data", self.site, True, STEPS, self.seed)


def random_places(truth: Path, codes: list[int], count: int, random: np.random.Generator) -> Places:
    """Draw among the points that have one of `codes`."""
    rows = {p.name: np.flatnonzero(np.isin(laspy.read(p).classification, codes)) for p in sorted(truth.iterdir())}
    places = [(name, int(row)) for name in rows for row in rows[name]]
    return [places[index] for index in random.choice(len(places), count, replace=False)]


def listed_places(run: Path, unlabelled: Path) -> Places:
    words = [f"checkpoint={run / 'best.pt'}", f"input={unlabelled}", f"label_next={PLACES_PER_ROUND}", "resume=auto"]
    run_command("predict", [*words, f"output={run / 'labelled'}"], run / "predict.txt")
    with (run / "labelled" / LABEL_NEXT_TABLE).open(encoding="utf-8-sig") as table:
        return [(row["file"], int(row["row"])) for row in csv.DictReader(table)]


def write_labels(halves: Path, places: Places, root: Path) -> None:
    """Copy the training half with true codes only at the points nearest to each place, and link the other half."""
    if root.exists():
        return
    (root / "train").mkdir(parents=True)
    (root / "val").symlink_to(halves / "val")
    for path in (halves / "train").iterdir():
        las, rows = laspy.read(path), [row for name, row in places if name == path.name]
        is_shown = np.zeros(len(las.points), bool)
        is_shown[KDTree(las.xyz).query(las.xyz[rows], POINTS_PER_PLACE)[1]] = True
        las.classification = np.where(is_shown, las.classification, 0)
        las.write(root / "train" / path.name)


def simulate(halves: Path, output: Path, site: str, seed: int) -> None:
    """Both ways start from the same few places of each class."""
    random, truth, groups = np.random.default_rng(seed), halves / site / "train", CLASSES[site].values()
    first = [place for codes in groups for place in random_places(truth, codes, FIRST_PLACES_PER_CLASS, random)]
    for way in WAYS:
        places = first
        for run in (Round(site, seed, way, number) for number in range(ROUNDS + 1)):
            write_labels(halves / site, places, data := output / f"{run.folder}_data")
            train_all([run], output, output, jobs=1)
            if run.number < ROUNDS and way == "listed":
                places = places + listed_places(output / run.folder, data / "train")
            elif run.number < ROUNDS:
                places = places + random_places(truth, [c for codes in groups for c in codes], PLACES_PER_ROUND, random)


def loop(halves: Path, output: Path, seeds: range, jobs: int) -> None:
    """Run what is missing, and print the table."""
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda trial: simulate(halves, output, *trial), product(CLASSES, seeds)))
    print(f"| Site | Seed | Places | {' | '.join(f'Round {n}' for n in range(ROUNDS + 1))} |\n{'|---' * (4 + ROUNDS)}|")
    for trial in product(CLASSES, seeds, WAYS):
        scores = (f"{mean_iou(output / Round(*trial, number).folder):.1f}" for number in range(ROUNDS + 1))
        print(f"| {' | '.join([*map(str, trial), *scores])} |")
