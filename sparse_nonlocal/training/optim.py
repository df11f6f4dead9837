"""The optimizer: which parameters it changes, and how fast."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from sparse_nonlocal.attention.adding import HOLDER
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.config.training import AnyOptim, CustomOptim
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.training.muon import Muon
from sparse_nonlocal.utils.patterns import matches_within

PRODUCTS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Embedding)


def build_optimizer(model: nn.Module, settings: AnyOptim, state: Any = None) -> torch.optim.Optimizer:
    """Each group's `lr` is its peak. `state` is the state dict of a run to resume."""
    groups = _groups(model, settings, state)
    peaks = [group["lr"] for group in groups]
    optimizer: torch.optim.Optimizer
    if isinstance(settings, CustomOptim):
        optimizer = instantiate(settings.target | {"lr": settings.lr}, groups)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise UserError(f"optim: {settings.label} is no torch.optim.Optimizer.")
    elif settings.name == "sgd":
        momentum, dampening = settings.momentum, settings.dampening
        nesterov = momentum > 0 and not dampening  # torch has no dampened form of it
        optimizer = torch.optim.SGD(groups, settings.lr, momentum, dampening, nesterov=nesterov, fused=True)
    elif settings.name == "muon":
        kernels = [p for name, p in model.named_parameters() if name.rpartition(".")[2] == "kernel" and p.ndim == 3]
        optimizer = Muon(groups, kernels, settings.lr, settings.momentum)
    else:
        optimizer = torch.optim.AdamW(groups, settings.lr, betas=(settings.momentum, 0.999), fused=True)
    if state:
        optimizer.load_state_dict(state)
        for group, peak in zip(optimizer.param_groups, peaks, strict=True):
            group["lr"] = peak
            group.pop("initial_lr", None)  # a schedule starts anew, and catches up
    return optimizer


def freeze(model: nn.Module, patterns: list[str]) -> list[nn.Module]:
    """Return the modules that are frozen whole."""
    frozen = _chosen(model, "frozen", patterns)
    for name in frozen:
        model.get_parameter(name).requires_grad_(False)
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise UserError("All of the model's parameters are frozen, so there is nothing to train.")
    return [module for name, module in model.named_modules() if any(_is_in(p, name) for p in patterns)]


def _groups(model: nn.Module, settings: AnyOptim, state: Any) -> list[dict[str, Any]]:
    """Matrices and then the rest, at `lr`; and then the same for each of `rates`."""
    parameters, rates = dict(model.named_parameters()), settings.rates or {}
    pattern_of = _chosen(model, "rates", rates)
    decayed = {name for name in parameters if _decays(model, name)}
    if state and not rates and len(state["param_groups"][0]["params"]) != len(decayed):
        decayed = {name for name, p in parameters.items() if p.ndim > 1}  # a run of release 0.1.0 goes on as it began
    return [
        {
            "params": [p for n, p in parameters.items() if pattern_of.get(n) == pattern and (n in decayed) == decays],
            "lr": rate,
            "weight_decay": settings.weight_decay if decays or settings.decay_all else 0.0,
        }
        for pattern, rate in [(None, settings.lr), *rates.items()]
        for decays in (True, False)
    ]


def _chosen(model: nn.Module, key: str, patterns: Iterable[str]) -> dict[str, str]:
    """For each parameter that any pattern matches, the last that does."""
    names = [name for name, _ in model.named_parameters()]
    chosen: dict[str, str] = {}
    for pattern in patterns:
        if not (found := [name for name in names if _is_in(pattern, name)]):
            parts = dict.fromkeys(".".join(name.split(".")[:2]) for name in names)
            raise UserError(f"optim.{key}: {pattern!r} matches no parameter. They are in {', '.join(parts)}.")
        chosen |= dict.fromkeys(found, pattern)
    return chosen


def _is_in(pattern: str, name: str) -> bool:
    """Added blocks are no part of the module that happens to hold them."""
    return matches_within(pattern, name[max(name.find(HOLDER), 0) :])


def _decays(model: nn.Module, name: str) -> bool:
    """By default only matrices do. Decay would pull a norm's scale or a block's gamma to zero, switching it off."""
    path, _, own_name = name.rpartition(".")
    owner, parameter = model.get_submodule(path), model.get_parameter(name)
    if own_name == "bias" or parameter.ndim < 2 or isinstance(owner, nn.LayerNorm | nn.RMSNorm):
        return False
    # MinkowskiEngine keeps its vectors as [1, channels]. A product with one input or output has that shape too.
    return parameter.squeeze().ndim > 1 or own_name == "kernel" or isinstance(owner, PRODUCTS)
