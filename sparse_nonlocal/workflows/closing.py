"""What a run says, and writes down, when it ends."""

import logging
import shlex
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from sparse_nonlocal.training.loop import Loop
from sparse_nonlocal.training.metrics import Metrics, summary
from sparse_nonlocal.workflows.recipes import foreign_targets
from sparse_nonlocal.workflows.run_folder import write_metrics

log = logging.getLogger(__name__)
NO_SCORES: Metrics = dict.fromkeys(["split", "accuracy", "mean_class_accuracy", "miou"]) | {"count": 0, "per_class": {}}


def report_stop(loop: Loop) -> None:
    log.info(f"Stopped and saved after step {loop.trainer.progress.steps:,}. To go on:")
    log.info(f"  snl-train resume=auto output={_typed(loop.folder)}{_trust(loop)}")


def report_end(loop: Loop, skipped_files: int) -> None:
    progress = loop.trainer.progress
    training = asdict(progress) | {"skipped_files": skipped_files}
    del training["non_finite_in_a_row"]
    write_metrics(loop.folder, (loop.best or NO_SCORES) | {"training": training})

    waiting = progress.data_seconds / progress.seconds
    duration = timedelta(seconds=round(progress.seconds))
    log.info(f"Trained {progress.steps:,} steps in {duration}, {waiting:.0%} of it on the data pipeline.")
    skipped = {
        "bad files": skipped_files,
        "steps whose loss or gradient was not finite": progress.non_finite_steps,
        "steps without a label": progress.unlabelled_steps,
    }
    for what, count in skipped.items():
        if count:
            log.warning(f"Skipped {what}: {count:,}.")
    if loop.best:
        log.info(f"best.pt is from epoch {loop.best['epoch']}: val {summary(loop.best)}")
    log.info(f"Next:\n  snl-eval checkpoint={_typed(loop.folder / 'best.pt')}{_trust(loop)}")
    log.info(f"  tensorboard --logdir {_typed(loop.folder)}")


def _typed(path: Path) -> str:
    return shlex.quote(str(path))


def _trust(loop: Loop) -> str:
    return " trust_code=true" if foreign_targets(loop.description.config) else ""
