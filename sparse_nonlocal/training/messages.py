"""What a run says before its first step, and after its last."""

import logging
import shlex
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.paths import BEST
from sparse_nonlocal.config.section import label_of
from sparse_nonlocal.config.targets import foreign_targets
from sparse_nonlocal.config.unused import PLACEMENT_KEYS, unused_settings
from sparse_nonlocal.data.auto import Choice, choice_lines
from sparse_nonlocal.data.datasets.base import PreparedSplits, probes
from sparse_nonlocal.data.voxelizer import collate
from sparse_nonlocal.runtime.inspection import input_strides, voxels_at_stride
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.batches import TrainingBatches
from sparse_nonlocal.training.loop import Loop

log = logging.getLogger(__name__)
FEW_VOXELS, MANY_VOXELS = 8, 10_000


def log_choices(choices: Mapping[str, Choice]) -> None:
    """List what was chosen for the keys that are `auto`, and why."""
    if lines := choice_lines(choices):
        log.info("\n  ".join(["Chosen automatically, and stored in config.yaml. To decide, set the key:", *lines]))


def log_setup(config: TrainConfig, prepared: PreparedSplits[Any], batches: TrainingBatches, network: Network) -> None:
    """Describe the data and the model, and warn of attention blocks that see too few or too many voxels."""
    sizes = ", ".join(f"{len(prepared.split(split)):,} {split}" for split in ("train", "val"))
    if held_out := sum(item.split == "test" for item in batches.task.data.dataset.catalog.items):
        sizes += f", and {held_out:,} held out as test"
    log.info(f"Data: {config.data.label}; {sizes}; {batches.steps_per_epoch} steps an epoch")
    targets = "".join(f"; target {name}" for name in batches.task.data.dataset.target_names)
    log.info(f"Task: {config.task.label}, with {batches.task.num_outputs} outputs{targets}")
    parameters = sum(parameter.numel() for parameter in network.parameters())
    model = f"{config.model.label}, attention={label_of(config.attention)}"
    log.info(f"Model: {model}, {parameters:,} parameters, on {network.device}")

    if config.added_attention:
        log.info(f"Blocks: {', '.join(network.attention_blocks())}")
    elif getattr(config.attention, "after", None):
        log.info("With attention=none, attention.after adds nothing.")
    # A user's own are refused by now. These come from the defaults, or from the stored run that this one follows.
    if unused := sorted(unused_settings(config).keys() - PLACEMENT_KEYS - {"init_from"}):
        log.info(f"Not used with these settings: {', '.join(unused)}.")

    samples = [batches.voxels(0, index) for index in probes(len(batches.sources))]
    coordinates, strides = collate(samples)[0], input_strides(network, samples[0])
    voxels = {stride: voxels_at_stride(coordinates, stride) for stride in sorted(set(strides.values()))}
    log.info("Voxels in a sample (median): " + ", ".join(f"{n.median():,} at stride {s}" for s, n in voxels.items()))
    key = "attention.after" if config.added_attention else "model.attention_stages"
    for name, block in network.attention_blocks().items():
        if block not in strides:
            continue
        if (typical := voxels[strides[block]].median()) < FEW_VOXELS:
            log.warning(f"The block at {name} sees only about {typical} voxels. Try earlier {key}.")
        elif (most := voxels[strides[block]].max()) > MANY_VOXELS and getattr(block, "quadratic", False):
            log.warning(
                f"The block at {name} sees up to {most:,} voxels, and its time grows with their square. "
                f"Try later {key}, or attention=serialized."
            )


def log_stop(loop: Loop) -> None:
    """Give the command that resumes an interrupted run."""
    log.info(f"Stopped and saved after step {loop.trainer.counters.steps:,}. To go on:")
    log.info(f"  snl-train resume=auto output={shlex.quote(str(loop.folder.path))}{_trust(loop)}")


def log_end(loop: Loop, skipped_files: int) -> None:
    """Sum up a finished run, and give the commands that look at it."""
    counters, folder = loop.trainer.counters, loop.folder.path
    if loop.stopped_early:
        log.info(
            f"Stopped early: the validation score has not improved for train.patience={loop.trainer.settings.patience}."
        )
    waiting = counters.data_seconds / counters.seconds
    duration = timedelta(seconds=round(counters.seconds))
    log.info(f"Trained {counters.steps:,} steps in {duration}, {waiting:.0%} of it on the data pipeline.")
    skipped = {
        "bad files": skipped_files,
        "steps whose loss or gradient was not finite": counters.non_finite_steps,
        "steps without a label": counters.unlabelled_steps,
    }
    for what, count in skipped.items():
        if count:
            log.warning(f"Skipped {what}: {count:,}.")
    if loop.best:
        log.info(f"best.pt is from epoch {loop.best['epoch']}: val {loop.trainer.task.meter().summary(loop.best)}")
    splits = {item.split for item in loop.trainer.task.data.dataset.catalog.items}
    split = "" if "test" in splits else " split=val" if "val" in splits else " split=train"
    log.info(f"Next:\n  snl-eval checkpoint={shlex.quote(str(folder / BEST))}{split}{_trust(loop)}")
    log.info(f"  tensorboard --logdir {shlex.quote(str(folder))}")


def _trust(loop: Loop) -> str:
    return " trust_code=true" if foreign_targets(loop.template.settings()) else ""
