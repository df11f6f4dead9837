"""Comparing finished runs, for snl-report."""

import logging
from pathlib import Path

from sparse_nonlocal.checkpoint.trained import open_trained
from sparse_nonlocal.config.commands import ReportConfig
from sparse_nonlocal.config.paths import BEST, LAST
from sparse_nonlocal.config.section import names_a_class
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.report.comparison import Run, Variant, compare
from sparse_nonlocal.report.costs import Costs, measure_costs
from sparse_nonlocal.report.evaluation import labelled_examples
from sparse_nonlocal.report.folder import claimed_folder
from sparse_nonlocal.report.identity import report_digest
from sparse_nonlocal.report.presentation import csv_rows, markdown_table, method_note, score_plot
from sparse_nonlocal.report.scores import METRICS_FILE
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.runtime.devices import choose_device
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches, sampling_of
from sparse_nonlocal.utils.drawing import write_picture
from sparse_nonlocal.utils.progress import tracked
from sparse_nonlocal.utils.spreadsheet import write_csv
from sparse_nonlocal.utils.storage import write_text

log = logging.getLogger(__name__)
BATCH_SIZE = 32
RESULTS = ["report.md", "report.csv", "report.png"]
PERCENTAGES = {"accuracy": "accuracy", "miou": "mIoU", "instance_miou": "instance mIoU", "pq": "panoptic quality"}


def report(config: ReportConfig) -> None:
    """Score every finished run below `config.runs`, measure each variant's costs, and write the report."""
    finished = _finished_folders(Path(config.runs))
    wish = Path(config.output) if config.output else Path(config.runs, f"report_{config.split}")
    with importing_on(config.engine), claimed_folder(wish, config, RESULTS, report_digest(config, wish)) as folder:
        runs, title = _scored_runs(finished, config)
        comparison = compare(runs, config.baseline)
        variants = comparison.variants
        costs = [_costs(variant, config) for variant in tracked(variants, "Measuring", len(variants), "model")]
        table, method = markdown_table(comparison, costs, title), method_note(choose_device(config))
        write_text(folder / "report.md", f"{table}\n\n{method}\n\n![Each run's score](report.png)\n")
        write_csv(folder / "report.csv", csv_rows(variants, costs))
        write_picture(folder / "report.png", score_plot(variants, title))
    log.info(f"{table}\n\nWrote report.md, report.csv and report.png to {folder}")


def _finished_folders(root: Path) -> list[Path]:
    folders = sorted({path.parent for name in (BEST, LAST) for path in root.rglob(name)})
    finished = [folder for folder in folders if (folder / METRICS_FILE).exists()]
    if unfinished := [str(folder) for folder in folders if folder not in finished]:
        log.warning(f"Left out, since they have not finished: {', '.join(unfinished)}")
    if not finished:
        raise UserError(f"runs: there is no finished run in {root}.")
    return finished


def _scored_runs(folders: list[Path], config: ReportConfig) -> tuple[list[Run], str]:
    """Each run's best.pt, scored afresh, and the name of that score."""
    runs, first_data = [], None
    for folder in tracked(folders, "Scoring", len(folders), "run"):
        trained = open_trained(folder / BEST, config, config.data)
        task, meter = trained.task, trained.task.meter()
        predicted = [*trained.classes.names, *trained.dataset.target_names]
        data = trained.config.task.label, predicted, trained.checkpoint.fingerprints.get(config.split)
        if data != (first_data := first_data or data):
            raise UserError(
                f"{folders[0]} and {folder} differ in their task, their classes or targets, or {config.split} files."
            )
        examples, _ = labelled_examples(trained, config.split)
        runner_for(task, trained.inference).score(examples, BATCH_SIZE, meter, World())
        score, metric = meter.primary(meter.compute()), task.primary_metric
        is_percent = metric in PERCENTAGES and not names_a_class(trained.config.task)
        runs.append(Run(folder, trained.checkpoint.config, 100 * score if is_percent else score, task.higher_is_better))
    title = f"{PERCENTAGES[metric]} (%)" if is_percent else metric
    return runs, f"{trained.config.data.label} {config.split} {title}"


def _costs(variant: Variant, config: ReportConfig) -> Costs:
    trained = open_trained(next(iter(variant.runs.values())).folder / BEST, config, config.data)
    examples, _ = labelled_examples(trained, config.split)
    sampling = sampling_of(trained.config, trained.checkpoint.field_statistics)
    batches = TrainingBatches(trained.task, list(examples.values()), sampling)  # one seed, for every variant
    (batch,) = batches[0]
    return measure_costs(trained.inference.network, batch)
