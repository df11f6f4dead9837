"""Ends a command with a short message, and no traceback, when the cause is not a bug."""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sparse_nonlocal.config.composer import config_errors_as_user_errors
from sparse_nonlocal.errors import UserError

_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|bad_alloc", re.IGNORECASE)
_MEMORY_ADVICE = {
    "train": "Raise train.accumulate, or lower train.batch_size (objects) or data.max_voxels (scenes).",
    "eval": "Lower batch_size (objects) or data.max_voxels (scenes).",
}


@contextmanager
def handle_errors(command: str) -> Iterator[None]:
    """Exit on a user's mistake, a lack of memory or an interrupt. Any other exception keeps its traceback."""
    try:
        with config_errors_as_user_errors():
            yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        sys.exit(f"error: Out of memory. {_MEMORY_ADVICE.get(command, 'Lower data.max_voxels.')}")
    except KeyboardInterrupt as stop:
        sys.exit(128 + getattr(stop, "signal_number", signal.SIGINT))
