"""Adding attention blocks to any network of either engine, without changing its code or its state-dict keys."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from sparse_nonlocal.attention.non_local import NonLocal
from sparse_nonlocal.batch.spconv_view import as_sparse, is_spconv_tensor
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.patterns import matches

HOLDER = "added_attention"
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_SPCONV_CONTAINERS = ("SparseSequential", "ConcatTable")


class InsertionPoint(NamedTuple):
    """The output of a module that a block can follow: its channels, its tensor stride and its size."""

    width: int
    stride: int | None  # spconv records none
    voxels: int  # in the mean sample

    def __str__(self) -> str:
        stride = f", stride {self.stride}" if self.stride else ""
        return f"width {self.width}{stride}, {self.voxels:,} voxels"


def add_attention(
    network: nn.Module,
    example: Any,
    after: str | Sequence[str],
    block: Callable[..., nn.Module] = NonLocal,
    **options: Any,
) -> dict[str, nn.Module]:
    """Insert an attention block after each named module of a network, in place. Build the optimizer afterwards.

    Args:
        network: Any module that is built from the layers of either engine, or of spconv.
        example: An input, on which the network is run once to find each module's number of channels.
        after: One or more names from `network.named_modules()`, in which `*` and `**` are wildcards.
        block: The block's class, or any function that is called as `block(channels, **options)`.
        options: The block's further arguments.

    Returns:
        The new blocks, by the name of the module that each follows.
    """
    if isinstance(block, nn.Module) or not callable(block):
        raise UserError(
            f"block must be a class such as attention.NonLocal, built anew for each width, not {block!r:.40}."
        )
    widths = matching_widths(find_places(network, example), [after] if isinstance(after, str) else after)
    return attach_blocks(network, widths, partial(block, **options))


@torch.no_grad()
def find_places(network: nn.Module, example: Any) -> dict[str, InsertionPoint]:
    """Run `network(example)`, and return the modules that a block can follow, in the order in which they finish.

    Those are the modules that return a sparse tensor, with the same number of channels on every call.
    """
    seen: dict[str, list[InsertionPoint | None]] = defaultdict(list)

    def record(name: str, _module: nn.Module, _inputs: Any, out: Any) -> None:
        has_stride, out = not is_spconv_tensor(out), as_sparse(out)
        if not (hasattr(out, "coordinate_map_key") and out.tensor_stride[0] and len(out.F)):
            return seen[name].append(None)
        stride = out.tensor_stride[0] if has_stride else None
        seen[name].append(InsertionPoint(out.F.shape[1], stride, len(out.F) // len(out.C[:, 0].unique())))

    with ExitStack() as undo, torch.random.fork_rng(devices=[]):
        for name, module in network.named_modules():
            undo.callback(setattr, module, "training", module.training)
            if name and HOLDER not in name.split("."):
                undo.enter_context(module.register_forward_hook(partial(record, name)))
        network.eval()(example)
    return {
        name: first
        for name, (first, *rest) in seen.items()
        if first and all(p and p.width == first.width for p in rest)
    }


def matching_widths(places: dict[str, InsertionPoint], patterns: Sequence[str]) -> dict[str, int]:
    """Return the channels of each place that a pattern matches. If a pattern matches none, the error lists them all."""
    unmatched = [pattern for pattern in patterns if not any(matches(pattern, name) for name in places)]
    if unmatched or not patterns:
        cause = (
            f"{unmatched[0]!r} matches no module that gives voxels, always of one width"
            if unmatched
            else "No module is named"
        )
        room = max(map(len, places), default=0)
        rows = (f"\n  {name:{room}}  {place}" for name, place in places.items())
        raise UserError(f"{cause}. `after` can name these, with * and ** as wildcards:{''.join(rows) or ' none'}")
    return {name: place.width for name, place in places.items() if any(matches(pattern, name) for pattern in patterns)}


def attach_blocks(
    network: nn.Module, widths: dict[str, int], make_block: Callable[[int], nn.Module]
) -> dict[str, nn.Module]:
    """Run `make_block(width)` after each module named in `widths`, and return the blocks by those names.

    torch's random state is restored afterwards, so that a seed gives the same run with and without blocks.
    """
    holder, like = _holder(network), next(network.parameters(), torch.empty(0))
    with torch.random.fork_rng(devices=[]):
        blocks = {
            name: _build_block(make_block, name, width).to(like).train(network.training)
            for name, width in widths.items()
        }
    for name, block in blocks.items():
        key = f"after_{name.replace('.', '_')}"
        while key in holder:
            key += "_again"
        network.get_submodule(name).register_forward_hook(_BlockHook(block))
        holder[key] = block
    return blocks


def detach_blocks(network: nn.Module, blocks: Iterable[nn.Module]) -> None:
    """Remove blocks that `attach_blocks` has added."""
    holder, unwanted = _holder(network), set(blocks)
    for key in [key for key, block in holder.items() if block in unwanted]:
        del holder[key]
    for module in network.modules():
        hooks = module._forward_hooks
        for number in [n for n, hook in hooks.items() if isinstance(hook, _BlockHook) and hook.block in unwanted]:
            del hooks[number]


def _build_block(make_block: Callable[[int], nn.Module], name: str, width: int) -> nn.Module:
    try:
        return make_block(width)
    except UserError as error:
        raise UserError(f"After {name}, which is {width} wide: {error}") from error


def _holder(network: nn.Module) -> nn.ModuleDict:
    host = next((module for module in network.modules() if not _is_container(module)), network)
    if not hasattr(host, HOLDER):
        host.add_module(HOLDER, nn.ModuleDict())
    return getattr(host, HOLDER)


def _is_container(module: nn.Module) -> bool:
    """Whether a module would run or list a further child. spconv's containers are known by name, real or ours."""
    return isinstance(module, _CONTAINERS) or any(kind.__name__ in _SPCONV_CONTAINERS for kind in type(module).__mro__)


class _BlockHook:
    """A forward hook that runs a block. It is an object so that a copy of the network gets a copy of the block."""

    def __init__(self, block: nn.Module) -> None:
        self.block = block

    def __call__(self, _module: nn.Module, _inputs: Any, out: Any) -> Any:
        return self.block(out)
