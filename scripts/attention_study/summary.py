"""The finished runs' scores, as tables and as a plot against latency."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from scripts.attention_study.design import ATTENTION_STAGES, BLOCKS, LINEAR_BLOCKS, PILOT_SEED, TASKS, Arm, Run
from sparse_nonlocal.report.comparison import margin
from sparse_nonlocal.utils.drawing import drawing, pixels

Scores = dict[Arm, dict[int, float]]  # by seed, in percent
TITLES = {"shapes": "Shapes: accuracy", "streets": "Streets: mIoU", "points": "Points: mIoU"}


def read_scores(runs: Sequence[Run], output: Path) -> Scores:
    scores: Scores = defaultdict(dict)
    for run in runs:
        metrics = json.loads((output / run.folder / "metrics.json").read_text())
        # A class that the held-out files lack would count as 0 for just those runs that predict it somewhere.
        ious = [row["iou"] for row in metrics["per_class"].values() if row["count"]]
        scores[run.arm][run.seed] = 100 * (metrics["accuracy"] if run.arm.task == "shapes" else fmean(ious))
    return dict(scores)


def gain(scores: Scores, arm: Arm, baseline: Arm) -> str:
    """Paired by seed, with its 95% interval, and bold if that leaves out 0."""
    differences = [score - scores[baseline][seed] for seed, score in scores[arm].items()]
    mean, noise = fmean(differences), margin(differences) or 0
    text = f"{mean:+.1f} ± {noise:.1f}"
    return f"**{text}**" if abs(mean) > noise else text


def pilot_table(scores: Scores) -> str:
    rows = [["Block", *TITLES.values(), "Mean"]]
    for block in LINEAR_BLOCKS:
        own = [scores[Arm(task, 1, block)][PILOT_SEED] for task in TASKS]
        rows.append([f"`{block}`", *(f"{score:.1f}" for score in [*own, fmean(own)])])
    return _markdown(rows)


def study_table(scores: Scores, latencies: dict[Arm, float]) -> str:
    """What each network gains from the next number of stages, and what from a block."""
    plain, *blocks = BLOCKS
    depths = list(ATTENTION_STAGES)
    rows = [["Task, %", "Stages", "No block", "More stages", *(f"`{block}`" for block in blocks), "Latency, ms"]]
    for task in TASKS:
        for stages, more in zip(depths, [*depths[1:], None], strict=True):
            baseline = Arm(task, stages, plain)
            rows.append(
                [
                    TITLES[task] if stages == depths[0] else "",
                    str(stages),
                    f"{fmean(scores[baseline].values()):.1f}",
                    gain(scores, Arm(task, more, plain), baseline) if more else "",
                    *(gain(scores, Arm(task, stages, block), baseline) for block in blocks),
                    " / ".join(f"{latencies[Arm(task, stages, block)]:.0f}" for block in BLOCKS),
                ]
            )
    return _markdown(rows)


def plot(scores: Scores, latencies: dict[Arm, float]) -> np.ndarray:
    with drawing(10, 3.4) as figure:
        for axes, task in zip(figure.subplots(1, len(TASKS)), TASKS, strict=True):
            for index, block in enumerate(BLOCKS):
                arms, colour = [Arm(task, stages, block) for stages in ATTENTION_STAGES], f"C{index}"
                times, means = [latencies[arm] for arm in arms], [fmean(scores[arm].values()) for arm in arms]
                axes.plot(times, means, "o-", color=colour, label=block, markersize=11, linewidth=1)
                for arm, time, mean in zip(arms, times, means, strict=True):
                    axes.text(time, mean, arm.stages, color="white", fontsize=8, ha="center", va="center_baseline")
            axes.set(title=f"{TITLES[task]}, %", xlabel="latency, ms")
            axes.margins(0.1)
            axes.set_xlim(left=0)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(BLOCKS), frameon=False)
    return pixels(figure)


def _markdown(rows: list[list[str]]) -> str:
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
