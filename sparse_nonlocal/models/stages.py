"""What the networks share: the types of their settings, the checks of their sizes, and their attention blocks."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import torch
from torch import nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models.blocks import SparseTensor

AttentionFactory = Callable[[int], nn.Module]  # builds a block for a number of channels


class Bounds:
    """The limits of a setting, as the keywords of pydantic's `Field`. Networks must import without pydantic."""

    def __init__(self, **limits: float) -> None:
        self.limits: dict[str, Any] = limits

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[kind, Field(**self.limits)])


# A network's keyword-only parameters are its config keys, which `config.model` checks against these annotations.
Width = Annotated[int, Bounds(ge=1, le=8192)]
Widths = Annotated[Sequence[Width], Bounds(min_length=1, max_length=10)]
Depth = Annotated[int, Bounds(ge=0, le=100)]
Stages = Sequence[Annotated[int, Bounds(ge=1)]]
KernelSize = Literal[1, 3, 5, 7]
DropRate = Annotated[float, Bounds(ge=0, lt=1)]
NormMomentum = Annotated[float, Bounds(gt=0, le=1)]
NormEps = Annotated[float, Bounds(gt=0)]


class StageAttention(nn.ModuleDict):
    """An attention block for each of `stages`, which are counted from 1 and have `widths` channels.

    The blocks are initialized from a fork of the random state, so the rest of the network has the same initial weights
    with and without them.
    """

    def __init__(self, make_block: AttentionFactory | None, stages: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        if make_block is None:
            return
        if not stages or not set(stages) <= set(range(1, len(widths) + 1)):
            raise UserError(f"attention_stages must name stages 1 to {len(widths)}, not {list(stages)}")
        with torch.random.fork_rng(devices=[]):
            self.update({f"stage{stage}": make_block(widths[stage - 1]) for stage in sorted(stages)})

    def after(self, stage: int, x: SparseTensor) -> SparseTensor:
        """Apply the block that follows `stage`, if there is one."""
        name = f"stage{stage}"
        return self[name](x) if name in self else x


def require_stages(widths: Sequence[int], **others: Sequence[int]) -> None:
    """Refuse lists of sizes that differ in length from `widths`, or that hold a size below 1."""
    for name, sizes in {"widths": widths, **others}.items():
        if len(sizes) != len(widths) or min(sizes, default=0) < 1:
            raise UserError(f"{name} must give each stage of widths {list(widths)} a size above 0, not {list(sizes)}")


def require_at_least(least: int, **options: int) -> None:
    """Refuse any of `options` that is below `least`."""
    for name, value in options.items():
        if value < least:
            raise UserError(f"{name} must be at least {least}, not {value}")


def require_voxels(x: SparseTensor) -> None:
    """Refuse an empty sparse tensor."""
    if not torch.compiler.is_exporting() and not len(x):  # MinkowskiEngine would crash the process
        raise UserError("The network was given no voxels.")
