"""What an output folder holds and who is writing to it, so that each process does only what is left."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sparse_nonlocal.checkpoint.migration import without_added_keys
from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.sources.listing import PREDICTIONS_MARK
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.records import Entry, entry_path, read_entry
from sparse_nonlocal.utils import locks

# A folder may be continued with other values of these.
FREE_KEYS = {"checkpoint", "input", "output", "overwrite", "resume", "device", "engine", "trust_code", "data", "model"}
FREE_DATA_KEYS = {"max_voxels", "skip_bad_files", "suffixes", "jobs"}


def settings_digest(config: PredictConfig, trained: Trained) -> str:
    """Return a hash of the checkpoint and the settings. It equals that of release 0.1.0 unless a later key is set."""
    data = without_added_keys(trained.config.data.model_dump(exclude=FREE_DATA_KEYS), since="0.2.0")
    data["splits"] = data["splits"] or None  # the migration turns the null of release 0.1.0 into {}
    # The manifest records which neighbours each file had, so only the explicit `true` counts here.
    unset = {key for key in ("height_above_ground", "label_next") if not getattr(config, key)}
    command = config.model_dump(exclude=FREE_KEYS | unset) | {"neighbours": config.neighbours is True}
    return hashlib.sha256(Path(config.checkpoint).read_bytes() + json.dumps([command, data]).encode()).hexdigest()


class Lease(NamedTuple):
    """What a running process is doing. It counts while its file is locked, so a killed process leaves none."""

    settings: str
    input: str
    launch: str
    destinations: list[str]  # below the output


class Manifest:
    """An entry for each input, by its name. Each process claims a file before it starts it.

    So no file is left out whichever of them run, and array tasks that each have a folder of their own do all of it.
    A launch is the processes that share the work: those of one SLURM job or torchrun, or identical commands that
    overlap in time.
    """

    def __init__(self, source: Path, output: Path, settings: str) -> None:
        self._output, self._folder = output, output / PREDICTIONS_MARK
        self.settings, self.input = settings, os.path.realpath(source)
        self._place = _place_among_processes()
        self.launch = _launcher_id() if self.has_launcher else uuid.uuid4().hex
        self._claims: dict[Path, ExitStack] = {}

    @property
    def has_launcher(self) -> bool:
        """Whether torchrun or SLURM started this process as one of several."""
        return self._place is not None

    def exists(self) -> bool:
        return self._folder.exists()

    @contextmanager
    def joined(self, destinations: Iterable[Path]) -> Iterator[None]:
        """Take a lease on the folder: join a running launch that does the same work, and refuse any other."""
        names = sorted({os.path.relpath(path, self._output) for path in destinations})
        lease = self._folder / "running" / f"{uuid.uuid4().hex}.json"
        with ExitStack() as held:
            with self._writing(), self.alone():
                for other in self._leases():
                    self._require_compatible(other, names)
                    if other.input == self.input:
                        self.launch = other.launch
                held.enter_context(_lock(lease))
                held.callback(self._leave, lease)
                lease.write_text(json.dumps(Lease(self.settings, self.input, self.launch, names)))
            yield

    def entry(self, name: Path) -> Entry:
        return read_entry(self._output, name)

    def is_of_this_launch(self, entry: Entry) -> bool:
        return (entry.settings, entry.input, entry.launch) == (self.settings, self.input, self.launch)

    def record(
        self, name: Path, stamp: Any, written: Sequence[Path] | None = None, row: Any = None, notes: Any = None
    ) -> None:
        """Without `written`, the input is recorded as started."""
        path = entry_path(self._output, name)
        with self._writing():
            sizes = {file.name: file.stat().st_size for file in written or ()}
            entry = Entry(
                self.settings, stamp, written is not None, self.input, self.launch, row, sizes, notes, name.as_posix()
            )
            path.with_suffix(".new").write_text(json.dumps(entry))
            path.with_suffix(".new").replace(path)

    def claimed(self, names: Sequence[Path]) -> Iterator[Path]:
        """Each name that no other process is working on. Each process starts at another place, to keep apart."""
        start = int((self._place or 0) * len(names))
        for name in [*names[start:], *names[:start]]:
            try:
                self._claims[name] = _lock(entry_path(self._output, name), timeout=0)
            except TimeoutError:
                continue
            yield name

    def release(self, name: Path) -> None:
        if claim := self._claims.pop(name, None):
            claim.close()

    def wait_for(self, name: Path) -> None:
        """Until no other process is working on it."""
        with _lock(entry_path(self._output, name)):
            pass

    def alone(self) -> ExitStack:
        return _lock(self._folder / "all")

    def _leases(self) -> Iterator[Lease]:
        for path in sorted(self._folder.glob("running/*.json")):
            try:
                with _lock(path, timeout=0):
                    _remove(path)  # its process was killed
            except TimeoutError:
                yield Lease(*json.loads(path.read_bytes()))

    def _leave(self, lease: Path) -> None:
        for name in list(self._claims):
            self.release(name)
        with self.alone():  # so that no lease vanishes while another process reads it
            _remove(lease)

    def _require_compatible(self, other: Lease, destinations: list[str]) -> None:
        # The tasks of one array may each bring an input of their own, if their results are distinct files.
        keeps_apart = other.launch == self.launch and set(other.destinations).isdisjoint(destinations)
        if other.settings != self.settings:
            cause = "with another checkpoint or other settings"
        elif other.input != self.input and not keeps_apart:
            cause = f"from another input, {other.input}"
        else:
            return
        raise UserError(f"Another snl-predict is writing to {self._output} {cause}. Choose another output=FOLDER.")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"Cannot write to {self._output}: {error.strerror}.") from error


def _lock(path: Path, timeout: float = math.inf) -> ExitStack:
    path.parent.mkdir(parents=True, exist_ok=True)
    return locks.acquire(path.with_suffix(".lock"), timeout)


def _remove(lease: Path) -> None:
    for path in (lease, lease.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()


def _launcher_id() -> str:
    job = os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID")
    return f"{job} {'' if 'SLURM_ARRAY_TASK_ID' in os.environ else os.environ.get('TORCHELASTIC_RUN_ID')}"


def _place_among_processes() -> float | None:
    """From 0 to 1 under torchrun or SLURM, and None for a process that works alone."""

    def number(name: str, default: int = 0) -> int:
        return int(os.environ.get(name, default))

    ranks = number("WORLD_SIZE", number("SLURM_NTASKS", 1))
    rank = number("RANK", number("SLURM_PROCID"))
    tasks, task = number("SLURM_ARRAY_TASK_COUNT", 1), number("SLURM_ARRAY_TASK_ID") - number("SLURM_ARRAY_TASK_MIN")
    if ranks == 1 and "SLURM_ARRAY_TASK_ID" not in os.environ:
        return None
    return (task * ranks + rank) / (tasks * ranks) % 1
