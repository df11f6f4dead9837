"""What the commands print: progress on stdout, and warnings and short errors on stderr."""

import difflib
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from tqdm import tqdm

from sparse_nonlocal.cli.overlay import CONFIGS, GROUPS, options
from sparse_nonlocal.errors import UserError

OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|bad_alloc", re.IGNORECASE)
SMALLER_BATCH = {
    "train": "Raise train.accumulate, or lower train.batch_size (objects) or data.max_voxels (scenes).",
    "eval": "Lower batch_size (objects) or data.max_voxels (scenes).",
}


class _BesideBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stream, prefix = (sys.stderr, "warning: ") if record.levelno >= logging.WARNING else (sys.stdout, "")
        tqdm.write(prefix + record.getMessage().encode(errors="backslashreplace").decode(), stream)
        stream.flush()


def show_log() -> None:
    log = logging.getLogger("sparse_nonlocal")
    log.handlers, log.propagate = [_BesideBars()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


@contextmanager
def explaining(command: str) -> Iterator[None]:
    """End the program with a short message on a user's mistake. A fault of ours keeps its traceback."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:  # first, since some are OSErrors too
        sys.exit(f"error: {_config_mistake(error, command)}")
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not OUT_OF_MEMORY.search(str(error)):
            raise
        sys.exit(f"error: Out of memory. {SMALLER_BATCH.get(command, 'Lower data.max_voxels.')}")
    except KeyboardInterrupt as stop:
        sys.exit(128 + getattr(stop, "signal_number", signal.SIGINT))


def _config_mistake(error: Exception, command: str) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and (missing := re.search(r"Could not find '(\w+)/(.*)'", text)):
        return f"{missing[1]}={missing[2]}: choose among {', '.join(options(missing[1]))}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read {error.override!r}. Quote a value with signs in it, as in \"key='a value'\"."
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]}: write a list as [a,b], or add --multirun for one run with each value."
    if unknown := re.match(r"Could not override '(.*?)'", text):
        return _unknown_key(unknown[1], command)
    return "\n".join(filter(None, [text, str(error.__cause__ or "")])).split("\nConfig search path")[0].strip()


def _unknown_key(key: str, command: str) -> str:
    trained = set(_keys("train")) | {key for g in GROUPS for name in options(g) for key in _keys(f"{g}/{name}", g)}
    if command != "train" and key in trained:
        return f"{key} cannot be set here: it comes from the checkpoint, whose model depends on it."
    if command == "train" and key in trained:
        return f"The chosen {key.partition('.')[0]} has no key {key}. Choose another, or see its keys with --cfg job."
    close = difflib.get_close_matches(key, trained if command == "train" else set(_keys(command)), n=1)
    return f"There is no key {key}. " + (f"Did you mean {close[0]}?" if close else "--help lists the keys.")


def _keys(config: str, prefix: str = "") -> Iterator[str]:
    def below(section: Any, path: str) -> Iterator[str]:
        yield path
        for key, value in section.items() if isinstance(section, dict) else ():
            if key not in ("hydra", "defaults"):
                yield from below(value, f"{path}.{key}".lstrip("."))

    return below(yaml.safe_load((CONFIGS / f"{config}.yaml").read_bytes()), prefix)
