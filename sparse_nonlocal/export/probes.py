"""Random batches that show what a network returns, and check that its exported file returns the same."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal import engine
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels import bf16_convolutions
from sparse_nonlocal.runtime.logits import Expected

TOLERANCE = 1e-4  # of the largest logit, or of 1
PROBES = ((1,), (300,), (1, 700, 40, 2, 1500))  # the voxels of each sample, in the batches that check a file


def probe_batches(channels: int, dimension: int) -> list[tuple[Tensor, Tensor]]:
    """Return the coordinates and the features of a seeded random batch for each entry of `PROBES`."""
    random = torch.Generator().manual_seed(0)
    return [random_batch(sizes, channels, dimension, random) for sizes in PROBES]


def random_batch(
    sizes: tuple[int, ...], channels: int, dimension: int, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return shuffled coordinates and features for samples of `sizes` voxels, each a quarter of a cube."""
    samples = []
    for size in sizes:
        side = int((4 * size) ** (1 / dimension)) + 1
        cells = torch.unravel_index(torch.randperm(side**dimension, generator=random)[:size], (side,) * dimension)
        samples.append(torch.stack(cells, 1) - side // 2)
    order = torch.randperm(sum(sizes), generator=random)
    return engine.utils.batched_coordinates(samples)[order], torch.randn(sum(sizes), channels, generator=random)


@torch.no_grad()
def expected_of(network: nn.Module, coordinates: Tensor, features: Tensor) -> Expected:
    """Run the network once, and return its number of outputs and whether it has a row for each voxel."""
    try:
        out = network(engine.SparseTensor(features, coordinates))
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        rows = f"in_channels={features.shape[1]} and dimension={coordinates.shape[1] - 1}"
        raise UserError(
            f"Cannot export a network that fails on random voxels with {rows}: {error}. It gets one SparseTensor. "
            "If it takes something else, such as a dict or a TensorField, wrap it in a module that takes one."
        ) from error
    logits = getattr(out, "F", out)
    if not isinstance(logits, Tensor) or logits.ndim != 2:
        raise UserError("Cannot export the network: it must return one tensor or sparse tensor of [rows, classes].")
    if len(logits) not in (len(features), len(coordinates[:, 0].unique())):
        raise UserError("Cannot export the network: it must return a row for each input voxel, or for each sample.")
    if not logits.isfinite().all():
        raise UserError("Cannot check the network: its own logits are not finite for features drawn from N(0, 1).")
    return Expected(logits.shape[1], per_voxel=len(logits) == len(features))


@torch.no_grad()
@bf16_convolutions(False)
def logits_of(expected: Expected, network: nn.Module, coordinates: Tensor, features: Tensor) -> Tensor:
    """Run the network in float32, and return its logits in the order of the input's rows or samples."""
    x = engine.SparseTensor(features, coordinates)
    return expected.logits(network(x), x)


def max_abs_error(
    session: Any, logits: Callable[[Tensor, Tensor], Tensor], probes: list[tuple[Tensor, Tensor]]
) -> float:
    """Return the largest difference between an onnxruntime session and `logits`, or raise if it is too large."""
    worst = 0.0
    for coordinates, features in probes:
        (found,) = session.run(None, {"coordinates": coordinates.numpy(), "features": features.numpy()})
        truth = logits(coordinates, features)
        gap = float((torch.from_numpy(found) - truth).abs().max()) if found.shape == truth.shape else torch.inf
        if not gap <= TOLERANCE * max(float(truth.abs().max()), 1):
            raise UserError(
                f"Nothing was written: in onnxruntime, the logits of a random batch are off by {gap:.2g}. "
                "Does the network branch on a row count, or depend on the order of rows?"
            )
        worst = max(worst, gap)
    return worst
