"""The mean IoU at 100, 1,000 and all labels."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

from scripts.few_labels.sites import CLASSES, labelled_rows, settings
from scripts.training_runs import mean_iou, train_all

LABELS = {"100": 100, "1,000": 1000, "All": None}
STEPS = 200


class Run(NamedTuple):
    site: str
    is_pretrained: bool
    labels: int | None
    seed: int

    @property
    def folder(self) -> Path:
        start = "pretrained" if self.is_pretrained else "scratch"
        return Path("curve", self.site, f"{start}_{self.labels or 'all'}_seed{self.seed}")

    def settings(self, data: Path) -> list[str]:
        fraction = self.labels / labelled_rows(data / self.site, self.site) if self.labels else 1
        words = settings(data / self.site, self.site, self.is_pretrained, STEPS, self.seed)
        return [*words, f"data.label_fraction={fraction:.6f}"]


def curve(halves: Path, output: Path, seeds: range, jobs: int) -> None:
    """Train what is missing, and print the table."""
    train_all([Run(*run) for run in product(CLASSES, (False, True), LABELS.values(), seeds)], halves, output, jobs)
    print(f"| Site | Start | {' | '.join(LABELS)} |\n{'|---' * (2 + len(LABELS))}|")
    for site, is_pretrained in product(CLASSES, (False, True)):
        runs = ([Run(site, is_pretrained, labels, seed) for seed in seeds] for labels in LABELS.values())
        cells = (", ".join(f"{mean_iou(output / run.folder):.1f}" for run in of_seeds) for of_seeds in runs)
        print(f"| {site} | {'airborne' if is_pretrained else 'scratch'} | {' | '.join(cells)} |")
