"""What the tiled kernels add to those of tests/kernels/test_cuda.py: tiles, splits, pair lists and norms."""

import functools
import importlib

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from sparse_nonlocal import engine
from sparse_nonlocal.engine.coordinates.region import cube
from sparse_nonlocal.export.probes import random_batch
from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.folded import FoldedNorm, RunningStats
from sparse_nonlocal.models import UNet
from tests.experimental import interpreted
from tests.kernels.test_cuda import operands, random_map, tiled

layout = importlib.import_module(f"{tiled.__name__}.layout")


def neighbours(cells, size=3, stride=1):
    x = engine.SparseTensor(torch.zeros(len(cells), 1), cells)
    key = x.coordinate_manager.stride(x.coordinate_map_key, stride)
    return x.coordinate_manager.kernel_map_between(key, key, cube((size,) * 3), (1,) * 3)


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, pytest.param(5, marks=pytest.mark.slow)])
def test_a_mirrored_map_serves_both_ways(interpret, size):
    kernel_map = neighbours(random_batch((70,), 1, 3, torch.Generator().manual_seed(0))[0], size)
    assert kernel_map.mirrored
    for name, pair in operands(kernel_map, 3, 2, torch.float32).items():
        expected = getattr(reference, name)(*pair, kernel_map)
        assert_close(interpret(getattr(tiled, name), *pair, kernel_map), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("volume", [3, 27], ids=["whole", "split"])
def test_a_folded_norm(interpret, volume):
    kernel_map = random_map(volume, 50, 70)
    features, weight = operands(kernel_map, 5, 19, torch.float32)["convolve"]
    mean, variance, scale, bias = torch.rand(4, 19)
    shortcut = torch.randn(70, 19)
    product = reference.convolve(features, weight, kernel_map)
    expected = (torch.batch_norm(product, scale, bias, mean, variance, False, 0, 0.1, False) + shortcut).relu()
    folded = FoldedNorm(mean, variance, scale, bias, shortcut, 0.1, True)
    assert_close(interpret(tiled.convolve, features, weight, kernel_map, folded), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "width", "dtype", "training", "add", "relu"),
    [
        (2, 1, torch.float32, True, False, False),
        pytest.param(300, 35, torch.float32, True, True, True, marks=pytest.mark.slow),
        (130, 5, torch.float32, False, True, True),
        (130, 5, torch.float16, True, True, False),
        pytest.param(17_000, 2, torch.float32, True, False, True, marks=pytest.mark.slow),
    ],
)
def test_the_fused_norm_matches_torchs(interpret, rows, width, dtype, training, add, relu):
    norm = nn.BatchNorm1d(width, momentum=0.1 if add else None).train(training)
    norm.num_batches_tracked += 2
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.data.uniform_(0.5, 2)
    x, shortcut, gradient = (torch.randn(rows, width).add(shift).to(dtype) for shift in (100 * training, 0, 0))
    run = functools.partial(interpreted.with_choice, "tiled", interpreted.norm_results)
    is_fused, found = interpret(run, norm, x, shortcut if add else None, relu, gradient)
    exact = norm.double(), x.double(), shortcut.double() if add else None, relu, gradient.double()
    tolerance = 1e-4 if dtype == torch.float32 else 2e-3
    assert is_fused
    assert_close(found, interpreted.norm_results(*exact)[1], rtol=tolerance, atol=10 * tolerance, check_dtype=False)


@pytest.mark.slow
def test_a_whole_network(interpret):
    network = UNet(engine, 2, 3, stem_width=4, widths=[4], depths=[1])
    coordinates, features = random_batch((30, 50), 2, 3, torch.Generator().manual_seed(0))
    arguments = interpreted.network_results, network, features, coordinates
    found = interpret(interpreted.with_choice, "tiled", *arguments)
    expected = interpreted.with_choice("reference", *arguments)
    assert_close(found, expected, rtol=1e-3, atol=1e-3)
    padded = interpret(interpreted.with_choice, "tiled", interpreted.padded_results, *arguments[1:])
    assert_close(padded, expected[:2], rtol=1e-3, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("stride", [1, 8])
def test_little_of_the_work_on_street_scans_is_wasted(interpret, shared_data, stride):
    paths = sorted((shared_data / "semantickitti_sample").glob("**/0[08]/velodyne/*0.bin"))
    scans = [np.fromfile(path, "<f4").reshape(-1, 4)[:, :3] // 0.05 for path in paths]
    kernel_map = neighbours(engine.utils.batched_coordinates(scans), stride=stride)
    useful = (kernel_map.table >= 0).sum()
    ratio = interpret(layout.tiles_of, kernel_map).counts.sum() * layout.TILE_ROWS / useful
    print(f"{kernel_map.out_rows:,} rows: {ratio:.2f}, against {kernel_map.table.numel() / useful:.2f} for all offsets")
    assert len(scans) == 2
    assert 1 <= ratio <= 2.1


@pytest.mark.parametrize(
    ("dtype", "channels", "tensor_core_type"),
    [
        pytest.param(torch.float32, (3, 128), None, marks=pytest.mark.slow),
        pytest.param(torch.bfloat16, (256, 256), "bf16", marks=pytest.mark.slow),
        pytest.param(torch.float16, (96, 17), "f16", marks=pytest.mark.slow),
    ],
    ids=["fp32", "bf16", "fp16"],
)
def test_all_kernels_compile_once_for_all_row_counts(compiled, dtype, channels, tensor_core_type):
    def launch_all(rows):
        compiled.clear()
        kernel_map, columns = random_map(27, rows, rows), torch.ones(channels[1])
        products = operands(kernel_map, *channels, dtype)
        out, *_ = [getattr(tiled, name)(*pair, kernel_map) for name, pair in products.items()]
        folded = FoldedNorm(columns, columns, columns, columns, out, 1e-5, True)
        tiled.convolve(*products["convolve"], kernel_map, folded)
        tiled.batch_norm.normalize_batch(out, folded, RunningStats(columns, columns, torch.tensor(0), 0.1))
        tiled.batch_norm.normalize(out, folded)
        tiled.batch_norm.gradients(out, out, columns, columns, columns, out, 1e-5, True, True)
        return list(compiled)

    split, whole = launch_all(1), launch_all(9000)
    assert launch_all(16) == launch_all(1001) == split
    assert launch_all(16384) == whole
    assert {kernel.name for kernel in split} - {kernel.name for kernel in whole} == {"_join_splits"}
    compiled += split
    for kernel in compiled:
        ptx = kernel.asm["ptx"]
        assert "atom." not in ptx
        if kernel.name in ("_multiply_tiles", "_sum_segments"):
            assert f".f32.{tensor_core_type}.{tensor_core_type}" in ptx if tensor_core_type else "mma." not in ptx
