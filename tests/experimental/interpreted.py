"""What test_tiled.py runs in the process that has Triton's interpreter."""

import copy

import torch

from sparse_nonlocal import engine
from sparse_nonlocal.engine.layers.fused_norm import normalize
from sparse_nonlocal.experimental.passes import PrefetchingPasses
from sparse_nonlocal.kernels import chosen_kernels
from sparse_nonlocal.runtime.network import Network


def with_choice(choice, function, *arguments):
    with chosen_kernels(choice):
        return function(*copy.deepcopy(arguments))


def norm_results(norm, x, shortcut, relu, gradient):
    leaves = [tensor.requires_grad_() for tensor in (x, shortcut) if tensor is not None]
    out = normalize(norm, x, shortcut, relu)
    gradients = torch.autograd.grad(out, [*leaves, *norm.parameters()], gradient)
    return "sparse_nonlocal" in out.grad_fn.name(), [out.detach(), *gradients, *norm.buffers()]


def network_results(network, features, coordinates):
    logits = network(engine.SparseTensor(features, coordinates))
    gradients = torch.autograd.grad(logits.sin().sum(), list(network.parameters()))
    with torch.no_grad():
        return logits.detach(), gradients, network.eval()(engine.SparseTensor(features, coordinates))


def padded_results(network, features, coordinates):
    """As a CUDA graph would get its batch: after a smaller one, which gives the plan."""
    passes = PrefetchingPasses(Network(network, engine.SparseTensor), pads=True)
    with chosen_kernels("reference"):
        passes(passes.prepare(coordinates[:20], features[:20]))
    for rows in 20, None:
        x = passes.prepare(coordinates[:rows], features[:rows])
    assert len(x) > len(features)
    logits = passes(x)[: len(features)]
    return logits.detach(), torch.autograd.grad(logits.sin().sum(), list(network.parameters()))
