"""Starting from a checkpoint: resuming its run, or fine-tuning its weights."""

import logging
from collections.abc import Iterable
from pathlib import Path

from torch import nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.training.checkpoint import Checkpoint, load_checkpoint
from sparse_nonlocal.training.metrics import Metrics
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.workflows.config import TrainConfig

log = logging.getLogger(__name__)

HONOURED_ON_RESUME = {
    *("output", "resume", "init_from", "trust_code", "device", "engine", "precision"),
    *(f"data.{key}" for key in ("root", "jobs", "skip_bad_files", "download", "url")),
    *(f"train.{key}" for key in ("epochs", "workers", "accumulate", "sync_norm", "clip_norm", "save_minutes")),
    *(f"train.{key}" for key in ("log_every", "validate_every", "attention_point")),
    "optim.lr",
}


def require_resumable(config: TrainConfig, stored: TrainConfig) -> None:
    now, before = config.flattened(), stored.flattened()
    changed = [key for key in now | before if now.get(key) != before.get(key) and key not in HONOURED_ON_RESUME]
    if changed:
        listing = "".join(f"\n  {key}: was {before.get(key)}, is now {now.get(key)}" for key in changed)
        raise UserError(f"These settings cannot change on resume. To start a new run, use init_from=FILE.{listing}")


def require_same_data(description: Checkpoint, stored: Checkpoint) -> None:
    if description.classes != stored.classes:
        raise UserError(f"Cannot resume: the classes were {stored.classes}, and are now {description.classes}.")
    for split in ("train", "val"):
        if stored.fingerprints.get(split) != description.fingerprints[split]:
            raise UserError(
                f"Cannot resume: the files of the {split} split have changed. To start a new run, use init_from=FILE."
            )


def restore(trainer: Trainer, stored: Checkpoint) -> None:
    if not stored.training:
        raise UserError("The checkpoint has no optimizer state to resume from. Start a new run with init_from=FILE.")
    try:
        trainer.load_state_dict(stored.training, stored.model)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"The checkpoint's state does not fit its own config. {error!s:.400}") from error
    if trainer.progress.steps > trainer.total_steps:
        raise UserError(f"train.epochs={trainer.settings.epochs} is fewer than the run has done already.")


def best_so_far(folder: Path) -> Metrics | None:
    return load_checkpoint(folder / "best.pt").validation if (folder / "best.pt").exists() else None


def load_fitting_weights(model: nn.Module, source: Checkpoint, classes: list[str]) -> None:
    """Load each weight that has its name and shape in `model`, and report the others."""
    wanted = model.state_dict()
    fitting = {
        name: weight
        for name, weight in source.model.items()
        if name in wanted and weight.shape == wanted[name].shape
        if classes == source.classes or not name.startswith("head.")
    }
    if not fitting:
        raise UserError("init_from: none of the checkpoint's weights fits this model.")
    model.load_state_dict(fitting, strict=False)
    log.info(f"Loaded {len(fitting)} of the model's {len(wanted)} tensors from init_from.")
    if fresh := [name for name in wanted if name not in fitting]:
        log.info(f"Not loaded, so newly initialized: {_layers(fresh)}")
    if unused := [name for name in source.model if name not in fitting]:
        log.info(f"In the checkpoint, but not used: {_layers(unused)}")


def _layers(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in names))
