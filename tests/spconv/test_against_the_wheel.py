"""Forward passes against spconv's CPU wheel, which is right only on one thread and cannot run backward."""

import importlib
import os

import numpy as np
import pytest
import torch

from sparse_nonlocal import add_attention, batch
from sparse_nonlocal import spconv as ours
from sparse_nonlocal.attention import NonLocal
from sparse_nonlocal.errors import UserError
from tests.spconv.cases import SEEDS, assert_same_by_coordinate, random_input, random_window


@pytest.fixture
def real():
    if not os.environ.get("CI"):
        pytest.importorskip("spconv")
    importlib.import_module("spconv.pytorch.utils")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.no_grad():
        yield importlib.import_module("spconv.pytorch")
    torch.set_num_threads(threads)


def compare(real, build, seed, ndim):
    outputs = []
    for library in (ours, real):
        random = np.random.default_rng([seed, ndim])
        torch.manual_seed(seed)
        outputs.append((network := build(library, random))(random_input(library, random, ndim)))
        outputs.append(network.state_dict())
    torch.testing.assert_close(outputs[1], outputs[3])  # The same seed gives the same weights, in the same layout.
    assert_same_by_coordinate(outputs[0], outputs[2])


@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", ["SubMConv", "SparseConv", "SparseConvTranspose"])
def test_convolutions(real, kind, ndim):
    def build(library, random):
        return getattr(library, f"{kind}{ndim}d")(3, 5, **random_window(random, ndim, odd=kind == "SubMConv"))

    for seed in SEEDS[: 4 if ndim == 4 else None]:
        compare(real, build, seed, ndim)


@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
@pytest.mark.parametrize("down", ["SparseConv", "SparseMaxPool"])
def test_a_layer_and_its_inverse(real, down, ndim):
    def build(library, random):
        window, channels = random_window(random, ndim), (3, 3) if down == "SparseConv" else ()
        first = getattr(library, f"{down}{ndim}d")(*channels, **window, indice_key="a", algo=library.ConvAlgo.Native)
        inverse = getattr(library, f"SparseInverseConv{ndim}d")(3, 4, window["kernel_size"], "a")
        return library.SparseSequential(first, torch.nn.BatchNorm1d(3), torch.nn.Tanh(), inverse)

    for seed in SEEDS[: 4 if ndim == 4 else None]:
        compare(real, build, seed, ndim)


@pytest.mark.parametrize(
    ("kind", "stride"), [("SubMConv2d", 1), ("SubMConv2d", 2), ("SparseConv2d", 1), ("SparseConv2d", 2)]
)
def test_kernels_of_size_one(real, kind, stride):
    compare(real, lambda library, _: getattr(library, kind)(3, 5, 1, stride), 0, 2)


def test_rows_that_share_a_voxel_add_up_in_a_regular_convolution(real):
    def run(library):
        torch.manual_seed(0)
        x = random_input(library, np.random.default_rng(0), 2)
        twice = library.SparseConvTensor(x.features.repeat(2, 1), x.indices.repeat(2, 1), x.spatial_shape, 3)
        return library.SparseConv2d(3, 4, 3, 2, 1)(twice)

    assert_same_by_coordinate(run(ours), run(real))


@pytest.mark.parametrize(("ndim", "most_voxels"), [(2, 30), (3, 10_000), (3, 50), (4, 500)])
def test_points_are_gathered_into_the_same_voxels(real, ndim, most_voxels):
    settings = [0.3, 0.25, 0.4, 0.5][:ndim], [-1] * ndim + [1.1] * ndim, 5, most_voxels, 3
    points = torch.randn(2000, 5).round(decimals=1)  # Many lie on the faces of voxels.
    found, expected = (library.utils.PointToVoxel(*settings).generate_voxel_with_id(points) for library in (ours, real))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    gathered = (library.utils.gather_features_by_pc_voxel_id(found[0][:, 0], found[3], 7) for library in (ours, real))
    torch.testing.assert_close(*gathered)

    view = importlib.import_module("cumm.tensorview").from_numpy(points.numpy())
    for library in (ours.utils, importlib.import_module("spconv.utils")):
        arrays = getattr(library, f"Point2VoxelCPU{ndim}d")(*settings).point_to_voxel(view)
        torch.testing.assert_close([torch.tensor(array.numpy()) for array in arrays], list(expected[:3]))


def test_blocks_and_batch_operations_take_the_real_tensors(real):
    outputs = []
    for library in (ours, real):
        torch.manual_seed(0)
        x = random_input(library, np.random.default_rng(0), 3)
        network = library.SparseSequential(
            library.SubMConv3d(3, 8, 3, bias=False), library.SparseConv3d(8, 3, 2, 2, bias=False)
        )
        add_attention(network, x, after="0")["0"].gamma.fill_(1)
        outputs.append(network(x))
    assert_same_by_coordinate(*outputs)
    block = NonLocal(3, latent=2)
    block.gamma.fill_(1)
    assert isinstance(block(outputs[1]), real.SparseConvTensor)
    assert_same_by_coordinate(*map(block, outputs))
    torch.testing.assert_close(*(batch.pool(x, "max") for x in outputs))
    with pytest.raises(UserError, match="passes it only the features"):
        real.SparseSequential(block)(outputs[1])


def test_the_shapes_that_projects_compute_in_advance(real):
    sizes = [41, 16, 9], [3, 2, 3], [2, 1, 3], [1, 0, 2], [1, 2, 2]
    assert ours.ops.get_conv_output_size(*sizes) == real.ops.get_conv_output_size(*sizes)
    assert ours.ops.get_deconv_output_size(*sizes, [1, 0, 2]) == real.ops.get_deconv_output_size(*sizes, [1, 0, 2])
