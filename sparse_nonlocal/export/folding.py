"""Folding each batch norm into the convolution or the linear layer before it."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.layers.convolution import MinkowskiConvolutionBase

Run = Callable[[nn.Module], Tensor]
Pair = tuple[str, str]


@torch.no_grad()
def with_folded_norms(network: nn.Module, run: Run) -> nn.Module:
    """Return a copy of `network` with its batch norms folded. `run(network)` must return its output on a fixed input.

    A norm is left alone if folding it changes that output, as it does when another layer reads the norm's input too.
    """

    def keeps_the_result(pairs: list[Pair]) -> bool:
        return bool((run(_folded(network, pairs)) - expected).abs().max() <= 1e-4 * expected.abs().max())

    expected, pairs = run(network), _pairs(network, run)
    if not keeps_the_result(pairs):
        pairs = [pair for pair in pairs if keeps_the_result([pair])]
    return _folded(network, pairs)


def _pairs(network: nn.Module, run: Run) -> list[Pair]:
    products: list[tuple[Tensor, str]] = []
    pairs: dict[str, str] = {}

    def record_product(name: str, _layer: nn.Module, _inputs: Any, out: Any) -> None:
        products.append((getattr(out, "F", out), name))

    def record_norm(name: str, _norm: nn.Module, inputs: tuple[Tensor]) -> None:
        pairs.update({product: name for features, product in products if features is inputs[0] and features.ndim == 2})

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if isinstance(module, nn.Linear | MinkowskiConvolutionBase):
                hooks.enter_context(module.register_forward_hook(partial(record_product, name)))
            elif isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm) and module.running_mean is not None:
                hooks.enter_context(module.register_forward_pre_hook(partial(record_norm, name)))
        run(network)
    return [(product, norm) for norm, product in {norm: product for product, norm in pairs.items()}.items()]


def _folded(network: nn.Module, pairs: list[Pair]) -> nn.Module:
    network = copy.deepcopy(network)
    for product, name in pairs:
        layer: Any = network.get_submodule(product)
        norm: Any = network.get_submodule(name)
        scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
        centred = (0 if layer.bias is None else layer.bias) - norm.running_mean
        bias = centred * scale + (norm.bias if norm.affine else 0)
        if isinstance(layer, nn.Linear):
            layer.weight = nn.Parameter(layer.weight * scale[:, None])
        else:
            layer.kernel = nn.Parameter(layer.kernel * scale)
        layer.bias = nn.Parameter(bias)
        network.set_submodule(name, nn.Identity().eval())
    return network
