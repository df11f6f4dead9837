"""An epoch in a process group of one rank, with `train.sync_norm`. Gradients and results go through NCCL.

With one rank, torch's SyncBatchNorm exchanges nothing.
"""

import os
import tempfile
from collections.abc import Iterator
from unittest import mock

from scripts.gpu_check.finding import Finding
from scripts.gpu_check.setting import Setting
from scripts.gpu_compare.runs import progress, words
from sparse_nonlocal import train
from sparse_nonlocal.runtime.world import World

ALONE = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}


class GroupOfOne(World):
    """A world that opens a process group although it has one rank."""

    @property
    def is_group(self) -> bool:
        return True


def check(setting: Setting) -> Iterator[Finding]:
    with (
        tempfile.TemporaryDirectory() as output,
        mock.patch.dict(os.environ, ALONE),
        mock.patch.object(World, "from_environment", return_value=GroupOfOne()),
        setting.kernels(setting.size("tiled", "reference")),
    ):
        train(*words(setting, output), "train.epochs=1", f"train.sync_norm={not setting.rehearsal}")
        counts = progress(output)
    yield Finding("steps", counts["steps"], at_least=1)
    yield Finding("steps that were not finite", counts["non_finite_steps"], at_most=0)
