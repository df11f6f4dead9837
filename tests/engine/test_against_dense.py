"""Convolution and pooling against torch's dense operations, on a grid with zeros where there is no voxel."""

import math

import pytest
import torch
import torch.nn.functional as F

import sparse_nonlocal.engine as ME

ORIGIN, SIDE = 12, 24  # the grid covers -12 .. 11, and every stride divides 12

pytestmark = pytest.mark.parametrize(
    ("dimension", "size", "stride", "dilation"),
    [
        (1, 5, 1, 2),
        (1, 4, 3, 1),
        (2, 1, 1, 1),
        (2, 1, 2, 1),
        (2, 2, 1, 2),
        (2, 3, 3, 1),
        (2, (3, 2), (1, 2), (2, 1)),
        (3, 3, 1, 1),
        (3, 2, 2, 1),
        (3, (1, 3, 2), (3, 2, 1), 1),
    ],
)


def grid(features, places, fill=0.0, side=None):
    shape = (3, *(side or [SIDE] * (places.shape[1] - 1)), features.shape[1])
    return features.new_full(shape, fill).index_put(places.unbind(1), features).movedim(-1, 1)


def places(coordinates, stride=1, shift=0):
    spatial = (coordinates[:, 1:] + ORIGIN + torch.tensor(shift)) // torch.tensor(stride)
    return torch.cat([coordinates[:, :1], spatial], 1).long()


def read(dense, places):
    return dense.movedim(1, -1)[places.unbind(1)]


def reach_back(layer):
    """How far below its output voxel a window starts: torch's `padding`."""
    return [n // 2 * d if n % 2 else 0 for n, d in zip(layer.kernel_size, layer.dilation, strict=True)]


def dense_weight(layer):
    """`[out, in, *size]`, from offsets whose first axis varies fastest."""
    kernel = layer.kernel.view(*reversed(layer.kernel_size), layer.in_channels, layer.out_channels)
    return kernel.permute(*reversed(range(kernel.ndim)))


def floored(coordinates, stride):
    cell = torch.tensor([1, *stride])
    return ((coordinates / cell).floor() * cell).int().unique(dim=0)


def test_convolution(cloud, assert_same_with_gradients, dimension, size, stride, dilation):
    features, coordinates = cloud(dimension)
    layer = ME.MinkowskiConvolution(3, 5, size, stride, dilation, bias=True, dimension=dimension).double()
    y = layer(ME.SparseTensor(features, coordinates))
    assert sorted(y.C.tolist()) == floored(coordinates, layer.stride).tolist()
    assert y.tensor_stride == list(layer.stride)

    dense = getattr(F, f"conv{dimension}d")(
        grid(features, places(coordinates)), dense_weight(layer), layer.bias[0], stride, reach_back(layer), dilation
    )
    leaves = features, layer.kernel, layer.bias
    assert_same_with_gradients(y.F, leaves, read(dense, places(y.C, stride)), leaves)


@pytest.mark.parametrize("cached", [True, False], ids=["cached", "generated"])
def test_transposed_convolution(cloud, assert_same_with_gradients, dimension, size, stride, dilation, cached):
    fine = ME.SparseTensor(*cloud(dimension))
    layer = ME.MinkowskiConvolutionTranspose(3, 5, size, stride, dilation, dimension=dimension).double()
    coarse = ME.MinkowskiSumPooling(1, stride, dimension=dimension)(fine)
    features = torch.randn_like(coarse.F, requires_grad=True)
    if cached:
        x = ME.SparseTensor(
            features, coordinate_map_key=coarse.coordinate_map_key, coordinate_manager=coarse.coordinate_manager
        )
    else:
        x = ME.SparseTensor(features, coarse.C, tensor_stride=stride)
    y = layer(x)

    def broadcast(features, weight):
        coarse_grid = grid(features, places(x.C, stride), side=[SIDE // s for s in layer.stride])
        return getattr(F, f"conv_transpose{dimension}d")(coarse_grid, weight, stride=stride, dilation=dilation)

    weight, out_places = dense_weight(layer).transpose(0, 1), places(y.C, shift=reach_back(layer))
    if cached:
        assert torch.equal(y.C, fine.C)
    elif max(layer.stride) > 1:
        reached = broadcast(torch.ones_like(features), torch.ones_like(weight))[:, 0].nonzero()
        assert sorted(out_places.tolist()) == reached.tolist()
    leaves = features, layer.kernel
    assert_same_with_gradients(y.F, leaves, read(broadcast(features, weight), out_places), leaves)


@pytest.mark.parametrize("kind", ["Sum", "Avg", "Max"])
def test_pooling(cloud, assert_same_with_gradients, dimension, size, stride, dilation, kind):
    features, coordinates = cloud(dimension)
    layer = getattr(ME, f"Minkowski{kind}Pooling")(size, stride, dilation, dimension=dimension)
    y = layer(ME.SparseTensor(features, coordinates))
    assert sorted(y.C.tolist()) == floored(coordinates, layer.stride).tolist()

    in_places = places(coordinates, shift=0 if size == stride else reach_back(layer))

    def window_sum(rows):
        ones = rows.new_ones(3, 1, *layer.kernel_size)
        return getattr(F, f"conv{dimension}d")(grid(rows, in_places), ones, None, stride, 0, dilation, groups=3)

    if kind == "Max":
        dense = getattr(F, f"max_pool{dimension}d")(grid(features, in_places, -math.inf), size, stride, 0, dilation)
        dense = dense.clamp(min=torch.finfo(dense.dtype).min)
    else:
        dense = window_sum(features) / (window_sum(torch.ones_like(features)).clamp(min=1) if kind == "Avg" else 1)
    assert_same_with_gradients(y.F, features, read(dense, places(y.C, stride)), features)
