"""Joining samples into a batch."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Array, Device, as_tensor
from sparse_nonlocal.engine.coordinates.map import Box, floor_to_integers
from sparse_nonlocal.errors import EngineError

log = logging.getLogger(__name__)


def batched_coordinates(coords: Sequence[Array], dtype: torch.dtype = torch.int32, device: Device = None) -> Tensor:
    """Join the samples' coordinates into one tensor, with each sample's position as its batch index.

    Args:
        coords: One array of `[rows, D]` for each sample.
        dtype: The type of the batched coordinates, `torch.int32` or `torch.float32`. For int32 they are floored.
        device: The device of the batched coordinates, by default the CPU.

    Returns:
        `[all rows, 1 + D]`, with the batch index first.
    """
    if dtype not in (torch.int32, torch.float32):
        raise EngineError(f"dtype must be torch.int32 or torch.float32, not {dtype}")
    samples = [as_tensor(sample) for sample in coords]
    if len({sample.shape[1:] for sample in samples}) != 1 or samples[0].ndim != 2:
        raise EngineError(f"coords must be [rows, D] arrays with one D, not {[list(s.shape) for s in samples]}")
    if dtype == torch.int32:
        samples = [floor_to_integers(sample) for sample in samples]
    joined = torch.cat([torch.nn.functional.pad(sample, (1, 0), value=i) for i, sample in enumerate(samples)])
    if dtype == torch.int32:
        Box.around(joined)  # refuses what the cast would wrap around
    return joined.to(device or "cpu", dtype)


def sparse_collate(
    coords: Sequence[Array],
    feats: Sequence[Array],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Device = None,
) -> tuple[Any, ...]:
    """Join the samples' coordinates, features and labels into a batch.

    Args:
        coords: One array of `[rows, D]` for each sample.
        feats: One array of `[rows, channels]` for each sample.
        labels: Optionally, each sample's labels. Arrays are concatenated, and anything else stays a list.
        dtype: The type of the batched coordinates, `torch.int32` or `torch.float32`. For int32 they are floored.
        device: The device of the batched coordinates, by default the CPU.

    Returns:
        The coordinates `[all rows, 1 + D]`, the features `[all rows, channels]`, and the labels if any were given.
    """
    if [len(sample) for sample in coords] != [len(sample) for sample in feats]:
        raise EngineError("Each sample needs as many rows of features as of coordinates")
    batch = batched_coordinates(coords, dtype, device), torch.cat([as_tensor(sample) for sample in feats])
    if labels is None:
        return batch
    if isinstance(labels[0], Array):
        return *batch, torch.cat([torch.atleast_1d(as_tensor(sample)) for sample in labels])
    return *batch, list(labels)


def batch_sparse_collate(
    data: Sequence[tuple], dtype: torch.dtype = torch.int32, device: Device = None
) -> tuple[Any, ...]:
    """`sparse_collate` as a DataLoader's `collate_fn`, for samples of `(coords, feats[, labels])`."""
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """A `collate_fn` like `batch_sparse_collate` that can limit the size of a batch.

    Args:
        limit_numpoints: If positive, only as many of the first samples are kept as have at most this many points.
        dtype: The type of the batched coordinates, `torch.int32` or `torch.float32`. For int32 they are floored.
        device: The device of the batched coordinates, by default the CPU.
    """

    def __init__(self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Device = None) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[tuple]) -> tuple[Any, ...]:
        totals = list(itertools.accumulate(len(sample[0]) for sample in list_data))
        fitting = sum(total <= self.limit_numpoints or self.limit_numpoints <= 0 for total in totals)
        if not fitting:
            raise EngineError(f"The first sample has {totals[0]} points, and limit_numpoints is {self.limit_numpoints}")
        if fitting < len(totals):
            log.warning(f"Kept {fitting} of {len(totals)} samples, since limit_numpoints is {self.limit_numpoints}")
        return batch_sparse_collate(list_data[:fitting], self.dtype, self.device)
