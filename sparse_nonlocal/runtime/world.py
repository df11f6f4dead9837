"""The processes that torchrun started, or the only one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TypeVar

import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor, nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.rendezvous import store_of_this_attempt

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """This process's place among the ranks of a distributed run, with the collective operations between them."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0  # the index of this process's GPU

    @classmethod
    def from_environment(cls) -> "World":
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(local_rank=_gpu_of_slurm_task())
        local_rank = int(os.environ.get("LOCAL_RANK") or _gpu_of_slurm_task())
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), local_rank)

    @property
    def is_writer(self) -> bool:
        return self.rank == 0

    @property
    def is_group(self) -> bool:
        return self.size > 1

    @contextmanager
    def joined(self, device: torch.device) -> Iterator[Callable[[], None]]:
        """Gives a function that waits for the other ranks for as long as they live, as preparing data may need."""
        if not self.is_group:
            yield lambda: None
            return
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        store = store_of_this_attempt(self.rank, self.size)
        dist.init_process_group(backend, store=store, rank=self.rank, world_size=self.size)
        try:
            yield partial(_wait_for_all, dist.new_group(backend="gloo", timeout=timedelta(days=7)))
        finally:
            dist.destroy_process_group()

    def sum(self, values: ArrayLike) -> Tensor:
        return self.sum_in_place(torch.tensor(values, dtype=torch.float64))

    def sum_in_place(self, values: Tensor) -> Tensor:
        if self.is_group:
            dist.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.is_group:
            dist.all_gather_object(values, value)
        return values

    def share_buffers(self, module: nn.Module) -> None:
        """Give every rank the writer's norm statistics, which are the ones that get saved."""
        for buffer in module.buffers() if self.is_group else ():
            dist.broadcast(buffer, src=0)


def _gpu_of_slurm_task() -> int:
    """A node's tasks take its GPUs in turn. If SLURM shows each task only its own GPU, that one is number 0."""
    task = int(os.environ.get("SLURM_LOCALID") or 0)
    return task % max(torch.cuda.device_count(), 1) if task else 0


def _wait_for_all(group: dist.ProcessGroup) -> None:
    try:
        dist.all_reduce(torch.zeros(1), group=group)
    except RuntimeError as error:
        raise UserError("Another rank ended while the data was prepared. See its launcher's output.") from error
