"""Convolutions of size 1, which the CPU kernels compute, against torch's matrix product."""

import pytest
import torch
from torch.testing import assert_close

from sparse_nonlocal import engine
from sparse_nonlocal.engine.ops.convolution import pointwise_convolution
from sparse_nonlocal.kernels import bf16_convolutions, cpu

LAYERS = [engine.MinkowskiConvolution, engine.MinkowskiConvolutionTranspose]


def voxels(rows, channels):
    coordinates = torch.stack([torch.zeros(rows, dtype=torch.int64), torch.randperm(rows)], 1)
    return engine.SparseTensor(torch.randn(rows, channels, requires_grad=True), coordinates)


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("rows", [0, 1, 1500])
def test_values_and_two_orders_of_gradients(kind, rows):
    layer, x = kind(20, 35, kernel_size=1, dimension=1), voxels(rows, 20)
    out = layer(x)
    assert "sparse_nonlocal_convolve" in out.F.grad_fn.name(), "the tuned kernels did not run"
    assert out.coordinate_map_key == x.coordinate_map_key

    def derivatives(y):
        first = torch.autograd.grad(y.sin().sum(), (x.F, layer.kernel), create_graph=True)
        return y.float(), first, torch.autograd.grad(first[0].square().sum(), (x.F, layer.kernel))

    assert_close(derivatives(out.F), derivatives(x.F.double() @ layer.kernel.double()), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kind", LAYERS)
@torch.no_grad()
def test_a_norm_is_folded_in(kind):
    layer, norm, x = kind(20, 35, kernel_size=1, dimension=1), engine.MinkowskiBatchNorm(35).eval(), voxels(300, 20)
    norm.bn.running_mean.normal_()
    shortcut = x._with(torch.randn(300, 35))
    out = layer.with_folded_norm(x, None, norm.bn, shortcut, True)
    assert out.coordinate_map_key == x.coordinate_map_key
    assert_close(out.F, (norm.bn(x.F @ layer.kernel) + shortcut.F).relu())


def test_bf16_rounds_the_operands(monkeypatch):
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", True)
    features, weight = torch.randn(50, 32), torch.randn(32, 16)
    with bf16_convolutions():
        assert_close(pointwise_convolution(features, weight), features.bfloat16().float() @ weight.bfloat16().float())


def test_vmap_and_autocast_still_work():
    features, weights = torch.randn(50, 32), torch.randn(3, 32, 16)
    assert_close(torch.vmap(pointwise_convolution, (None, 0))(features, weights), features @ weights)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(pointwise_convolution(features, weights[0]), features @ weights[0])
