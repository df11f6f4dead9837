"""Where a run keeps its files, and the guards that keep runs apart. Of several ranks, only the first writes."""

import logging
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from sparse_nonlocal.checkpoint.format import Checkpoint, load_checkpoint
from sparse_nonlocal.config.commands import RunPaths
from sparse_nonlocal.config.paths import BEST, LAST
from sparse_nonlocal.config.request import as_literal
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.scores import METRICS_FILE, write_metrics
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.meter import Metrics
from sparse_nonlocal.training.text_log import TextLog
from sparse_nonlocal.training.trainer import Counters
from sparse_nonlocal.utils import locks
from sparse_nonlocal.utils.storage import is_intact, write_text

log = logging.getLogger(__name__)
RUNS, CONFIG_FILE, LOG_FILE = Path("runs"), "config.yaml", "train.log"
SECONDS_TO_LET_GO = 8  # a killed run's data workers hold its lock until they notice


class RunFolder:
    """Holds the folder's lock, and keeps the text log, while it is entered."""

    path: Path  # without an `output`, only once the run is about to start

    def __init__(self, paths: RunPaths, world: World) -> None:
        self._world, self._resuming = world, paths.resume is not None
        self._named = Path(paths.output) if paths.output else None
        if not paths.output and paths.resume and paths.resume != "auto" and Path(paths.resume).is_file():
            self._named = Path(paths.resume).parent
        self._exits, self._text_log, self._locked = ExitStack(), TextLog(), False

    def __enter__(self) -> "RunFolder":
        if self._resuming and self._named and self._named.is_dir():
            self._lock(self._named)  # before its checkpoint is read, since the last holder may yet save one
        if self._world.is_writer:
            self._exits.enter_context(self._text_log.recording())
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)

    def claim(self, resumed_file: Path | None) -> None:
        if self._named and self._world.is_writer:
            if self._named.exists() and not self._named.is_dir():
                raise UserError(f"output: {self._named} is a file, not a folder.")
            self._lock(self._named)
            _require_free(self._named, resumed_file)

    def begin(self, first: Checkpoint) -> Metrics | None:
        """Write the first files. Returns the validation scores to beat, if the folder has a best.pt."""
        self.path = self._named or self._world.gather(_new_folder() if self._world.is_writer else Path())[0]
        if not self._world.is_writer:
            return None
        self._lock(self.path)
        for path in (self.path / LAST, self.path / BEST):
            if path.exists() and not is_intact(path):
                kept = path.replace(path.with_name(f"{path.name}.damaged"))
                log.warning(f"{path.name} is damaged. It is kept as {kept.name}, and made anew from this step on.")
        first.save(self.path / LAST)  # before any other file, so that resume=auto can take up whatever a kill leaves
        write_text(self.path / CONFIG_FILE, OmegaConf.to_yaml(as_literal(first.config.model_dump())))
        (self.path / METRICS_FILE).unlink(missing_ok=True)  # it marks a finished run
        self._text_log.write_to(self.path / LOG_FILE)
        return load_checkpoint(self.path / BEST).validation if (self.path / BEST).exists() else None

    def finish(self, best: Metrics, counters: Counters, skipped_files: int) -> None:
        if self._world.is_writer:
            training = asdict(counters) | {"skipped_files": skipped_files}
            del training["non_finite_in_a_row"]
            write_metrics(self.path, best | {"training": training})

    def _lock(self, folder: Path) -> None:
        if self._locked or not self._world.is_writer:
            return
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = locks.acquire(folder / ".lock", timeout=SECONDS_TO_LET_GO if self._resuming else 0)
        except TimeoutError as error:
            raise UserError(f"Another run is using {folder}. Stop it, or choose another output=FOLDER.") from error
        self._exits.enter_context(lock)
        self._locked = True


def _new_folder() -> Path:
    folder = RUNS.absolute() / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return Path(tempfile.mkdtemp(prefix=f"{folder.name}_", dir=folder.parent))
    return folder


def _require_free(folder: Path, resumed_file: Path | None) -> None:
    """Where there are results already, only the run that goes on from their latest good checkpoint may write."""
    latest = next((path for path in (folder / LAST, folder / BEST) if is_intact(path)), None)
    if resumed_file and latest and latest.samefile(resumed_file):
        return
    for name in (LAST, BEST, CONFIG_FILE, METRICS_FILE):
        if (folder / name).exists():
            advice = "Continue it with resume=auto, or choose" if latest else "Choose"
            raise UserError(f"{folder} holds a run already ({name}). {advice} another output=FOLDER.")
