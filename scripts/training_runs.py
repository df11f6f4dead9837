"""Runs snl-train for a study, each process on one thread, and skips what is finished."""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol


class Run(Protocol):
    """One run of a study."""

    @property
    def folder(self) -> Path:
        """Below the study's output."""

    def settings(self, data: Path) -> list[str]:
        """The words for snl-train, given the folder of all data sets."""


def unfinished(runs: Sequence[Run], output: Path) -> list[Run]:
    return [run for run in runs if not (output / run.folder / "metrics.json").exists()]


def train_all(runs: Sequence[Run], data: Path, output: Path, jobs: int) -> None:
    def train(run: Run) -> None:
        (folder := output / run.folder).mkdir(parents=True, exist_ok=True)
        settings = [*run.settings(data), "resume=auto", f"output={folder}", "device=cpu", "trust_code=true"]
        words, one_thread = [sys.executable, "-m", "sparse_nonlocal.cli.train", *settings], {"OMP_NUM_THREADS": "1"}
        with (folder / "output.txt").open("a") as log:
            if subprocess.run(words, stdout=log, stderr=log, env=os.environ | one_thread, check=False).returncode:
                sys.exit(f"snl-train failed: see {folder / 'output.txt'}")
        print(f"Trained {folder}", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(train, unfinished(runs, output)))
