"""The fused batch norm against torch's. test_cpu_platforms.py runs this file again for other processors."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from sparse_nonlocal import engine
from sparse_nonlocal.engine.layers.fused_norm import normalize


class FusedBatchNorm(nn.Module):
    def __init__(self, *arguments, **options):
        super().__init__()
        self.bn = nn.BatchNorm1d(*arguments, **options)

    def forward(self, x, shortcut=None, relu=False):
        return normalize(self.bn, x, shortcut, relu)


def norms(width, **options):
    """Ours with random parameters and statistics, and torch's with the same in float64."""
    ours, theirs = FusedBatchNorm(width, **options), nn.BatchNorm1d(width, **options).double()
    for tensor in ours.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    theirs.load_state_dict(ours.bn.state_dict())
    return ours, theirs


def results(norm, x, shortcut, relu, gradient):
    if isinstance(norm, FusedBatchNorm):
        out = norm(x, shortcut=shortcut, relu=relu)
    else:
        out = norm(x.double()) + (0 if shortcut is None else shortcut)
        out = out.relu() if relu else out
    leaves = [x, *norm.parameters()] + ([] if shortcut is None else [shortcut])
    return out, torch.autograd.grad(out, leaves, gradient.to(out.dtype)), list(norm.buffers())


def assert_same(ours, theirs, *arguments):
    found, expected = results(ours, *arguments), results(theirs, *arguments)
    assert_close(found, expected, rtol=1e-4, atol=1e-4, check_dtype=False, equal_nan=True)


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (7, 3), (256, 16), (257, 17), (1000, 67)])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("add", [True, False])
@pytest.mark.parametrize("relu", [True, False])
def test_values_gradients_and_statistics(rows, width, training, add, relu):
    x, shortcut = (torch.randn(width, rows).T.requires_grad_() for _ in range(2))
    gradient = torch.randn(rows, width)
    untouched = gradient.clone()
    ours, theirs = (norm.train(training) for norm in norms(width))
    assert "sparse_nonlocal_batch_norm" in ours.eval()(x).grad_fn.name(), "the tuned kernels did not run"
    assert_same(ours.train(training), theirs, x, shortcut if add else None, relu, gradient)
    assert torch.equal(gradient, untouched)


@pytest.mark.parametrize(
    "options", [{"momentum": None}, {"momentum": 1}, {"eps": 0.5}, {"affine": False}, {"track_running_stats": False}]
)
def test_options(options):
    ours, theirs = norms(5, **options)
    for training in True, True, False:
        x, shortcut, gradient = torch.randn(3, 300, 5, requires_grad=True)
        assert_same(ours.train(training), theirs.train(training), x, shortcut, True, gradient)


def test_a_large_mean_does_not_swamp_the_variance():
    ours, theirs = norms(3, momentum=1)
    x = torch.randn(5000, 3) + 10_000
    assert_close(ours(x), theirs(x.double()).float(), rtol=0, atol=2e-3)
    assert_close(ours.bn.running_var, theirs.running_var.float())


@pytest.mark.parametrize("training", [True, False])
def test_nan_is_not_hidden_by_the_relu(training):
    x = torch.randn(20, 3)
    x[4, 1] = torch.nan
    ours, theirs = (norm.train(training) for norm in norms(3))
    assert_close(ours(x, relu=True), theirs(x.double()).relu().float(), equal_nan=True)


def test_results_are_the_same_bits_for_any_run_and_thread_count():
    x, shortcut, gradient = torch.randn(3, 5000, 20, requires_grad=True)
    before, found = torch.get_num_threads(), []
    try:
        for count in 1, 2, 2, 3:
            torch.set_num_threads(count)
            found.append(results(FusedBatchNorm(20), x, shortcut, True, gradient))
    finally:
        torch.set_num_threads(before)
    assert_close(found[1:], found[:1] * 3, rtol=0, atol=0)


def test_the_norm_is_torchs_own_class_and_its_hooks_run():
    layer, x = engine.MinkowskiBatchNorm(3), engine.SparseTensor(torch.randn(9, 3), torch.arange(18).reshape(9, 2))
    assert type(layer.bn) is nn.BatchNorm1d
    layer.bn.register_forward_hook(lambda _, __, out: out * 0)
    assert torch.equal(layer(x, shortcut=x).F, x.F)


def test_what_torch_refuses_is_refused():
    with pytest.raises(ValueError, match="more than 1 value"):
        FusedBatchNorm(3)(torch.ones(1, 3))
    with pytest.raises(RuntimeError):
        FusedBatchNorm(3)(torch.ones(5, 4))
    with pytest.raises(RuntimeError):
        FusedBatchNorm(3)(torch.ones(5, 3), shortcut=torch.ones(4, 3))


def test_the_layer_still_adds_and_activates_once_converted_to_sync_batch_norm():
    x = engine.SparseTensor(torch.randn(9, 3), torch.arange(18).reshape(9, 2))
    expected = engine.MinkowskiBatchNorm(3)(x, shortcut=x, relu=True).F
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(engine.MinkowskiBatchNorm(3))
    assert isinstance(converted.bn, nn.SyncBatchNorm)
    assert_close(converted(x, shortcut=x, relu=True).F, expected)
