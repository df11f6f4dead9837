"""Two sites that the pretrained model has not learned from, each cut into a half to label and a half to score."""

from pathlib import Path

import laspy
import numpy as np

from sparse_nonlocal.config.presets import inline_yaml

CLASSES = {
    "nl_delft_south": {"other": [1], "ground": [2], "building": [6]},
    "it_dolomites": {"ground": [2], "low": [3], "medium": [4], "high": [5]},
}


def write_halves(data: Path, site: str, root: Path) -> None:
    """Alternate strips go to train/ and to val/, so that both have all classes."""
    for path in sorted((data / "airborne/val" / site).iterdir()):
        las = laspy.read(path)
        strips = np.searchsorted(np.quantile(las.x, [0.25, 0.5, 0.75]), las.x)
        for strip in range(4):
            destination = root / ("train", "val")[strip % 2] / f"{path.stem}_{strip}.las"
            if not destination.exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                las[strips == strip].write(destination)


def labelled_rows(root: Path, site: str) -> int:
    """The number of training points that have a class."""
    codes = [code for codes in CLASSES[site].values() for code in codes]
    return sum(int(np.isin(laspy.read(path).classification, codes).sum()) for path in (root / "train").iterdir())


def settings(root: Path, site: str, is_pretrained: bool, steps: int, seed: int) -> list[str]:
    """Only the last weights are scored, as a user with few labels has none to spare for validation."""
    start = "init_from=airborne" if is_pretrained else "data=scenes"
    labels = [f"data.classes={inline_yaml(CLASSES[site])}", "data.other_codes=ignore", "data.test_fraction=0"]
    length = [f"train.steps={steps}", f"train.validate_every={10**6}"]
    return [start, f"data.root={root}", *labels, *length, f"seed={seed}", f"data.seed={seed}"]
