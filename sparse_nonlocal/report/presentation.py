"""A comparison of runs, as tables and as a plot."""

import re

import numpy as np
import torch

from sparse_nonlocal.report.comparison import Comparison, Variant, margin, spread
from sparse_nonlocal.report.costs import Costs
from sparse_nonlocal.utils.drawing import drawable, drawing, pixels


def csv_rows(variants: list[Variant], costs: list[Costs]) -> list[list[object]]:
    """The header and the rows of report.csv."""
    rows: list[list[object]] = [["variant", "seeds", "mean", "std", "difference", "margin", "verdict", *Costs._fields]]
    for variant, cost in zip(variants, costs, strict=True):
        scores, differences = variant.scores, variant.differences
        paired = [float(np.mean(differences)) if differences else None, margin(differences), variant.verdict]
        rows.append([variant.label, len(scores), float(np.mean(scores)), spread(scores), *paired, *cost])
    return rows


def markdown_table(comparison: Comparison, costs: list[Costs], title: str) -> str:
    """The table of report.md. `title` names the score, and ends in `(%)` if that is a percentage."""
    variants, headings = comparison.variants, [comparison.subject, "seeds", title, f"against {comparison.baseline}"]
    rows = [[*map(_as_text, headings), "parameters", "GFLOP", "latency (ms)", "peak (MB)"]]
    digits = 2 if title.endswith("(%)") else 4
    rows.append(["---"] * len(rows[0]))
    for variant, cost in zip(variants, costs, strict=True):
        scores, differences = variant.scores, variant.differences
        mean = f"{np.mean(scores):.{digits}f}{_give_or_take(spread(scores), digits)}"
        paired = differences and f"{np.mean(differences):+.{digits}f}{_give_or_take(margin(differences), digits)}"
        figures = [f"{cost.parameters:,}", f"{cost.gflops:.2f}", f"{cost.latency_ms:.0f}", f"{cost.peak_mb:.0f}"]
        against = f"{paired}, {variant.verdict}" if paired else ""
        rows.append([_as_text(variant.label), str(len(scores)), mean, against, *figures])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def method_note(device: torch.device) -> str:
    """The paragraph of report.md that says how its figures were measured."""
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    return (
        "Scores are the mean ± standard deviation over seeds. Differences pair runs of the same seed, and are the "
        "mean ± its 95% confidence interval. Costs are for one batch of the training size, without augmentation: "
        "matrix products (padding included) and median time of a forward pass, and the peak of tensors allocated in a "
        f"forward and backward pass. torch {torch.__version__}, {hardware}."
    )


def _give_or_take(amount: float | None, digits: int) -> str:
    return "" if amount is None else f" ± {amount:.{digits}f}"


def _as_text(name: str) -> str:
    """Markdown, or HTML, in a user's name stays text."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.split()))


def score_plot(variants: list[Variant], title: str) -> np.ndarray:
    """A plot of each seed's score, as RGB `[height, width, 3]`."""
    with drawing(8, 1.2 + 0.45 * len(variants)) as figure:
        axes = figure.add_subplot(xlabel=f"{title}: each seed, and their mean ± standard deviation")
        for row, variant in enumerate(variants):
            axes.errorbar(np.mean(variant.scores), row, xerr=spread(variant.scores), fmt="|k", ms=16, capsize=4)
            axes.scatter(variant.scores, [row] * len(variant.scores), color="tab:blue", zorder=3)
        places = [f"row {row} of the table" for row in range(1, len(variants) + 1)]
        axes.set_yticks(range(len(variants)), drawable([variant.label for variant in variants], places))
        axes.set_ylim(len(variants) - 0.5, -0.5)
    return pixels(figure)
