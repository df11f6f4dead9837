"""Finds settings that have no effect because of other settings.

The schema does not refuse them, since defaults and stored configs spell out every key, whether it is used or not.
"""

from collections.abc import Iterator

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.model import CustomModel
from sparse_nonlocal.config.section import as_list, label_of, names_a_class
from sparse_nonlocal.config.tasks import KEYS_OF_TASKS
from sparse_nonlocal.config.training import OptimSettings

PLACEMENT_KEYS = {"attention.after", "model.attention_stages", "train.attention_point"}


def unused_settings(config: TrainConfig) -> dict[str, str]:
    """Return a message with the cause and the remedy for each dotted key that is set but has no effect."""
    values = config.flattened() | {"loss": label_of(config.loss)}
    all_rules = _data_rules, _ground_rules, _loss_rules, _optimizer_rules, _schedule_rules, _attention_rules, _run_rules
    return {
        key: f"{key}={values[key]} has no effect {reason}"
        for rules in all_rules
        for key, reason in rules(config)
        if values.get(key)
    }


def _data_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    for task, keys in KEYS_OF_TASKS.items() if not names_a_class(config.task) else ():
        for key in keys if task != config.task.label else ():
            yield f"data.{key}", f"with the task {config.task.label}. Set task={task}, or leave the key out."
    if config.batch_size == 1 and getattr(config.data, "mix_mode", None) == "merge":
        yield "data.mix", "with train.batch_size=1, which leaves no two crops to merge. Set data.mix_mode=overlay."


def _ground_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    classes = getattr(config.data, "classes", None) or {}
    if classes and not any(name.lower() == "ground" or 2 in codes for name, codes in classes.items()):
        for key in ("data.ground_tolerance", "data.check_ground", "data.vegetation_heights"):
            yield key, "without a class that is named ground or has the code 2. Leave it out."
    if not any({3, 4, 5} <= set(codes) for codes in classes.values()):
        yield "data.vegetation_heights", "unless data.classes joins the codes 3, 4 and 5 in one class. Set it to []."


def _loss_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    if not config.predicts_classes:
        for key in ("loss", "train.label_smoothing", "train.class_balance", "train.class_weights"):
            yield key, f"with the task {config.task.label}, which computes its own loss. Leave {key} out."
        return
    names, cause = {loss.label for loss in as_list(config.loss)}, f"with loss={label_of(config.loss)}"
    if "cross_entropy" not in names:
        yield "train.label_smoothing", f"{cause}. Set it to 0, or add cross_entropy to the list of losses."
    if not names & {"cross_entropy", "focal"}:
        yield "train.class_balance", f"{cause}. Set it to 0, or add cross_entropy or focal to the list of losses."
        yield "train.class_weights", f"{cause}. Set it to null, or add cross_entropy or focal to the list of losses."


def _optimizer_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    optim = config.optim
    if isinstance(optim, OptimSettings) and not (optim.name == "sgd" and optim.momentum):
        yield "optim.dampening", "without optim=sgd and its momentum. Set it to 0."


def _schedule_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    schedule = config.optim.schedule
    if schedule:
        yield "optim.warmup", "with optim.schedule, which replaces the warm-up. Set it to 0."
    if schedule and config.optim.curve != "cosine":
        yield "optim.curve", "with optim.schedule, which replaces the curve. Set it to cosine."
    if schedule and "max_lr" in schedule:
        for key in ("optim.lr", "optim.rates"):
            yield key, "with optim.schedule.max_lr. Leave max_lr out: it is then taken from optim.lr and optim.rates."
    if not schedule and config.optim.schedule_every == "epoch":
        yield "optim.schedule_every", "without optim.schedule. Set it to step, or give a schedule."


def _attention_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    if config.added_attention:
        yield "model.attention_stages", "with attention.after, which places the blocks instead. Set it to []."
    elif not config.staged_attention:
        reason = "with attention=none. Choose a block, as in attention=nonlocal."
        yield "attention.after", reason
        yield "model.attention_stages", reason
        if not isinstance(config.model, CustomModel):  # which may have blocks of its own
            yield "train.attention_point", reason


def _run_rules(config: TrainConfig) -> Iterator[tuple[str, str]]:
    train = config.train
    if train.freeze_norm:
        yield "train.sync_norm", "with train.freeze_norm, which leaves no statistics to share. Set it to false."
    # Stopping early takes two validations before the last epoch.
    if train.epochs and train.validate_every > 1 and 2 * train.validate_every >= train.epochs:
        cause = f"with train.validate_every={train.validate_every} in {train.epochs} epochs"
        yield "train.patience", f"{cause}. Validate more often, or set it to null."
    if config.resume not in (None, "auto"):
        yield "init_from", "with resume=FILE, which brings its own weights. Leave one of the two out."
