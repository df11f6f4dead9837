"""A file in a stock onnxruntime gives the engine's logits up to its limits, and an error that names them beyond."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from torch import nn

import sparse_nonlocal.engine as ME
from sparse_nonlocal import export_onnx
from sparse_nonlocal.attention import Serialized
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels import bf16_convolutions, cpu

pytestmark = pytest.mark.slow
LOWEST, HIGHEST = -(2**31), 2**31 - 1
CLUSTER = [[0, x, y, z] for x in range(0, 12, 2) for y in range(0, 9, 3) for z in range(4)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    network = nn.Sequential(
        ME.MinkowskiConvolution(2, 8, 3, dimension=3),
        ME.MinkowskiReLU(),
        Serialized(8, heads=1, patch_size=4),
        ME.MinkowskiMaxPooling(3, 3, dimension=3),
        ME.MinkowskiGlobalAvgPooling(),
    )
    nn.init.ones_(network[2].gamma)
    path = tmp_path_factory.mktemp("checks") / "model.onnx"
    export_onnx(network, path, 2)
    return network.eval(), onnxruntime.InferenceSession(path)


def run(session, coordinates, features):
    inputs = {"coordinates": np.int32(coordinates).reshape(-1, 4), "features": np.float32(features).reshape(-1, 2)}
    return session.run(None, inputs)[0]


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ([], "at least one row"),
        ([*CLUSTER, [-1, 0, 0, 0]], "batch indices must not be negative"),
        ([*CLUSTER, CLUSTER[5]], "must be distinct"),
        ([[0, LOWEST + 2, LOWEST + 2, 0], [1, HIGHEST, HIGHEST, 0]], r"2\^62 cells"),
        ([[0, LOWEST, LOWEST, 0], [0, HIGHEST, HIGHEST, 0], [0, LOWEST, LOWEST, 1]], r"2\^62 cells"),  # equal keys
        ([[0, 0, 0, 0], [1, 2**30, 2**30, 0]], r"2\^62 cells"),  # only with the kernel's reach
        ([*CLUSTER, [0, 0, 2**21, 0]], r"2\^21 voxels along each axis"),
        ([[0, LOWEST, 0, 0]], "must fit int32"),
    ],
)
def test_coordinates_beyond_a_limit_are_an_error_that_names_it(exported, coordinates, message):
    with pytest.raises(InvalidArgument, match=f"Invalid input: .*{message}"):
        run(exported[1], coordinates, np.ones((len(coordinates), 2)))


@pytest.mark.parametrize("rows", [0, 1, len(CLUSTER) - 1, len(CLUSTER) + 1])
def test_features_need_a_row_for_each_voxel(exported, rows):
    with pytest.raises(InvalidArgument, match="Invalid input: features must have as many rows"):
        run(exported[1], CLUSTER, np.ones((rows, 2)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_features_must_be_finite(exported, value):
    features = np.ones((len(CLUSTER), 2))
    features[7, 1] = value
    with pytest.raises(InvalidArgument, match="Invalid input: features must be finite"):
        run(exported[1], CLUSTER, features)


@pytest.mark.parametrize(
    "others",
    [
        [[0, 0, 2**21 - 1, 0]],
        [[1, x + 2**30 + 37, y, z] for _, x, y, z in CLUSTER],  # further from the first than float32 counts
        [[1, LOWEST + 2, 0, 0], [2, HIGHEST - 2, 0, 0]],
        [[HIGHEST, 0, 0, 0]],
    ],
)
@torch.no_grad()
def test_coordinates_at_a_limit_give_the_engines_logits(exported, others):
    (network, session), coordinates = exported, torch.tensor(CLUSTER + others, dtype=torch.int32)
    features = torch.randn(len(coordinates), 2)
    expected = network(ME.SparseTensor(features, coordinates)).F
    np.testing.assert_allclose(run(session, coordinates.numpy(), features.numpy()), expected, rtol=0, atol=1e-4)


@torch.no_grad()
def test_samples_at_any_distance_give_the_engines_logits_or_an_error(exported):
    """The keys of these boxes have from about 12 bits to more than an int64 holds."""
    (network, session), errors = exported, 0
    for _ in range(200):
        shifts = (torch.rand(3, 1, 4, dtype=torch.float64) * 2 - 1) * 2 ** (30 * torch.rand(4))
        shifts[:, 0, 0] = torch.arange(3)
        coordinates = (torch.tensor(CLUSTER) + shifts.long()).flatten(0, 1).int()
        features = torch.randn(len(coordinates), 2)
        try:
            expected = network(ME.SparseTensor(features, coordinates)).F
        except UserError:
            errors += 1
            with pytest.raises(InvalidArgument, match=r"2\^62 cells"):
                run(session, coordinates.numpy(), features.numpy())
        else:
            np.testing.assert_allclose(run(session, coordinates.numpy(), features.numpy()), expected, rtol=0, atol=1e-4)
    assert 0 < errors < 100


def test_a_file_is_checked_in_float32_inside_a_block_of_bf16(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", True)
    layer, coordinates = ME.MinkowskiConvolution(32, 16, 1, dimension=3), torch.tensor(CLUSTER, dtype=torch.int32)
    with bf16_convolutions():
        export_onnx(nn.Sequential(layer), tmp_path / "model.onnx", in_channels=32)
    features = torch.randn(len(coordinates), 32)
    inputs = {"coordinates": coordinates.numpy(), "features": features.numpy()}
    (found,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(found, features @ layer.kernel.detach(), rtol=0, atol=1e-5)
