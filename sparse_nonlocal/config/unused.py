"""Settings that other settings leave without effect.

The schema does not refuse them, since defaults and stored configs spell out every key, whether it is used or not.
"""

from collections.abc import Iterator

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.section import as_list, label_of
from sparse_nonlocal.config.training import OptimSettings

PLACEMENT_KEYS = {"attention.after", "model.attention_stages", "train.attention_point"}


def unused_settings(config: TrainConfig) -> dict[str, str]:
    """For each dotted key that is set but has no effect, a message that gives the cause and the remedy."""
    values = config.flattened()
    return {
        key: f"{key}={values[key]} has no effect {reason}"
        for rules in (_of_the_data, _of_the_loss, _of_the_optimizer, _of_the_schedule, _of_attention, _of_the_run)
        for key, reason in rules(config)
        if values.get(key)
    }


def _of_the_data(config: TrainConfig) -> Iterator[tuple[str, str]]:
    if config.batch_size == 1 and getattr(config.data, "mix_mode", None) == "merge":
        yield "data.mix", "with train.batch_size=1, which leaves no two crops to merge. Set data.mix_mode=overlay."


def _of_the_loss(config: TrainConfig) -> Iterator[tuple[str, str]]:
    names, cause = {loss.label for loss in as_list(config.loss)}, f"with loss={label_of(config.loss)}"
    if "cross_entropy" not in names:
        yield "train.label_smoothing", f"{cause}. Set it to 0, or add cross_entropy to the list of losses."
    if not names & {"cross_entropy", "focal"}:
        yield "train.class_balance", f"{cause}. Set it to 0, or add cross_entropy or focal to the list of losses."
        yield "train.class_weights", f"{cause}. Set it to null, or add cross_entropy or focal to the list of losses."


def _of_the_optimizer(config: TrainConfig) -> Iterator[tuple[str, str]]:
    optim = config.optim
    if isinstance(optim, OptimSettings) and not (optim.name == "sgd" and optim.momentum):
        yield "optim.dampening", "without optim=sgd and its momentum. Set it to 0."


def _of_the_schedule(config: TrainConfig) -> Iterator[tuple[str, str]]:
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


def _of_attention(config: TrainConfig) -> Iterator[tuple[str, str]]:
    if config.added_attention:
        yield "model.attention_stages", "with attention.after, which places the blocks instead. Set it to []."
    elif not config.staged_attention:
        reason = "with attention=none. Choose a block, as in attention=nonlocal."
        yield "attention.after", reason
        yield "model.attention_stages", reason
        if getattr(config.model, "network", None) in ("resnet", "unet", "minkunet"):  # others may bring their own
            yield "train.attention_point", reason


def _of_the_run(config: TrainConfig) -> Iterator[tuple[str, str]]:
    train = config.train
    if train.freeze_norm:
        yield "train.sync_norm", "with train.freeze_norm, which leaves no statistics to share. Set it to false."
    # Stopping early takes two validations before the last epoch.
    if train.epochs and train.validate_every > 1 and 2 * train.validate_every >= train.epochs:
        cause = f"with train.validate_every={train.validate_every} in {train.epochs} epochs"
        yield "train.patience", f"{cause}. Validate more often, or set it to null."
    if config.resume not in (None, "auto"):
        yield "init_from", "with resume=FILE, which brings its own weights. Leave one of the two out."
