"""Convolutions that multiply in bfloat16. A processor without AVX512-BF16 emulates the instructions."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

from sparse_nonlocal.kernels import bf16_convolutions, cpu, reference
from tests.kernels.test_cpu import operands, products, random_map


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", True)


def in_bf16(kernel_map, *tensors):
    with bf16_convolutions():
        return products(cpu, kernel_map, *tensors)


def exact(kernel_map, *tensors, rounded_to):
    return [part.float() for part in products(reference, kernel_map, *(t.to(rounded_to).double() for t in tensors))]


def normal(kernel_map, *channels):
    return [torch.randn_like(tensor) for tensor in operands(kernel_map, *channels)]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("channels", [(16, 16), (18, 34), (64, 16), (130, 150)], ids=str)
def test_operands_are_rounded_as_torch_rounds_them_and_sums_are_not(channels, transposed):
    kernel_map = random_map(5, 211, 301)
    features, weight, gradient = normal(kernel_map, *channels)
    tensors = features, weight.mT.contiguous().mT if transposed else weight, gradient
    expected = exact(kernel_map, *tensors, rounded_to=torch.bfloat16)
    assert_close(in_bf16(kernel_map, *tensors), expected, rtol=1e-5, atol=5e-5)


@pytest.mark.parametrize("rows", [0, 1, 2, 95, 96, 97, 20_001])
def test_no_pair_is_missed_or_repeated(rows, threads):
    threads(2)
    kernel_map = random_map(4, rows, rows, fill=1)
    tensors = operands(kernel_map, 20, 36)
    assert_close(in_bf16(kernel_map, *tensors), products(reference, kernel_map, *tensors), rtol=0, atol=0)


def test_ties_large_numbers_and_every_kind_of_nan():
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x3F807FFF, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF]
    values = torch.tensor(bits, dtype=torch.int32).view(torch.float32)
    values = torch.cat([values, -values])
    weight = torch.zeros(1, 16, 32)
    weight[0, 0, :16] = weight[0, 1, 16:] = values
    with bf16_convolutions():
        found = cpu.convolve(torch.ones(1, 16), weight, random_map(1, 1, 1, fill=1))
    assert_close(found[0], values.bfloat16().float().repeat(2), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("channels", [(3, 5), (14, 14), (17, 33)], ids=str)
def test_narrow_and_odd_widths_stay_in_float32(channels):
    kernel_map = random_map(5, 50, 60)
    tensors = normal(kernel_map, *channels)
    assert_close(in_bf16(kernel_map, *tensors), products(cpu, kernel_map, *tensors), rtol=0, atol=0)


def test_other_threads_later_calls_and_slower_processors_stay_in_float32(monkeypatch):
    kernel_map = random_map(5, 50, 60)
    arguments = cpu, kernel_map, *normal(kernel_map, 32, 32)
    with bf16_convolutions(), ThreadPoolExecutor(1) as pool:
        results = [pool.submit(products, *arguments).result()]
    results.append(products(*arguments))
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", False)
    results.append(in_bf16(*arguments[1:]))
    for result in results:
        assert_close(result, exact(*arguments[1:], rounded_to=torch.float32), rtol=1e-5, atol=5e-5)


def test_results_are_the_same_bits_for_any_thread_count(threads):
    kernel_map = random_map(5, 20_000, 20_000, fill=0.9)
    tensors, results = normal(kernel_map, 16, 70), []
    for count in 1, 3:
        threads(count)
        results.append(in_bf16(kernel_map, *tensors))
    assert_close(*results, rtol=0, atol=0)
