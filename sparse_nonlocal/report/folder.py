"""The folder of an evaluation or a report, in which nothing is replaced but the same work's own results."""

import hashlib
import itertools
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sparse_nonlocal.config.commands import EvalConfig, ReportConfig
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils import locks
from sparse_nonlocal.utils.storage import write_text

log = logging.getLogger(__name__)
RECORD = ".snl-results.json"  # for each name, the digest of the work that wrote it, and that of its content
Record = dict[str, list[str | None]]


class TakenError(UserError):
    """A folder holds files of another work, or another process is writing to it."""


@contextmanager
def claimed_folder(wish: Path, config: EvalConfig | ReportConfig, names: Sequence[str], work: str) -> Iterator[Path]:
    """Lock a folder for the results, and record on leaving which of them were written.

    Args:
        wish: If it is taken, it is refused where the user chose it, and otherwise gets a number.
        config: Gives `output` and `overwrite`.
        names: The files and folders that will be written.
        work: A digest of all that shapes the results.
    """
    for number in itertools.count(1):
        folder = wish.with_name(f"{wish.name}_{number}") if number > 1 else wish
        with ExitStack() as held:
            try:
                held.enter_context(_locked(folder))
                if not config.overwrite:
                    _require_own(folder, names, work)
            except TakenError:
                if config.output:
                    raise
                continue
            if number > 1:
                log.info(f"{wish} is taken by other results, so these go to {folder.name} beside it.")
            with _recording(folder, names, work):
                yield folder
            return


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock, is_new = folder / ".snl-results.lock", not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = locks.acquire(lock, timeout=0)
    except TimeoutError:
        raise TakenError(f"Another command is writing to {folder}. Choose another output=FOLDER.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another output=FOLDER.") from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # a command that wrote nothing leaves nothing
                if not (folder / RECORD).exists():
                    lock.unlink()
                if is_new:
                    folder.rmdir()


def _require_own(folder: Path, names: Sequence[str], work: str) -> None:
    record = _read_record(folder)
    for name in names:
        path = folder / name
        if not path.exists():
            continue
        writer, content = record.get(name, [None, None])
        if writer is None:
            cause = "is not known to be a result of this command"
        elif writer != work:
            cause = "comes from another checkpoint, other data or other settings"
        elif content not in (None, _content(path)):
            cause = "was changed after it was written"
        else:
            continue
        raise TakenError(f"{path} {cause}, and would be lost. Choose another output=FOLDER, or add overwrite=true.")


@contextmanager
def _recording(folder: Path, names: Sequence[str], work: str) -> Iterator[None]:
    """The names are recorded first, without their content, so that the same command can follow one that was killed."""
    record, before = _read_record(folder), {name: _stamp(folder / name) for name in names}
    _write_record(folder, record | {name: [work, None] for name in names})
    try:
        yield
    except BaseException:
        names = [name for name in names if _stamp(folder / name) != before[name]]  # the others stay whose they were
        raise
    finally:
        _write_record(folder, record | {name: [work, _content(folder / name)] for name in names})


def _read_record(folder: Path) -> Record:
    try:
        return json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return {}


def _write_record(folder: Path, record: Record) -> None:
    if record:
        write_text(folder / RECORD, json.dumps(record))
    else:
        (folder / RECORD).unlink()


def _content(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
