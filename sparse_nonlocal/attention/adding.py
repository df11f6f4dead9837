"""Adding blocks to any network, of either engine, without touching its code or its own state-dict keys."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from sparse_nonlocal.attention.non_local import NonLocal
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.patterns import matches

HOLDER = "added_attention"
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)  # which would run or list a further child


class InsertionPoint(NamedTuple):
    """What a module gives."""

    width: int
    stride: int
    voxels: int  # in the mean sample


def add_attention(
    network: nn.Module,
    example: Any,
    after: str | Sequence[str],
    block: Callable[..., nn.Module] = NonLocal,
    **options: Any,
) -> dict[str, nn.Module]:
    """Put `block(width, **options)` after each module whose name matches, and return the blocks by those names.

    `network(example)` runs once, to find the widths. Build the optimizer afterwards.
    """
    if isinstance(block, nn.Module) or not callable(block):
        raise UserError(
            f"block must be a class such as attention.NonLocal, built anew for each width, not {block!r:.40}."
        )
    widths = matching_widths(find_places(network, example), [after] if isinstance(after, str) else after)
    return attach_blocks(network, widths, partial(block, **options))


@torch.no_grad()
def find_places(network: nn.Module, example: Any) -> dict[str, InsertionPoint]:
    """The modules that a block can follow, in the order in which they end: all that give voxels of one width."""
    seen: dict[str, list[InsertionPoint | None]] = defaultdict(list)

    def record(name: str, _module: nn.Module, _inputs: Any, out: Any) -> None:
        if not (hasattr(out, "coordinate_map_key") and out.tensor_stride[0] and len(out.F)):
            return seen[name].append(None)
        seen[name].append(InsertionPoint(out.F.shape[1], out.tensor_stride[0], len(out.F) // len(out.C[:, 0].unique())))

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
    unmatched = [pattern for pattern in patterns if not any(matches(pattern, name) for name in places)]
    if unmatched or not patterns:
        cause = (
            f"{unmatched[0]!r} matches no module that gives voxels, always of one width"
            if unmatched
            else "No module is named"
        )
        room = max(map(len, places), default=0)
        rows = (
            f"\n  {name:{room}}  width {p.width}, stride {p.stride}, {p.voxels:,} voxels" for name, p in places.items()
        )
        raise UserError(f"{cause}. `after` can name these, with * and ** as wildcards:{''.join(rows) or ' none'}")
    return {name: place.width for name, place in places.items() if any(matches(pattern, name) for pattern in patterns)}


def attach_blocks(
    network: nn.Module, widths: dict[str, int], make_block: Callable[[int], nn.Module]
) -> dict[str, nn.Module]:
    """torch's random numbers are left as they were, so that a seed gives the same run with and without blocks."""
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
    host = next((module for module in network.modules() if not isinstance(module, _CONTAINERS)), network)
    if not hasattr(host, HOLDER):
        host.add_module(HOLDER, nn.ModuleDict())
    return getattr(host, HOLDER)


class _BlockHook:
    """A hook that is an object, so that a copy or a pickle of the network gets its own block."""

    def __init__(self, block: nn.Module) -> None:
        self.block = block

    def __call__(self, _module: nn.Module, _inputs: Any, out: Any) -> Any:
        return self.block(out)
