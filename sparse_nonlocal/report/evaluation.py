"""Scoring a checkpoint on one split, for snl-eval."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from sparse_nonlocal.checkpoint.trained import Trained, open_trained
from sparse_nonlocal.config.commands import EvalConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.paths import LAST
from sparse_nonlocal.data.findings import log_notes
from sparse_nonlocal.data.sites import require_sites
from sparse_nonlocal.data.sources.catalog import SPLITS
from sparse_nonlocal.data.sources.splits import fingerprint
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.pretrained import beside
from sparse_nonlocal.report.class_evaluation import ClassEvaluation
from sparse_nonlocal.report.folder import claimed_folder
from sparse_nonlocal.report.identity import evaluation_digest
from sparse_nonlocal.report.scores import METRICS_FILE, Result, write_metrics
from sparse_nonlocal.report.truth import require_true_labels
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.classification import Classification
from sparse_nonlocal.tasks.meter import Meter
from sparse_nonlocal.tasks.task import Task

log = logging.getLogger(__name__)


def evaluate(config: EvalConfig) -> Result:
    """Score the checkpoint and write the results."""
    world = World.from_environment()
    trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
    if config.split == "test" and trained.checkpoint.is_shared and _has_no_splits(trained):
        log.info("The checkpoint is a shared one and the data has no splits, so all files are scored.")
        return evaluate(config.model_copy(update={"split": "all"}))
    task, data, folder = trained.task, trained.config.data, _output_folder(config)
    meter = _meter(task, config, folder)
    files = [METRICS_FILE, *meter.files]
    with ExitStack() as stack:
        stack.enter_context(importing_on(config.engine))
        wait_for_ranks = stack.enter_context(world.joined(trained.inference.network.device))
        items = [item for item in trained.dataset.catalog.items if config.split in ("all", item.split)]
        if config.data.get("site_codes"):
            require_sites([item.name for item in trained.dataset.catalog.items], cast(SceneSettings, data))
        if not config.corrected:
            require_true_labels(trained.dataset, items)
        if world.is_writer:
            digest = evaluation_digest(config, trained, items)
            folder = stack.enter_context(claimed_folder(folder, config, files, digest))
        examples, skipped_files = labelled_examples(trained, config.split)
        found = log_notes({name: example.notes for name, example in examples.items()})
        wait_for_ranks()
        meter.folder = folder = world.gather(folder)[0]
        runner_for(task, trained.inference).score(examples, config.batch_size, meter, world)
        score = meter.primary(metrics := meter.compute())
        if world.is_writer:
            votes = f", with {config.votes} votes" if config.votes > 1 else ""
            title = f"{data.label}, {config.split}{votes}"
            log.info(f"{meter.details(metrics)}\n\n{title}: {meter.summary(metrics)}".lstrip("\n"))
            source = config.model_dump(include={"checkpoint", "split", "votes", "corrected"})
            source |= {"data": data.root or data.label, "skipped_files": skipped_files, "inputs": found}
            write_metrics(folder, source | metrics)
            meter.write()
            log.info(f"Wrote {', '.join(files)} to {folder}")
    return Result(folder, score, task.higher_is_better)


def _has_no_splits(trained: Trained) -> bool:
    catalog = trained.dataset.catalog
    return all(item.split in ("train", *catalog.made_splits) for item in catalog.items)


def _meter(task: Task, config: EvalConfig, folder: Path) -> Meter:
    if isinstance(task, Classification):
        return ClassEvaluation(task, config, folder)
    if given := [key for key in ("merge", "errors") if getattr(config, key)]:
        raise UserError(
            f"{given[0]} is for classification and semantic segmentation, so it does not apply to this checkpoint."
        )
    if (
        task.classifier
        and list(map(str, config.data.get("classes") or task.data.classes.names)) != task.data.classes.names
    ):
        raise UserError(f"data.classes must list this checkpoint's classes in their order: {task.data.classes.names}.")
    return task.meter()


def labelled_examples(trained: Trained, split: str) -> tuple[dict[str, Any], int]:
    """The examples of `split` by name, and the number of files that were skipped."""
    catalog, root = trained.dataset.catalog, trained.config.data.root or trained.config.data.label
    if split in catalog.made_splits and fingerprint(catalog.items, split) != trained.checkpoint.fingerprints.get(split):
        raise UserError(
            f"{root} has no {split} split of its own, and its files are not those that the run split. "
            "To score all of them, add split=all."
        )
    splits = SPLITS if split == "all" else [split]
    prepared = trained.dataset.prepare(splits, trained.classes)
    if not trained.dataset.has_labels(prepared, *splits):
        present = sorted({item.split for item in catalog.items})
        hint = " Try split=val." if split == "test" and "val" in present else ""
        if set(splits) & set(present):
            raise UserError(f"split={split} has nothing labelled: none of its files in {root} has a known label.{hint}")
        raise UserError(f"split={split} has nothing labelled in {root}, whose splits are {present}.{hint}")
    return {item.name: example for item, example in prepared.examples.items()}, prepared.skipped_files


def _output_folder(config: EvalConfig) -> Path:
    checkpoint = Path(config.checkpoint)
    name = f"eval_{config.split}" + (f"_{checkpoint.stem}" if checkpoint.stem != "best" else "")
    name += f"_votes{config.votes}" if config.votes > 1 else ""
    folder = Path(config.output) if config.output else beside(checkpoint, name)
    if (folder / LAST).exists():
        raise UserError(f"{folder} is a run's folder, whose metrics.json would be lost. Choose another output=FOLDER.")
    return folder
