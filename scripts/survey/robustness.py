"""Score checkpoints on a labelled tile, and on copies of it that are altered as other surveys differ."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.confusion import add_to_confusion, class_scores

Change = Callable[[Cloud, np.random.Generator], Cloud]
GROUND, NOISE = 2, 7


def sloped(slope: float) -> Change:
    return lambda cloud, _: Cloud(cloud.points + np.outer(cloud.points[:, 0], [0, 0, slope]), cloud.fields)


def turned(slope: float) -> Change:
    return lambda cloud, _: Cloud(Rotation.from_euler("y", -np.arctan(slope)).apply(cloud.points), cloud.fields)


def thinned(share: float) -> Change:
    return lambda cloud, random: cloud.select(random.random(len(cloud.points)) < share)


def brighter(factor: float) -> Change:
    return lambda cloud, _: Cloud(cloud.points, cloud.fields | {"intensity": factor * cloud.fields["intensity"]})


def noisy(clumps: int, size: int, depths: tuple[float, float]) -> Change:
    """Clumps of points at random places and depths below the nearest true ground. They are not flagged."""

    def change(cloud: Cloud, random: np.random.Generator) -> Cloud:
        ground = cloud.points[cloud.fields["classification"] == GROUND]
        places = cloud.points[random.integers(len(cloud.points), size=clumps), :2]
        z = ground[KDTree(ground[:, :2]).query(places)[1], 2] - random.uniform(*depths, clumps)
        added = np.column_stack([places, z]).repeat(size, 0) + random.normal(0, 0.2 * (size > 1), (clumps * size, 3))
        grown = cloud.select(np.r_[: len(cloud.points), : len(added)])
        grown.points[-len(added) :], grown.fields["classification"][-len(added) :] = added, NOISE
        return grown

    return change


CHANGES: dict[str, Change] = {
    "as it is": lambda cloud, _: cloud,
    "on a slope of 30%": sloped(0.3),
    "on a slope of 60%": sloped(0.6),
    "turned by 30%, so that walls lean": turned(0.3),
    "turned by 60%": turned(0.6),
    "a third of the points": thinned(1 / 3),
    "a tenth of the points": thinned(0.1),
    "20 points 10 m below the ground": noisy(20, 1, (10, 10)),
    "40 points 2 m below": noisy(40, 1, (2, 2)),
    "60 points 2 to 25 m below": noisy(60, 1, (2, 25)),
    "the same in 6 clumps": noisy(6, 10, (2, 25)),
    "intensity times 14": brighter(14.0),
    "intensity over 8": brighter(1 / 8),
}


def scores(predictor: Predictor, cloud: Cloud) -> str:
    classes = Classes(list(predictor.classes.values()), list(predictor.classes))
    confusion = np.zeros((len(classes.names),) * 2, int)
    raw = Cloud(cloud.points, {name: values for name, values in cloud.fields.items() if name != "classification"})
    truth, found = classes.labels(cloud.fields["classification"]), classes.labels(predictor.segment(raw))
    add_to_confusion(
        confusion, truth, np.where(found < 0, (truth + 1) % len(classes.names), found)
    )  # taken for noise is wrong
    metrics = class_scores(confusion, classes.names)
    return f"{100 * metrics['accuracy']:.1f} / {100 * metrics['miou']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tile", type=Path)
    parser.add_argument("checkpoints", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tile, predictors = read_cloud(arguments.tile), [Predictor(path) for path in arguments.checkpoints]
    tile.points -= tile.points.min(0)
    warnings.filterwarnings("ignore", ".* is (corrected|unlike the training data)")
    print(f"| Accuracy / mIoU, % | {' | '.join(path.parent.name for path in arguments.checkpoints)} |")
    print("|---" * (1 + len(predictors)) + "|")
    for name, change in CHANGES.items():
        cloud = change(tile, np.random.default_rng(arguments.seed))
        print(f"| {name} | {' | '.join(scores(predictor, cloud) for predictor in predictors)} |", flush=True)


if __name__ == "__main__":
    main()
