"""Checks that a resumed run has the same settings and the same data as before."""

from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.errors import UserError

_NAMES_SHOWN = 3


def require_resumable(config: TrainConfig, resumed: Checkpoint) -> None:
    """Refuse a config that differs from the checkpoint's in a key that is not `Role.RESUMABLE`."""
    if listing := _changes(config.as_stored(), resumed, free=Role.RESUMABLE):
        raise UserError(
            "These settings cannot change on resume. To go on with the run's own, leave them out, with any config= "
            f"that names them. To start a new run, use init_from=FILE.{listing}"
        )
    if not resumed.training:
        raise UserError("The checkpoint has no optimizer state to resume from. Start a new run with init_from=FILE.")


def require_unchanged(config: TrainConfig, finished: Checkpoint) -> None:
    """Refuse new settings for a run that has no step left, whose record would then name settings that it never used."""
    if listing := _changes(config, finished, free=Role.NOT_COMPARED):
        raise UserError(
            "The run has finished, so these changes would have no effect. To train on with them, also raise "
            f"train.epochs or train.steps. To start a new run, use init_from=FILE.{listing}"
        )


def _changes(config: TrainConfig, stored: Checkpoint, free: Role) -> str:
    """A line for each key that differs, unless it has the role `free`."""
    now, before, exempt = config.flattened(), stored.config.flattened(), keys_with(free, TrainConfig)
    changed = [key for key in now | before if now.get(key) != before.get(key) and key not in exempt]
    return "".join(f"\n  {key}: was {before.get(key)}, is now {now.get(key)}" for key in changed)


def require_same_data(now: Checkpoint, resumed: Checkpoint) -> None:
    """Refuse to resume if the classes, the lists of files or the content of a file have changed."""
    if now.classes != resumed.classes:
        raise UserError(f"Cannot resume: the classes were {resumed.classes}, and are now {now.classes}.")
    for split in ("train", "val"):
        if resumed.fingerprints.get(split) != now.fingerprints[split]:
            raise UserError(
                f"Cannot resume: the files of the {split} split have changed. To start a new run, use init_from=FILE."
            )
    if edited := [name for name, digest in now.digests.items() if resumed.digests.get(name, digest) != digest]:
        names = ", ".join(edited[:_NAMES_SHOWN]) + (", ..." if len(edited) > _NAMES_SHOWN else "")
        raise UserError(
            f"Cannot resume: the content of {len(edited):,} of the training and validation files, or of their label "
            f"files, has changed: {names}. Restore them, or start a new run with init_from=FILE."
        )
