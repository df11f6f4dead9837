"""Where a run keeps its files, and the guards that keep runs apart."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.section import as_literal
from sparse_nonlocal.storage import write_text

RUNS = Path("runs")
SECONDS_TO_LET_GO = 8  # a killed run's data workers hold its lock until they notice


def resumed_file(resume: str | None, output: str | None) -> Path | None:
    """The checkpoint that a run continues from, if any."""
    if resume != "auto":
        return Path(resume).expanduser().absolute() if resume else None
    if not output:
        raise UserError("resume=auto continues the run in `output`. Add output=FOLDER, or use resume=FILE.")
    last = Path(output, "last.pt").expanduser().absolute()
    return last if last.exists() else None


def new_folder() -> Path:
    folder = RUNS.absolute() / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix=f"{folder.name}_", dir=folder.parent))
    return folder


def require_free(folder: Path, resumed: Path | None) -> None:
    """Only the run whose last.pt is being resumed may write where there are results already."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"output: {folder} is a file, not a folder.")
    last = folder / "last.pt"
    if resumed and resumed.exists() and last.exists() and last.samefile(resumed):
        return
    for path in (last, folder / "best.pt", folder / "config.yaml", folder / "metrics.json"):
        if path.exists():
            advice = "Continue it with resume=auto, or choose" if last.exists() else "Choose"
            raise UserError(f"{folder} holds a run already ({path.name}). {advice} another output=FOLDER.")


@contextmanager
def claimed(folder: Path, wait: bool) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=SECONDS_TO_LET_GO if wait else 0)
    except Timeout as error:
        raise UserError(f"Another run is using {folder}. Stop it, or choose another output=FOLDER.") from error
    with lock:
        yield


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / "config.yaml", OmegaConf.to_yaml(as_literal(config)))


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2, allow_nan=False) + "\n")
