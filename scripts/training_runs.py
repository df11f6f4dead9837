"""Runs snl-train for a study, each process on one thread, and skips what is finished."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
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


def run_command(command: str, words: Sequence[str], log_file: Path) -> None:
    """Run `snl-COMMAND` on one thread of the CPU."""
    module = "evaluate" if command == "eval" else command
    line, one_thread = [sys.executable, "-m", f"sparse_nonlocal.cli.{module}", *words], {"OMP_NUM_THREADS": "1"}
    with log_file.open("a") as log:
        if subprocess.call([*line, "device=cpu"], stdout=log, stderr=log, env=os.environ | one_thread):
            sys.exit(f"snl-{command} failed: see {log_file}")


def train_all(runs: Sequence[Run], data: Path, output: Path, jobs: int) -> None:
    def train(run: Run) -> None:
        (folder := output / run.folder).mkdir(parents=True, exist_ok=True)
        words = [*run.settings(data), "resume=auto", f"output={folder}", "trust_code=true"]
        run_command("train", words, folder / "output.txt")
        print(f"Trained {folder}", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(train, unfinished(runs, output)))


def mean_iou(folder: Path) -> float:
    """A run's validation mIoU in percent, over the classes that the validation data has."""
    classes = json.loads((folder / "metrics.json").read_text())["per_class"].values()
    return 100 * fmean(row["iou"] for row in classes if row["count"])
