"""The rules for the attention stages, the loss and the optimizer. They read no file."""

from collections import Counter
from functools import partial

from sparse_nonlocal.config.presets import option_values
from sparse_nonlocal.config.section import names_a_class
from sparse_nonlocal.data.auto.situation import Choice, Rule, Situation

AFFORDABLE_VOXELS = 4096  # Full attention among more voxels takes longer than the rest of the network.
VOXELS_MERGED = 3  # A stage halves the resolution, which merges up to four voxels of a surface.
FINE_TUNING_RATE, HEAD_RATE = 4e-4, 0.01
IMBALANCE = 20  # of the commonest and the rarest class of objects


def attention_stages(situation: Situation) -> Choice:
    """The last two stages of an encoder that have enough voxels, but only where full attention is affordable."""
    data, depth = situation.config.data, len(situation["model.widths"])
    if data.kind == "scenes":
        voxels = situation["data.max_voxels"] // (situation["train.batch_size"] or data.default_batch_size)
    else:
        voxels = situation["data.points"]
    last = depth - (situation["model.network"] == "resnet")  # whose last stage has only a few voxels
    stages = [stage for stage in (last - 1, last) if stage > 0 and voxels / VOXELS_MERGED**stage <= AFFORDABLE_VOXELS]
    reason = f"a block there gets at most about {round(voxels / VOXELS_MERGED ** min(stages or [depth])):,} voxels."
    return Choice(stages or [depth], reason if situation.config.staged_attention else "")


def loss(situation: Situation) -> Choice:
    """Scenes are scored by their mean IoU, and objects by their accuracy."""
    if situation.config.predicts_classes and situation.config.data.kind == "scenes":
        return Choice(["cross_entropy", "lovasz"], "the Lovász loss optimizes the IoU, which helps rare classes.")
    return Choice("cross_entropy")


def label_smoothing(situation: Situation) -> Choice:
    """With class weights, smoothing would teach the rare classes of a scene everywhere."""
    applies = situation.config.predicts_classes and "cross_entropy" in situation.losses
    return Choice(0.1 if applies and situation.config.data.kind != "scenes" else 0.0)


def class_balance(situation: Situation) -> Choice:
    """The weights themselves follow from the counts of all training labels, once the files are prepared."""
    if not (situation.config.predicts_classes and {"cross_entropy", "focal"}.intersection(situation.losses)):
        return Choice(0.0)
    if situation["train.class_weights"]:
        return Choice(0.0, "train.class_weights has your own weights.")
    if situation.config.data.kind == "scenes":
        return Choice(0.5, "a class that is 100 times as rare as another gets 10 times its weight.")
    counts = Counter(item.class_name for item in situation.catalog.items if item.split == "train").values()
    if (ratio := max(counts, default=1) / min(counts, default=1)) > IMBALANCE:
        return Choice(0.25, f"the commonest class has {ratio:.0f} times as many objects as the rarest.")
    return Choice(0.0)


def optimizer(situation: Situation) -> Choice:
    """Muon has been measured with the U-Net. Its steps cost more than they gain with the ResNet's wide kernels."""
    if getattr(situation.config.model, "network", None) == "unet":
        return Choice("muon", "it trains this network further in the same time than AdamW does.")
    return Choice("adamw")


def learning_rate(situation: Situation) -> Choice:
    """At the full rate, a U-Net forgets what it has learned, and a few labels cannot teach it again."""
    if situation.fine_tunes and situation["optim.name"] == "muon" and not situation["optim.schedule"]:
        return Choice(FINE_TUNING_RATE, "a low rate keeps what the pretrained network has learned.")
    return _of_the_optimizer("lr", situation)


def rates(situation: Situation) -> Choice:
    """The head may be new, or its classes may mean something else here."""
    if "optim.lr" in situation.automatic and situation["optim.lr"] == FINE_TUNING_RATE:
        return Choice({"head": HEAD_RATE}, "the last layer has the most to learn.")
    return Choice(None)


def _of_the_optimizer(key: str, situation: Situation) -> Choice:
    if key == "warmup" and situation["optim.schedule"]:
        return Choice(0.0)
    name = "adamw" if names_a_class(situation.config.optim) else situation["optim.name"]
    return Choice(option_values("optim", name)[key])


RULES: dict[str, Rule] = {
    "model.attention_stages": attention_stages,
    "loss": loss,
    "train.label_smoothing": label_smoothing,
    "train.class_balance": class_balance,
    "optim.name": optimizer,
    "optim.lr": learning_rate,
    "optim.rates": rates,
    **{f"optim.{key}": partial(_of_the_optimizer, key) for key in ("warmup", "momentum")},
}
