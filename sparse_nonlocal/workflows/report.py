"""snl-report's work."""

import logging
import re
from pathlib import Path

import numpy as np
import torch
from matplotlib.image import imsave
from tqdm import tqdm

from sparse_nonlocal.data.dataset import list_dataset, load_dataset
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.spreadsheet import write_csv
from sparse_nonlocal.storage import write_text, writing
from sparse_nonlocal.training.metrics import score
from sparse_nonlocal.training.pictures import drawing, pixels
from sparse_nonlocal.training.world import World
from sparse_nonlocal.workflows.building import build_batches, choose_device
from sparse_nonlocal.workflows.comparison import Run, Variant, margin, spread, variants_of, verdict
from sparse_nonlocal.workflows.config import ReportConfig
from sparse_nonlocal.workflows.costs import Costs, measure_costs
from sparse_nonlocal.workflows.evaluate import scoring_tasks
from sparse_nonlocal.workflows.trained import open_trained, stored_config

log = logging.getLogger(__name__)
BATCH_SIZE = 32
SCORE_NAMES = {"accuracy": "accuracy", "miou": "mIoU"}


def report(config: ReportConfig) -> None:
    runs, title = _scored_runs(_finished_folders(Path(config.runs)), config)
    variants = variants_of(runs)
    costs = [_costs(variant, config) for variant in tqdm(variants, "Measuring", leave=False, disable=None)]
    folder = Path(config.output) if config.output else Path(config.runs, f"report_{config.split}")
    table = _markdown_table(variants, costs, title)
    write_text(
        folder / "report.md", f"{table}\n\n{_method(choose_device(config))}\n\n![Each run's score](report.png)\n"
    )
    write_csv(folder / "report.csv", _rows(variants, costs))
    with writing(folder / "report.png") as file:
        imsave(file, _plot(variants, title), format="png")
    log.info(f"{table}\n\nWrote report.md, report.csv and report.png to {folder}")


def _finished_folders(root: Path) -> list[Path]:
    folders = sorted({path.parent for name in ("best.pt", "last.pt") for path in root.rglob(name)})
    finished = [folder for folder in folders if (folder / "metrics.json").exists()]
    if unfinished := [str(folder) for folder in folders if folder not in finished]:
        log.warning(f"Left out, since they have not finished: {', '.join(unfinished)}")
    if not finished:
        raise UserError(f"runs: there is no finished run in {root}.")
    return finished


def _scored_runs(folders: list[Path], config: ReportConfig) -> tuple[list[Run], str]:
    """Each run's best.pt, scored afresh, and the name of that score."""
    runs, first_data = [], None
    for folder in tqdm(folders, "Scoring", unit="run", leave=False, disable=None):
        trained = open_trained(folder / "best.pt", config, config.data)
        data = trained.checkpoint.classes, trained.checkpoint.fingerprints.get(config.split)
        if data != (first_data := first_data or data):
            raise UserError(f"{folders[0]} and {folder} differ in their classes or {config.split} files.")
        (task,), _ = scoring_tasks(trained, config.split, BATCH_SIZE)
        metrics = score(task.confusion(trained.inference, World()), task.classes)
        runs.append(Run(folder, stored_config(trained.checkpoint), 100 * metrics[task.headline]))
    return runs, f"{trained.config.data.name} {config.split} {SCORE_NAMES[task.headline]} (%)"


def _costs(variant: Variant, config: ReportConfig) -> Costs:
    trained = open_trained(next(iter(variant.runs.values())).folder / "best.pt", config, config.data)
    settings = trained.config
    settings.seed, settings.train.accumulate = 0, 1  # so that every variant gets the same batch
    split = load_dataset(settings.data, list_dataset(settings.data), [config.split]).splits[config.split]
    (batch,) = build_batches(settings, split, trained.checkpoint.field_statistics, World())[0]
    return measure_costs(trained.inference.network, batch)


def _rows(variants: list[Variant], costs: list[Costs]) -> list[list[object]]:
    rows: list[list[object]] = [["variant", "seeds", "mean", "std", "difference", "margin", "verdict", *Costs._fields]]
    for variant, cost in zip(variants, costs, strict=True):
        scores, differences = variant.scores, variant.differences
        paired = [float(np.mean(differences)) if differences else None, margin(differences), verdict(differences)]
        rows.append([variant.label, len(scores), float(np.mean(scores)), spread(scores), *paired, *cost])
    return rows


def _markdown_table(variants: list[Variant], costs: list[Costs], title: str) -> str:
    rows = [["attention", "seeds", _as_text(title), "against none", "parameters", "GFLOP", "latency (ms)", "peak (MB)"]]
    rows.append(["---"] * len(rows[0]))
    for variant, cost in zip(variants, costs, strict=True):
        scores, differences = variant.scores, variant.differences
        mean = f"{np.mean(scores):.2f}{_give_or_take(spread(scores))}"
        paired = differences and f"{np.mean(differences):+.2f}{_give_or_take(margin(differences))}"
        figures = [f"{cost.parameters:,}", f"{cost.gflops:.2f}", f"{cost.latency_ms:.0f}", f"{cost.peak_mb:.0f}"]
        against = f"{paired}, {verdict(differences)}" if paired else ""
        rows.append([_as_text(variant.label), str(len(scores)), mean, against, *figures])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _method(device: torch.device) -> str:
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    return (
        "Scores are the mean ± standard deviation over seeds. Differences pair runs of the same seed, and are the "
        "mean ± its 95% confidence interval. Costs are for one batch of the training size, without augmentation: "
        "matrix products (padding included) and median time of a forward pass, and the peak of tensors allocated in a "
        f"forward and backward pass. torch {torch.__version__}, {hardware}."
    )


def _give_or_take(amount: float | None) -> str:
    return "" if amount is None else f" ± {amount:.2f}"


def _as_text(name: str) -> str:
    """Markdown, or HTML, in a user's name stays text."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.split()))


def _plot(variants: list[Variant], title: str) -> np.ndarray:
    with drawing(8, 1.2 + 0.45 * len(variants)) as figure:
        axes = figure.add_subplot(xlabel=f"{title}: each seed, and their mean ± standard deviation")
        for row, variant in enumerate(variants):
            axes.errorbar(np.mean(variant.scores), row, xerr=spread(variant.scores), fmt="|k", ms=16, capsize=4)
            axes.scatter(variant.scores, [row] * len(variant.scores), color="tab:blue", zorder=3)
        axes.set_yticks(range(len(variants)), [variant.label for variant in variants])
        axes.set_ylim(len(variants) - 0.5, -0.5)
    return pixels(figure)
