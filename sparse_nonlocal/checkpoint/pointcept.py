"""The weights of Point Transformer V3 as its authors' code, Pointcept, stores them."""

import re

from torch import Tensor, nn

from sparse_nonlocal.errors import UserError

__all__ = ["from_pointcept"]

# The options under which `PTv3` computes what such weights were trained for.
OPTIONS = {"as_pointcept": True, "norm_eps": 1e-3, "norm_momentum": 0.01}

_STEM = "embedding.stem.conv.weight"
_STAGE = re.compile(r"(?P<side>enc|dec)\.(?:enc|dec)(?P<level>\d+)\.(?:block(?P<block>\d+)\.)?(?P<layer>.+)")
_OUTSIDE_STAGES = {
    "embedding.stem.conv": "stem.entry.unit.0",
    "embedding.stem.norm": "stem.entry.unit.1.bn",
    "seg_head": "head",
}
_IN_BLOCKS = {
    "cpe.0": "convolution",
    "cpe.1": "position.0",
    "cpe.2": "position.1",
    "norm1.0": "attention.norm",
    "attn.qkv": "attention.qkv",
    "attn.proj": "attention.out",
    "norm2.0": "mlp.0",
    "mlp.0.fc1": "mlp.1",
    "mlp.0.fc2": "mlp.3",
}
_IN_ENTRIES = {
    "down.proj": "linear.linear",
    "down.norm.0": "norm.bn",
    "up.proj.0": "coarse.unit.0",
    "up.proj.1": "coarse.unit.1.bn",
    "up.proj_skip.0": "fine.unit.0",
    "up.proj_skip.1": "fine.unit.1.bn",
}
_NORM_AFTER = {"linear.linear": "norm.bn", "unit.0": "unit.1.bn"}


def is_from_pointcept(weights: dict[str, Tensor]) -> bool:
    """Return whether a state dict is that of Pointcept's `PT-v3m1`, by itself or in a segmentor."""
    return any(_unwrapped(name) == _STEM for name in weights)


def from_pointcept(weights: dict[str, Tensor], *, leading_ones: bool = False) -> dict[str, Tensor]:
    """Convert the state dict of the authors' Point Transformer V3 into that of `PTv3(..., as_pointcept=True)`.

    Args:
        weights: The state dict of Pointcept's `PT-v3m1`, by itself or in a `DefaultSegmentorV2`.
        leading_ones: Whether to add a first input channel with zero weights, for the ones that `snl-train` puts there.

    Returns:
        The converted state dict.

    Raises:
        UserError: If the weights are those of a variant with other layers.
    """
    weights = {_unwrapped(name): tensor for name, tensor in weights.items()}
    decoder_stages = len({name.split(".")[1] for name in weights if name.startswith("dec.")})
    converted = {}
    for name, tensor in weights.items():
        layer, _, kind = name.rpartition(".")
        ours = _renamed(layer, decoder_stages)
        if ours is None:
            raise UserError(
                f"These Point Transformer V3 weights have {name}, which PTv3 has no place for. Variants with relative "
                "positional encoding (enable_rpe) or with a norm for each data set (pdnorm) cannot be loaded."
            )
        if tensor.dim() == 5:  # spconv's [out, x, y, z, in], and x changes fastest among the engines' offsets
            kind, tensor = "kernel", tensor.permute(3, 2, 1, 4, 0).flatten(0, 2)
        elif tensor.dim() == 2 and ours.endswith("unit.0"):
            kind, tensor = "kernel", tensor.T
        elif kind == "bias" and ours.endswith("convolution"):
            tensor = tensor[None]
        converted[f"{ours}.{kind}"] = (
            nn.functional.pad(tensor, (0, 0, 1, 0)) if leading_ones and name == _STEM else tensor
        )
    return _without_biases_before_norms(converted)


def _unwrapped(name: str) -> str:
    return name.removeprefix("module.").removeprefix("backbone.")


def _renamed(layer: str, decoder_stages: int) -> str | None:
    if not (found := _STAGE.fullmatch(layer)):
        return _OUTSIDE_STAGES.get(layer)
    level = int(found["level"])
    if found["side"] == "dec":
        stage = f"decoder.{decoder_stages - 1 - level}"
    else:
        stage = f"encoder.{level - 1}" if level else "stem"
    part, names = (f"blocks.{found['block']}", _IN_BLOCKS) if found["block"] else ("entry", _IN_ENTRIES)
    return f"{stage}.{part}.{names[found['layer']]}" if found["layer"] in names else None


def _without_biases_before_norms(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A bias before a BatchNorm only moves its mean, even across a maximum."""
    for layer, norm in _NORM_AFTER.items():
        for name in [name for name in weights if name.endswith(f"{layer}.bias")]:
            mean = f"{name.removesuffix(f'{layer}.bias')}{norm}.running_mean"
            weights[mean] = weights[mean] - weights.pop(name)
    return weights
