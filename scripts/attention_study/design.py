"""Which runs the study has, and the settings of each."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

TASKS = {"airborne": "airborne", "points": "modelnet40_1024"}  # and the folders of their data
NETWORKS = [("airborne", 5), ("points", 1), ("points", 4)]  # a task, and the number of stages
ATTENTION_STAGES = {1: [1], 4: [3, 4], 5: [4, 5]}  # by the number of stages
WIDTHS = [48, 64, 96, 128]
LINEAR_BLOCKS = ["dot_product", "global_context", "serialized", "squeeze_excite"]
BLOCKS = ["none", "nonlocal", "dot_product"]
SEEDS = range(3)
# The validation sites have hardly a wide building, so the study does not train on these towns either.
TOWNS = ["es_sevilla", "fr_0292_6833_town_thin", "nl_delft_centre"]


class Arm(NamedTuple):
    task: str
    stages: int
    block: str


class Run(NamedTuple):
    arm: Arm
    seed: int

    @property
    def folder(self) -> Path:
        return Path(self.arm.task, f"{self.arm.stages}_{self.arm.block}_seed{self.seed}")

    def root(self, data: Path) -> Path:
        return data / TASKS[self.arm.task]

    def settings(self, data: Path) -> list[str]:
        task, stages, block = self.arm
        return [
            *(_airborne(self.root(data)) if task == "airborne" else _points(stages)),
            f"data.root={self.root(data)}",
            f"seed={self.seed}",
            f"model.attention_stages={ATTENTION_STAGES[stages]}",
            *(["attention.block.pairwise=dot_product"] if block == "dot_product" else []),
            f"attention={'nonlocal' if block == 'dot_product' else block}",
        ]


def held_out_sites(root: Path) -> list[Path]:
    return [*sorted((root / "val").iterdir()), *(root / "train" / name for name in TOWNS)]


def pilot_runs() -> list[Run]:
    """On Points with one stage, where a block has the most to add."""
    return [Run(Arm("points", 1, block), SEEDS[0]) for block in LINEAR_BLOCKS]


def study_runs() -> list[Run]:
    return [Run(Arm(*network, block), seed) for network, block, seed in product(NETWORKS, BLOCKS, SEEDS)]


def _airborne(root: Path) -> list[str]:
    sites = sorted(site.name for site in (root / "train").iterdir() if site.name not in TOWNS)
    splits = [f"data.splits.train={sites}", f"data.splits.test={TOWNS}"]
    return ["config=airborne_pretrained", *splits, "train.epochs=18", "train.validate_every=3"]


def _points(stages: int) -> list[str]:
    config = Path(__file__).with_name("points.yaml")
    return [f"config={config}", f"model.widths={WIDTHS[:stages]}", f"model.depths={[1] * stages}"]
