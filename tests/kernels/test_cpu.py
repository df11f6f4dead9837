"""The CPU kernels against the reference. test_cpu_platforms.py runs this file again for other processors."""

import itertools

import pytest
import torch
from torch.testing import assert_close

from sparse_nonlocal.kernels import cpu, reference
from sparse_nonlocal.kernels.kernel_map import KernelMap


def random_map(volume, in_rows, out_rows, fill=0.4):
    """Offset 1 is empty and offset 2 has a single pair."""
    table = torch.stack([torch.randperm(max(in_rows, out_rows))[:out_rows] for _ in range(volume)]).int()
    table[(table >= in_rows) | (torch.rand(table.shape) > fill)] = -1
    table[1:3] = -1
    if in_rows:
        table[2:3, -1:] = 0
    return KernelMap(table, in_rows)


def random_keys(count, span):
    return torch.randperm(span)[:count].sort().values - span // 2, torch.randperm(count)


def operands(kernel_map, in_channels, out_channels):
    """Small integers, whose sums are exact in any order, so that one missed or repeated pair shows."""
    shapes = (
        (kernel_map.in_rows, in_channels),
        (kernel_map.volume, in_channels, out_channels),
        (kernel_map.out_rows, out_channels),
    )
    return [torch.randint(-4, 5, shape).float() for shape in shapes]


def products(kernels, kernel_map, features, weight, gradient):
    return (
        kernels.convolve(features, weight, kernel_map),
        kernels.input_gradient(gradient, weight, kernel_map),
        kernels.weight_gradient(features, gradient, kernel_map),
    )


def assert_exact(kernel_map, *tensors):
    assert_close(products(cpu, kernel_map, *tensors), products(reference, kernel_map, *tensors), rtol=0, atol=0)


@pytest.mark.parametrize("in_channels", [1, 3, 8, 17, 64, 131])
@pytest.mark.parametrize("out_channels", [1, 7, 16, 33, 64, 150])
def test_any_channel_counts(in_channels, out_channels):
    kernel_map = random_map(5, 211, 301)
    assert_exact(kernel_map, *operands(kernel_map, in_channels, out_channels))


@pytest.mark.parametrize(
    ("volume", "in_rows", "out_rows"),
    [(8, 0, 0), (8, 0, 5), (8, 5, 0), (1, 1, 1), (27, 5, 7), (125, 128, 128), (4, 1025, 129), (5, 20_000, 21_000)],
)
def test_any_row_counts(volume, in_rows, out_rows, threads):
    threads(2)
    kernel_map = random_map(volume, in_rows, out_rows, fill=0.95)
    assert_exact(kernel_map, *operands(kernel_map, 9, 20))


@pytest.mark.parametrize("count", [1, 3, 16])
@pytest.mark.parametrize(
    ("volume", "rows", "channels"),
    [(1, 300, (40, 530)), (4, 2_500, (300, 20)), (27, 5_000, (32, 32)), (4, 40_000, (4, 32))],
    ids=["several groups of columns", "tall", "offsets that share a task", "the most segments"],
)
def test_any_division_among_threads(volume, rows, channels, count, threads):
    threads(count)
    kernel_map = random_map(volume, rows, rows)
    assert_exact(kernel_map, *operands(kernel_map, *channels))


@pytest.mark.parametrize("in_channels", range(2, 30, 2))
def test_tiles_cover_a_weight_gradient_of_any_height(in_channels):
    kernel_map = random_map(4, 40, 50)
    assert_exact(kernel_map, *operands(kernel_map, in_channels, 32))


def test_mirrored_map():
    keys, rows = random_keys(1500, 4000)
    table = reference.find_neighbours(keys, rows, keys, rows, torch.tensor([-51, -50, -1, 0, 1, 50, 51]))
    kernel_map = KernelMap(table, len(keys), mirrored=True)
    assert_exact(kernel_map, *operands(kernel_map, 19, 35))


def test_strided_and_unaligned_operands():
    kernel_map = random_map(5, 100, 90)
    features, weight, gradient = operands(kernel_map, 12, 20)
    unaligned = torch.cat([torch.zeros(1), gradient.flatten()])[1:].view_as(gradient)
    assert_exact(kernel_map, features.T.contiguous().T, weight.mT.contiguous().mT, unaligned)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("channels", [(1, 1), (1, 20), (19, 1), (35, 70)])
def test_weights_in_any_memory_layout(order, channels):
    kernel_map = random_map(5, 100, 90)
    features, weight, gradient = operands(kernel_map, *channels)
    stored = torch.empty_permuted(weight.shape, order).copy_(weight)
    assert_exact(kernel_map, features, stored, gradient)


def test_rounding_is_that_of_float32():
    kernel_map = random_map(27, 900, 1000)
    tensors = [torch.randn_like(tensor) for tensor in operands(kernel_map, 40, 24)]
    exact = products(reference, kernel_map, *(tensor.double() for tensor in tensors))
    assert_close(products(cpu, kernel_map, *tensors), exact, rtol=1e-5, atol=5e-5, check_dtype=False)


def test_nan_reaches_only_what_it_should():
    kernel_map = random_map(5, 50, 60)
    tensors = operands(kernel_map, 5, 11)
    tensors[0][0, 0] = tensors[1][3, 0, 0] = tensors[2][-1, -1] = torch.nan
    assert_close(products(cpu, kernel_map, *tensors), products(reference, kernel_map, *tensors), equal_nan=True)


def test_results_are_the_same_bits_for_any_run_and_thread_count(threads):
    kernel_map = random_map(5, 20_000, 20_000, fill=0.9)
    tensors = [torch.randn_like(tensor) for tensor in operands(kernel_map, 10, 70)]
    results = []
    for count in 1, 2, 2, 3:
        threads(count)
        results.append(products(cpu, kernel_map, *tensors))
    for result in results[1:]:
        assert_close(result, results[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    "features", [torch.ones(9, 4), torch.ones(10, 3), torch.ones(10, 4).half(), torch.ones(10, 4, device="meta")]
)
def test_operands_that_do_not_fit_are_refused(features):
    with pytest.raises(RuntimeError, match=r"expected torch.float32 \[10, 4\] on cpu"):
        cpu.convolve(features, torch.ones(3, 4, 2), random_map(3, 10, 10))


@pytest.mark.parametrize(
    "keys",
    [
        torch.tensor([], dtype=torch.int64),
        torch.tensor([-3, -3, 0, 7]),
        torch.randint(-50, 50, (3000,), generator=torch.Generator().manual_seed(0)),
        torch.tensor([2**62, -(2**62), 5, 2**62, 0]),
        torch.tensor([2**60 - 1, 0, 5, 2**60 - 1]),
        torch.tensor([2**60, 0, 5, 2**60]),
    ],
)
def test_sort_keys(keys):
    assert_close(cpu.sort_keys(keys), tuple(reference.sort_keys(keys)), rtol=0, atol=0)


@pytest.mark.parametrize(
    "shifts",
    [[0], [-41, -40, -39, -1, 0, 1, 39, 40, 41], [0, 2, 4, 100, 102, 104], [7, -300, 7, 1], [-(2**40), 0, 2**40]],
)
@pytest.mark.parametrize(("in_count", "out_count"), [(1, 1), (9000, 20), (20, 9000), (9000, 5000)])
def test_find_neighbours(shifts, in_count, out_count, threads):
    threads(2)
    arguments = *random_keys(in_count, 12_000), *random_keys(out_count, 12_000), torch.tensor(shifts)
    assert_close(cpu.find_neighbours(*arguments), reference.find_neighbours(*arguments))


@pytest.mark.parametrize("shifts", [[0], [-41, -40, -39, -1, 0, 1, 39, 40, 41], [3, -300, -3, 300], [-1, 0, 2]])
@pytest.mark.parametrize("count", [1, 9000])
def test_find_neighbours_within_one_set(shifts, count, threads):
    threads(2)
    arguments = *(random_keys(count, 12_000) * 2), torch.tensor(shifts)
    assert_close(cpu.find_neighbours(*arguments), reference.find_neighbours(*arguments))


@pytest.mark.parametrize(("rows", "columns"), [(0, 4), (1, 2), (9000, 5)])
def test_pack_keys(rows, columns):
    coordinates = torch.randint(-(2**31), 2**31, (columns, rows), dtype=torch.int32).T
    box = (-(2**31), -5, 0, 7, 9)[:columns], (2**29, 1, 3, 1000, 77)[:columns]
    assert_close(cpu.pack_keys(coordinates, *box), reference.pack_keys(coordinates, *box))
