import numpy as np
import pytest
import torch

from sparse_nonlocal.engine import utils

POINTS = np.array([[0.2, 0.0], [-0.2, 0.0], [0.7, 0.9], [-0.9, 0.5], [0.1, 0.1]])


def test_batching_floors_and_numbers_the_samples():
    coordinates, features, labels = utils.sparse_collate(
        [POINTS[:2], torch.tensor([[3, -4]])], [np.ones((2, 1)), torch.zeros(1, 1)], [7, 9]
    )
    assert (coordinates.tolist(), coordinates.dtype) == ([[0, 0, 0], [0, -1, 0], [1, 3, -4]], torch.int32)
    assert (features.flatten().tolist(), labels) == ([1, 1, 0], [7, 9])


def test_quantizing_keeps_each_voxels_first_point():
    voxels, features, index, inverse = utils.sparse_quantize(POINTS, POINTS, return_index=True, return_inverse=True)
    assert (voxels.tolist(), index.tolist(), inverse.tolist()) == ([[0, 0], [-1, 0]], [0, 1], [0, 1, 0, 1, 0])
    np.testing.assert_array_equal(features, POINTS[:2])


@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_a_voxel_of_mixed_labels_is_ignored(dtype):
    labels = np.array([1, 2, 3, 2, 1], dtype)
    assert utils.sparse_quantize(POINTS, labels=labels)[1].tolist() == [-100, 2]
    assert utils.sparse_quantize(POINTS, labels=labels, ignore_label=255)[1].tolist() == [255, 2]
    assert labels.tolist() == [1, 2, 3, 2, 1]


def test_quantizing_keeps_survey_coordinates_apart():
    points = np.stack([np.zeros(100), 5_400_000 + 0.05 * np.arange(100)], 1)
    assert len(utils.sparse_quantize(points, quantization_size=0.04)) == 100


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (utils.sparse_quantize, {"coordinates": POINTS, "quantization_size": 0}, "positive"),
        (utils.sparse_quantize, {"coordinates": POINTS, "quantization_size": [1, 1, 1]}, "per axis"),
        (utils.sparse_quantize, {"coordinates": POINTS, "quantization_size": 1e-12}, "out of range"),
        (utils.sparse_quantize, {"coordinates": POINTS * np.nan}, "finite"),
        (utils.sparse_quantize, {"coordinates": POINTS, "labels": np.zeros(2)}, "as many rows"),
        (utils.batched_coordinates, {"coords": [POINTS, np.zeros((1, 3))]}, "one D"),
        (utils.batched_coordinates, {"coords": [np.array([[2**31]])]}, "out of range"),
        (utils.batched_coordinates, {"coords": [POINTS], "dtype": torch.int64}, "dtype"),
        (utils.sparse_collate, {"coords": [POINTS, POINTS[1:]], "feats": [POINTS[1:], POINTS]}, "Each sample"),
    ],
)
def test_bad_arguments_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(**arguments)


@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 27 * 20), ("fan_out", 27 * 80)])
def test_kaiming_normal_counts_every_offset(mode, fan):
    kernel = utils.kaiming_normal_(torch.nn.Parameter(torch.empty(27, 20, 80)), mode=mode, nonlinearity="relu")
    assert kernel.std().item() == pytest.approx((2 / fan) ** 0.5, rel=0.02)
