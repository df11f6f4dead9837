"""The finished runs' scores, as tables and as a plot against latency."""

from statistics import fmean

import numpy as np

from scripts.attention_study.design import BLOCKS, NETWORKS, Arm, Run
from scripts.attention_study.scores import Scores
from sparse_nonlocal.report.comparison import margin
from sparse_nonlocal.utils.drawing import drawing, pixels

Results = dict[Run, Scores]
# For each task, the titles of its scores, and their decimal places.
METRICS = {
    "airborne": {
        "error": ("Ground error, %", 2),
        "rmse": ("Terrain RMSE, m", 3),
        "building_iou": ("Building IoU, %", 1),
        "wide_found": ("Wide buildings found, %", 1),
        "wide_as_ground": ("Wide buildings taken for ground, %", 2),
    },
    "points": {"miou": ("mIoU, %", 1)},
}


def by_seed(results: Results, arm: Arm, metric: str) -> dict[int, float]:
    return {run.seed: scores[metric] for run, scores in results.items() if run.arm == arm}


def difference(scores: dict[int, float], baseline: dict[int, float], digits: int) -> str:
    """Paired by seed, with its 95% interval, and bold if that leaves out 0."""
    differences = [score - baseline[seed] for seed, score in scores.items()]
    mean, noise = fmean(differences), margin(differences) or 0
    text = f"{mean:+.{digits}f} ± {noise:.{digits}f}"
    return f"**{text}**" if abs(mean) > noise else text


def pilot_table(results: Results) -> str:
    rows = [[f"`{run.arm.block}`", f"{scores['miou']:.1f}"] for run, scores in results.items()]
    return _markdown([["Block", "mIoU, %"], *rows])


def study_table(results: Results, latencies: dict[Arm, float]) -> str:
    """Each network's scores without a block, and the difference that each block makes."""
    rows = [["Task", "Score", "Without a block", *(f"With `{block}`" for block in BLOCKS[1:])]]
    for task, stages in NETWORKS:
        arms, name = [Arm(task, stages, block) for block in BLOCKS], f"{task.title()}, {_stages(stages)}"
        for metric, (title, digits) in METRICS[task].items():
            plain, *others = (by_seed(results, arm, metric) for arm in arms)
            cells = [f"{fmean(plain.values()):.{digits}f}", *(difference(other, plain, digits) for other in others)]
            rows.append([name, title, *cells])
            name = ""
        for_gain = [fmean(by_seed(results, arm, "last_gain").values()) for arm in arms]
        rows.append(["", "Gain in the last validation", *(f"{gain:.2f}" for gain in for_gain)])
        rows.append(["", "Latency, ms", *(f"{latencies[arm]:.0f}" for arm in arms)])
    return _markdown(rows)


def plot(results: Results, latencies: dict[Arm, float]) -> np.ndarray:
    """A dot for each run on Points, the task on which the networks differ."""
    with drawing(6.5, 3.6) as figure:
        axes = figure.subplots()
        for arm in (arm for arm in latencies if arm.task == "points"):
            scores, colour = list(by_seed(results, arm, "miou").values()), f"C{BLOCKS.index(arm.block)}"
            label, marker = f"{_stages(arm.stages)}, {arm.block}", "o" if arm.stages == 1 else "s"
            axes.scatter([latencies[arm]] * len(scores), scores, c=colour, marker=marker, label=label, alpha=0.8)
        axes.set(xlabel="latency, ms", ylabel="mIoU, %", xlim=(0, None))
        axes.legend(loc="lower right")
    return pixels(figure)


def _stages(count: int) -> str:
    return f"{count} stage{'s' * (count > 1)}"


def _markdown(rows: list[list[str]]) -> str:
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
