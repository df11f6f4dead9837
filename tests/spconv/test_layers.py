import gc
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sparse_nonlocal import batch, engine, spconv
from sparse_nonlocal.attention import GlobalContext, MultiHead, NonLocal, Serialized, SqueezeExcite
from sparse_nonlocal.spconv.geometry import voxels_of
from tests.spconv.cases import SEEDS, random_input, random_window


def line(cells, values, size=8):
    indices = torch.tensor([[0, cell] for cell in cells], dtype=torch.int32).view(-1, 2)
    return spconv.SparseConvTensor(torch.tensor(values, dtype=torch.float32).view(-1, 1), indices, [size], 1)


def at(dense, x):
    return dense.movedim(1, -1)[x.indices.long().unbind(1)]


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("kind", ["SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv"])
def test_results_and_gradients_are_those_of_dense_convolutions(kind, ndim):
    forward, transposed = getattr(F, f"conv{ndim}d"), getattr(F, f"conv_transpose{ndim}d")
    for seed in SEEDS[:6]:
        random = np.random.default_rng(seed)
        x, window = (
            random_input(spconv, random, ndim, dtype=torch.float64),
            random_window(random, ndim, kind == "SubMConv"),
        )
        size, stride, padding, dilation = window.values()
        if kind == "SparseInverseConv":
            x = getattr(spconv, f"SparseMaxPool{ndim}d")(**window, indice_key="a")(x)
            window = {"kernel_size": size, "indice_key": "a"}
        layer, features = getattr(spconv, f"{kind}{ndim}d")(3, 4, **window).double(), x.features.requires_grad_()
        out, weight = layer(x), layer.weight.movedim(-1, 1)
        if kind == "SubMConv":
            dense = forward(x.dense(), weight, layer.bias, 1, "same", dilation)
        elif kind == "SparseConv":
            dense = forward(x.dense(), weight, layer.bias, stride, padding, dilation)
            assert list(dense.shape[2:]) == out.spatial_shape
            touched = forward(x.dense().ne(0).double(), torch.ones_like(weight), None, stride, padding, dilation)[:, 0]
            assert sorted(touched.nonzero().tolist()) == sorted(out.indices.tolist())
        else:  # An inverse layer also has outputs that no window held.
            padded = F.pad(x.dense(), [0, 3] * ndim)
            dense = transposed(padded, weight.transpose(0, 1), layer.bias, stride, padding, 0, 1, dilation)
        direction, inputs = torch.randn_like(out.features), [features, layer.weight, layer.bias]
        found, expected = ([y, *torch.autograd.grad(y, inputs, direction)] for y in (out.features, at(dense, out)))
        torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("stride", [(2, 2), (3, 2), (4, 1)])
@pytest.mark.parametrize("shape", [(12, 12), (13, 12), (12, 11)])
def test_windows_that_lie_edge_to_edge_drop_the_cells_beyond_the_last(stride, shape):
    dense = torch.randn(2, *shape, 3) * (torch.rand(2, *shape, 1) < 0.3)
    dense[:, -1, -1] = 1
    layer = spconv.SparseConv2d(3, 4, stride, stride, bias=False)
    expected = F.conv2d(dense.movedim(-1, 1), layer.weight.movedim(-1, 1), stride=stride)
    out = layer(spconv.SparseConvTensor.from_dense(dense))
    torch.testing.assert_close(out.dense(), expected)
    assert len(out.indices) == expected.any(1).sum()


def test_gradients_in_four_dimensions():
    indices = torch.tensor(np.argwhere(np.random.default_rng(0).random((1, 3, 3, 3, 3)) < 0.2), dtype=torch.int32)
    layers = (
        spconv.SubMConv4d(2, 2, 3),
        spconv.SparseConv4d(2, 2, 2, indice_key=1),
        spconv.SparseInverseConv4d(2, 1, 2, 1),
    )
    network, features = (
        spconv.SparseSequential(*layers).double(),
        torch.randn(len(indices), 2).double().requires_grad_(),
    )
    assert torch.autograd.gradcheck(
        lambda f: network(spconv.SparseConvTensor(f, indices, [3] * 4, 1)).features, features
    )


def test_poolings_ignore_empty_cells():
    x = line([3, 2, 4, 0], [-1, -2, 3, -4])
    assert spconv.SparseMaxPool1d(2)(x).dense().flatten().tolist() == [-4, -1, 3, 0]
    assert spconv.SparseAvgPool1d(3, 2, 1)(x).dense().flatten().tolist() == [-4, -1.5, 1, 0]
    x.batch_size = 2
    assert spconv.SparseGlobalMaxPool()(x).tolist() == [[3], [0]]
    assert spconv.SparseGlobalAvgPool()(x).tolist() == [[-1], [0]]


def test_rows_that_share_a_voxel_keep_their_own_centre():
    layer = spconv.SubMConv1d(1, 1, 3, bias=False)
    layer.weight.data = torch.tensor([1.0, 10, 100]).view(1, 3, 1)
    assert layer(line([3, 2, 3, 4], [1, 2, 3, 4])).features.flatten().tolist() == [412, 120, 432, 41]


def test_no_voxels_pass_through_a_network():
    layers = spconv.SparseConv1d(1, 2, 1, 2, indice_key="a"), nn.BatchNorm1d(2), spconv.SubMConv1d(2, 2, 3)
    network = spconv.SparseSequential(*layers, spconv.SparseMaxPool1d(2), spconv.SparseConvTranspose1d(2, 3, 2, 2))
    for x in line([], []), line([1], [1]):
        assert torch.equal(network(x).dense(), torch.zeros(1, 3, 4))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_maps_follow_indices_that_change_and_go_with_them(mode):
    layer = spconv.SubMConv1d(1, 1, 3, indice_key="a")
    with mode():
        x = layer(line([0, 1], [1, 2]))
        x.indices.numpy()[1, 1] = 5
        assert torch.equal(layer(x).features, layer(line([0, 5], x.features.flatten().tolist())).features)
    voxels = weakref.ref(voxels_of(x.indices))
    del x
    gc.collect()
    assert voxels() is None


def test_tables_sums_and_dense_tensors():
    x, other = line([3, 2], [1, 2]), line([5, 2], [7, 8])
    branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseSequential(nn.Hardtanh()))
    assert spconv.SparseSequential(branches, spconv.JoinTable())(x).features.tolist() == [[1, 1], [2, 1]]
    assert spconv.SparseSequential(branches, spconv.AddTable(), spconv.ToDense())(x).flatten().tolist()[2:4] == [3, 2]
    assert torch.equal(spconv.functional.sparse_add(x, other).dense(), x.dense() + other.dense())
    assert torch.equal(spconv.SparseConvTensor.from_dense(x.dense(channels_first=False)).dense(), x.dense())
    with pytest.raises(ValueError, match="AddTableMisaligned"):
        spconv.AddTable()([x, other])


def test_a_voxel_s_padding_is_the_mean_of_its_points():
    voxels, _, counts = spconv.utils.PointToVoxel([1], [0, 2], 1, 5, 3)(
        torch.tensor([[0.25], [1.5], [0.75]]), True, True
    )
    assert (voxels[..., 0].tolist(), counts.tolist()) == ([[0.25, 0.75, 0.5], [1.5] * 3], [2, 1])


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [spconv.SubMConv1d(1, 1, 2)], "odd kernel_size"),
        (lambda: [spconv.SubMConv1d(2, 1, 3)], "takes 2 channels"),
        (lambda: [spconv.SubMConv2d(1, 1, 3)], r"indices of \[2, 3\]"),
        (lambda: [spconv.SparseConv1d(1, 1, 9)], "too small"),
        (lambda: [spconv.SparseInverseConv1d(1, 1, 2, "a")], "needs an earlier regular"),
        (lambda: [spconv.SparseMaxPool1d(2, indice_key="a")] * 2, "is taken"),
        (lambda: [spconv.SparseMaxPool1d(2, indice_key="a"), spconv.SparseInverseConv1d(1, 1, 3, "a")], "kernel_size"),
    ],
)
def test_mistakes_are_named(layers, message):
    with pytest.raises(AssertionError, match=message):
        spconv.SparseSequential(*layers())(line([1, 2], [1, 2]))


@pytest.mark.parametrize("kind", [NonLocal, MultiHead, Serialized, GlobalContext, SqueezeExcite])
def test_a_block_does_what_it_does_on_the_engine_s_tensors(kind):
    x, block = random_input(spconv, np.random.default_rng(0), 3, channels=32), kind(32)
    nn.init.ones_(block.gamma)
    expected = block(engine.SparseTensor(x.features, x.indices)).F
    assert not torch.allclose(expected, x.features)
    torch.testing.assert_close(spconv.SparseSequential(block)(x).features, expected)


def test_batch_operations():
    x = random_input(spconv, np.random.default_rng(0), 2)
    twin = engine.SparseTensor(x.features, x.indices)
    for run in (
        lambda x: batch.merge(x, batch.split(x).softmax(2)),
        lambda x: batch.unpad(x, batch.pad(x)[0].cumsum(2)),
        lambda x: batch.attend(x, x, x),
        lambda x: batch.with_features(x, batch.pool(x, "mean")[:1].expand(len(twin), 3)),
    ):
        torch.testing.assert_close(run(x).features, run(twin).F)
