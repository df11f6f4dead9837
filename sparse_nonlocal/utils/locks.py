"""Locks between processes that work on any disk, and are released if their holder is killed.

The kernel releases a `flock` when its holder dies. Some cluster disks have no `flock`, and a plain lock file there
would outlive a job that is killed and requeued on another node. On such disks a lock is a lease: its holder renews a
marker file from a thread, and a marker that is not renewed may be taken over.
"""

import logging
import math
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, SoftFileLease, Timeout, lock_descriptor

from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 2.0
LEASE_SECONDS = 60.0  # This is long because a call that keeps the GIL holds up the heartbeat.


def acquire(path: Path, timeout: float = math.inf) -> ExitStack:
    """Lock `path`, in a folder that exists. Any thread may close the result, which releases the lock.

    Raises `TimeoutError` if a living process still holds the lock after `timeout` seconds. Finding out that the
    holder of a lease is dead takes `LEASE_SECONDS`, whatever `timeout` is.
    """
    held = ExitStack()
    if _has_flock(path.parent):
        held.enter_context(FileLock(path, thread_local=False).acquire(timeout=-1 if timeout == math.inf else timeout))
    else:  # The lease has another name, since a folder that was copied here brings along the file of its flock.
        held.enter_context(_acquire_lease(path.with_name(f"{path.name}.lease"), timeout))
    return held


def _has_flock(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder, prefix=".") as probe:
        try:
            lock_descriptor(probe.fileno(), blocking=False)
        except OSError:  # Each kind of disk has its own error number.
            return False
    return True


def _acquire_lease(marker: Path, timeout: float) -> AcquireReturnProxy:
    lease = SoftFileLease(
        marker,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=HEARTBEAT_SECONDS,
        on_compromise=lambda _: _end_process(marker),
        thread_local=False,
    )
    heartbeat, started, has_logged = _Heartbeat(marker), time.monotonic(), False
    while True:
        try:
            return lease.acquire(timeout=0)
        except Timeout:
            silence, waited = heartbeat.silence(), time.monotonic() - started
            if silence < 2 * HEARTBEAT_SECONDS:
                if waited >= timeout:
                    raise
            elif min(silence, waited) > 2 * LEASE_SECONDS:  # filelock never removes a marker that it cannot read.
                raise UserError(f"No process renews the lock {marker}. Delete that file, and run again.") from None
            elif waited > 2 * HEARTBEAT_SECONDS and not has_logged:
                log.info(f"The holder of {marker} seems to have been killed. Waiting {LEASE_SECONDS:.0f} s to be sure.")
                has_logged = True
        time.sleep(0.1)


class _Heartbeat:
    """Watches the renewals of another process's marker. Only the first look needs the two clocks to agree."""

    def __init__(self, marker: Path) -> None:
        self._marker = marker
        self._stamp: float | None = None
        self._renewed_at = -math.inf

    def silence(self) -> float:
        """Return the seconds since the last known renewal."""
        try:
            stamp = self._marker.stat().st_mtime
        except FileNotFoundError:  # The lock was just released.
            return time.monotonic() - self._renewed_at
        if stamp != self._stamp:
            self._renewed_at = time.monotonic() - (abs(time.time() - stamp) if self._stamp is None else 0)
            self._stamp = stamp
        return time.monotonic() - self._renewed_at


def _end_process(marker: Path) -> None:
    """Exit as if killed, which every file survives. Unwinding would overwrite the files of the new holder."""
    log.error(
        f"This process has lost its lock {marker}, so it stops. Another may have taken over while it stood still."
    )
    os._exit(1)
