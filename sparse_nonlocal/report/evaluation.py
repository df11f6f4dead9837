"""snl-eval's work."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.checkpoint.format import LAST
from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import EvalConfig
from sparse_nonlocal.config.data import CustomData, SceneSettings
from sparse_nonlocal.data.colours import warn_of_unused_colours
from sparse_nonlocal.data.findings import log_notes
from sparse_nonlocal.data.sources.catalog import SPLITS
from sparse_nonlocal.data.sources.splits import fingerprint
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.classes import CommonClasses, common_classes
from sparse_nonlocal.report.files import ERRORS, FILES_TABLE, FileScores, file_scores, write_errors, write_file_scores
from sparse_nonlocal.report.folder import claimed_folder
from sparse_nonlocal.report.identity import evaluation_digest, evaluation_source, is_released_evaluation
from sparse_nonlocal.report.pictures import confusion_picture, write_picture
from sparse_nonlocal.report.scores import METRICS_FILE, class_table, score, summary, write_metrics
from sparse_nonlocal.report.truth import require_true_labels
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.tasks.tally import Tally
from sparse_nonlocal.utils.spreadsheet import write_csv

log = logging.getLogger(__name__)
RESULTS = [METRICS_FILE, FILES_TABLE, "confusion.csv", "confusion.png"]


def evaluate(config: EvalConfig) -> tuple[Path, float]:
    """Returns the folder of the results, and the accuracy or, for scenes, the mIoU."""
    world = World.from_environment()
    trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
    folder, data = _output_folder(config), trained.config.data
    if config.errors and not isinstance(data, SceneSettings):
        raise UserError(f"errors is for scenes. For objects, {FILES_TABLE} lists the mistakes.")
    if config.errors and isinstance(data, CustomData):
        raise UserError(f"errors copies each scene's file, and {data.label} has none. See {FILES_TABLE} instead.")
    if config.errors and Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(str(data.root))):
        raise UserError(f"Error clouds in {folder} would be taken for data. Choose an output outside data.root.")
    site = getattr(data, "classes", None) if config.data.get("classes") else None
    common = common_classes(trained.classes, config.merge or {}, site)
    if config.errors:
        warn_of_unused_colours(trained.task.settings, common.classes.names)
    with ExitStack() as stack:
        stack.enter_context(importing_on(config.engine))
        wait_for_ranks = stack.enter_context(world.joined(trained.inference.network.device))
        items = [item for item in trained.task.catalog.items if config.split in ("all", item.split)]
        if not config.corrected:
            require_true_labels(trained.task, items)
        if world.is_writer:
            claim = claimed_folder(
                folder,
                config,
                [*RESULTS, ERRORS] if config.errors else RESULTS,
                evaluation_digest(config, trained, items),
                lambda found: is_released_evaluation(found, config, trained),
            )
            folder = stack.enter_context(claim)
        examples, skipped_files = labelled_examples(trained, config.split)
        found = log_notes({name: example.notes for name, example in examples.items()})
        wait_for_ranks()
        folder = world.gather(folder)[0]
        tally, rows = _score_files(trained, examples, common, config, folder, world)
        classes, confusion = common.classes.names, tally.confusion
        metrics = score(confusion, classes) | tally.part_scores
        if world.is_writer:
            votes = f", with {config.votes} votes" if config.votes > 1 else ""
            log.info(f"{class_table(metrics)}\n\n{data.label}, {config.split}{votes}: {summary(metrics)}")
            source = evaluation_source(config, trained) | {"corrected": config.corrected}
            write_metrics(folder, source | {"skipped_files": skipped_files, "inputs": found} | metrics)
            _write_confusion(folder, confusion, common.classes)
            write_file_scores(folder, rows, classes)
            errors = f" {ERRORS}/," if config.errors else ""
            log.info(f"Wrote metrics.json, {FILES_TABLE},{errors} confusion.csv and confusion.png to {folder}")
    return folder, metrics[trained.task.headline]


def _write_confusion(folder: Path, confusion: np.ndarray, classes: Classes) -> None:
    counts = [[name, *row] for name, row in zip(classes.names, confusion.tolist(), strict=True)]
    write_csv(folder / "confusion.csv", [["truth \\ predicted", *classes.names], *counts])
    write_picture(folder / "confusion.png", confusion_picture(confusion, classes))


def _score_files(
    trained: Trained, examples: dict[str, Any], common: CommonClasses, config: EvalConfig, folder: Path, world: World
) -> tuple[Tally, list[FileScores]]:
    """Each rank scores its share, and all get the sum, and every file's scores."""
    names, tally, rows = list(examples)[world.rank :: world.size], trained.task.tally(common.classes), []
    answers = trained.task.answers([examples[name] for name in names], trained.inference, config.batch_size, tally)
    for name, (own_truth, own_predicted) in zip(names, answers, strict=True):
        truth, predicted = common.of_truth[own_truth], common.of_predicted[own_predicted]
        tally.count(truth, predicted)
        rows.append(file_scores(name, truth, predicted, common.classes.names))
        if config.errors:
            write_errors(folder, name, truth, predicted, common.classes, trained.task.settings)
    tally.sum_over(world)
    return tally, [row for share in world.gather(rows) for row in share]


def labelled_examples(trained: Trained, split: str) -> tuple[dict[str, Any], int]:
    """The examples of `split` by name, and the number of files that were skipped."""
    catalog, root = trained.task.catalog, trained.config.data.root or trained.config.data.label
    if split in catalog.made_splits and fingerprint(catalog.items, split) != trained.checkpoint.fingerprints.get(split):
        raise UserError(
            f"{root} has no {split} split of its own, and its files are not those that the run split. "
            "To score all of them, add split=all."
        )
    splits = SPLITS if split == "all" else [split]
    dataset = trained.task.prepare(splits, trained.classes)
    if not dataset.class_counts(*splits).any():
        present = sorted({item.split for item in catalog.items})
        hint = " Try split=val." if split == "test" and "val" in present else ""
        raise UserError(f"split={split} has nothing labelled in {root}, whose splits are {present}.{hint}")
    return {item.name: example for item, example in dataset.examples.items()}, dataset.skipped_files


def _output_folder(config: EvalConfig) -> Path:
    checkpoint = Path(config.checkpoint)
    name = f"eval_{config.split}" + (f"_{checkpoint.stem}" if checkpoint.stem != "best" else "")
    name += f"_votes{config.votes}" if config.votes > 1 else ""
    folder = Path(config.output) if config.output else checkpoint.with_name(name)
    if (folder / LAST).exists():
        raise UserError(f"{folder} is a run's folder, whose metrics.json would be lost. Choose another output=FOLDER.")
    return folder
