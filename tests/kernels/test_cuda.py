"""The Triton kernels without a GPU: their arithmetic in Triton's interpreter, their compilation for real targets."""

import functools
import importlib.util
import os

import pytest
import torch

from sparse_nonlocal.kernels import reference, tuned_kernels
from sparse_nonlocal.kernels.kernel_map import KernelMap

if not os.environ.get("CI") and importlib.util.find_spec("triton") is None:
    pytest.skip("triton is not installed", allow_module_level=True)
cuda, tiled = tuned_kernels("cuda"), tuned_kernels("tiled")
both = pytest.mark.parametrize("kernels", [cuda, tiled], ids=["cuda", "tiled"])


def random_map(volume, in_rows, out_rows):
    """Every third offset is empty, and the next one is empty for the first 64 rows."""
    table = torch.stack([torch.randperm(2 * max(in_rows, out_rows))[:out_rows] for _ in range(volume)])
    table[table >= in_rows] = -1
    table[1::3] = -1
    table[2::3, :64] = -1
    return KernelMap(table.int(), in_rows)


def operands(kernel_map, in_channels, out_channels, dtype):
    features = torch.randn(kernel_map.in_rows, in_channels).to(dtype)
    weight = torch.randn(kernel_map.volume, in_channels, out_channels).to(dtype)
    gradient = torch.randn(out_channels, kernel_map.out_rows).to(dtype).T  # autograd promises no layout
    return {
        "convolve": (features, weight),
        "input_gradient": (gradient, weight),
        "weight_gradient": (features, gradient),
    }


# The interpreter has no bfloat16 product. That type is compiled below, and computed by scripts/gpu_check.
@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 1e-3), (torch.float64, 1e-12)])
@pytest.mark.parametrize(
    ("volume", "in_rows", "out_rows", "in_channels", "out_channels"),
    [(1, 1, 1, 1, 1), (27, 40, 40, 3, 5), (3, 70, 300, 17, 16), (3, 90, 66, 67, 131), (2, 5, 0, 3, 4), (2, 0, 5, 3, 4)],
)
@both
def test_products_match_the_reference(
    interpret, kernels, volume, in_rows, out_rows, in_channels, out_channels, dtype, tolerance
):
    kernel_map = random_map(volume, in_rows, out_rows)
    for name, (left, right) in operands(kernel_map, in_channels, out_channels, dtype).items():
        actual = interpret(getattr(kernels, name), left, right, kernel_map)
        expected = getattr(reference, name)(left.double(), right.double(), kernel_map)
        assert actual.dtype == dtype
        torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=10 * tolerance)


@both
def test_half_precision_sums_in_float32(interpret, kernels):
    features = torch.tensor([[2048.0], [1.0], [-2048.0]], dtype=torch.float16)  # in float16, 2048 + 1 is 2048
    kernel_map = KernelMap(torch.arange(3, dtype=torch.int32)[:, None], 3)
    assert interpret(kernels.convolve, features, features.new_ones(3, 1, 1), kernel_map).item() == 1


@both
def test_rows_that_nothing_connects_do_not_leak(interpret, kernels):
    kernel_map = KernelMap(torch.tensor([[1, -1]], dtype=torch.int32), 2)
    features, gradient = torch.tensor([[torch.nan], [2.0]]), torch.tensor([[3.0], [torch.inf]])
    assert interpret(kernels.convolve, features, torch.ones(1, 1, 1), kernel_map).tolist() == [[2], [0]]
    assert interpret(kernels.weight_gradient, features, gradient, kernel_map).item() == 6


@pytest.mark.parametrize(("in_count", "out_count"), [(1, 1), (2, 7), (64, 65), (255, 300), (257, 3)])
def test_neighbours_match_the_reference(interpret, in_count, out_count):
    span = 2 * max(in_count, out_count)
    keys = [cuda.sort_keys(torch.randperm(span)[:count] + 2**61) for count in (in_count, out_count)]
    arguments = (*keys[0], *keys[1], torch.tensor([0, 1, -1, span // 2, -span, 2**40]))
    assert torch.equal(interpret(cuda.find_neighbours, *arguments), reference.find_neighbours(*arguments))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "precision", "channels", "tensor_core_type"),
    [
        pytest.param(torch.float32, "ieee", (3, 17), None, marks=pytest.mark.slow),
        (torch.float32, "tf32", (64, 64), "tf32"),
        (torch.float16, "ieee", (17, 3), "f16"),
        (torch.bfloat16, "ieee", (128, 128), "bf16"),
    ],
    ids=["fp32", "tf32", "fp16", "bf16"],
)
def test_products_compile_once_for_all_row_counts(compiled, request, dtype, precision, channels, tensor_core_type):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(functools.partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = precision
    for rows in (1, 16, 1001):  # the integers that Triton would tell apart
        kernel_map = random_map(27, rows, rows)
        for name, pair in operands(kernel_map, *channels, dtype).items():
            getattr(cuda, name)(*pair, kernel_map)
    assert compiled == compiled[:3] * 3
    for kernel in compiled[:3]:
        ptx = kernel.asm["ptx"]
        assert f".f32.{tensor_core_type}.{tensor_core_type}" in ptx if tensor_core_type else "mma." not in ptx
        assert "atom." not in ptx


def test_search_compiles_once_for_all_row_counts(compiled):
    for rows in (1, 16, 1001):
        keys = cuda.sort_keys(torch.arange(rows))
        cuda.find_neighbours(*keys, *keys, torch.arange(27))
    assert compiled == compiled[:1] * 3
