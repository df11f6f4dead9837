"""Each Triton kernel against the reference. None may make the host wait for the device."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from scripts.gpu_check.errors import error, worst
from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import DTYPES, Setting
from scripts.gpu_check.shapes import synthetic_shapes, voxelize
from sparse_nonlocal.engine.coordinates.region import cube
from sparse_nonlocal.kernels import cuda, reference
from sparse_nonlocal.kernels.kernel_map import KernelMap

BOUNDS = {"fp32": 1e-5, "tf32": 3e-3, "fp16": 1e-3, "bf16": 8e-3}  # a product is rounded once
LAYERS = [(3, 1, 3, 32), (3, 1, 64, 64), (2, 2, 128, 256), (5, 1, 17, 5), (3, 2, 67, 131)]  # size, stride, in, out


def check(setting: Setting) -> Iterator[Finding]:
    yield from check_maps(setting)
    yield from check_products(setting)
    yield check_large_offsets(setting)


def check_maps(setting: Setting) -> Iterator[Finding]:
    for count in setting.size((1, 1000, 1_000_003), (1, 100)):
        keys = [torch.randperm(3 * count, device=setting.device)[:count] + 2**61 for _ in range(2)]
        shifts = torch.arange(-13, 14, device=setting.device) ** 3
        with setting.host_syncs("error"):
            arguments = *cuda.sort_keys(keys[0]), *cuda.sort_keys(keys[1]), shifts
            table = cuda.find_neighbours(*arguments)
        wrong = int((table != reference.find_neighbours(*arguments)).sum())
        yield Finding(f"{count} keys, wrong neighbours", wrong, at_most=0)


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def check_products(setting: Setting) -> Iterator[Finding]:
    x = voxelize(synthetic_shapes(setting.size(32, 2), setting.size(1024, 20))[0].to(setting.device), 0.05)
    manager, key = x.coordinate_manager, x.coordinate_map_key
    precisions = setting.size(list(BOUNDS), ["fp32", "fp16"])  # the interpreter has neither TF32 nor bfloat16
    for (size, stride, inputs, outputs), precision in itertools.product(
        setting.size(LAYERS, [(2, 2, 3, 5)]), precisions
    ):
        found = manager.kernel_map_between(key, manager.stride(key, stride), cube((size,) * 3), (1,) * 3)
        kernel_map = KernelMap(found.table.clone(), found.in_rows)
        kernel_map.table[1] = -1  # an empty offset
        if setting.tuned == "tiled":
            setting.module.arrange(kernel_map)  # geometry may wait
        features, weight, gradient = (
            torch.randn(shape, device=setting.device).to(DTYPES[precision])
            for shape in ((kernel_map.in_rows, inputs), (size**3, inputs, outputs), (kernel_map.out_rows, outputs))
        )
        products = {
            "convolve": (features, weight),
            "input_gradient": (gradient, weight),
            "weight_gradient": (features, gradient),
        }
        errors, changed = [], 0
        for name, (left, right) in products.items():
            with setting.host_syncs("error"), tf32(precision == "tf32"):
                first, second = (getattr(setting.module, name)(left, right, kernel_map) for _ in range(2))
            errors.append(error(first, getattr(reference, name)(left.double(), right.double(), kernel_map)))
            changed += int((first != second).sum())
        title = f"size {size}, stride {stride}, {inputs} to {outputs} channels, {precision}"
        yield Finding(f"{title}, error", worst(errors), at_most=BOUNDS[precision])
        yield Finding(f"{title}, values that differ in a second run", changed, at_most=0)


def check_large_offsets(setting: Setting) -> Finding:
    """Features with more than 2^31 elements, of which only the last rows are not zero. Takes 9 GiB."""
    rows, channels = setting.size(2**25 + 64, 128), 64
    identity = torch.eye(channels, dtype=torch.float16, device=setting.device)
    features = identity.new_zeros(rows, channels)
    features[-channels:] = identity
    same_row = KernelMap(torch.arange(rows, dtype=torch.int32, device=setting.device)[None], rows)
    tuned = setting.module
    results = tuned.convolve(features, identity[None], same_row), tuned.weight_gradient(features, features, same_row)[0]
    wrong = sum(int((result[-channels:] != identity).sum()) for result in results)
    return Finding(f"{rows * channels:,} features, wrong values", wrong, at_most=0)
