"""A table of a network's layers."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn


def summary(model: nn.Module, summary_input: Any) -> tuple[int, int]:
    """Run `model(summary_input)` once, and print each layer's output shape and number of parameters.

    Returns:
        The number of all parameters, and the number of trainable ones.
    """
    table, counts = minkowski_summary_string(model, summary_input)
    print(table)
    return counts


def minkowski_summary_string(model: nn.Module, summary_input: Any) -> tuple[str, tuple[int, int]]:
    """Return the table that `summary` prints, and the two counts that it returns."""
    rows = [("Layer", "Type", "Output", "Parameters")]

    def record(name: str, layer: nn.Module, _: Any, out: Any) -> None:
        count = sum(parameter.numel() for parameter in layer.parameters(recurse=False))
        rows.append((name, type(layer).__name__, str(list(getattr(out, "shape", ()))), f"{count:,}"))

    with ExitStack() as hooks, torch.no_grad():
        for name, layer in model.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(record, name or "(all)")))
        model(summary_input)
    total = sum(parameter.numel() for parameter in model.parameters())
    trainable = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, f"{total:,} parameters, {trainable:,} of them trainable"]), (total, trainable)
