"""Starting a command quickly. Torch takes seconds to import, so most mistakes are reported before that."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparse_nonlocal.config.checking import S, check_model_keys, checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import CustomData
from sparse_nonlocal.config.paths import paths_of, require_checkpoint, require_folder, require_input
from sparse_nonlocal.config.request import Request


def resolved_with_paths(request: Request, schema: type[S]) -> S:
    """Return the config of a command other than `snl-train`, once the paths that it reads are known to exist."""
    config = request.resolve(schema)
    if checkpoint := getattr(config, "checkpoint", None):
        require_checkpoint(Path(checkpoint))
    if source := getattr(config, "input", None):
        require_input(Path(source))
    if runs := getattr(config, "runs", None):
        require_folder("runs", Path(runs))
    return config


def check_training(request: Request) -> None:
    """Refuse the mistakes in a training run that show without its checkpoint, and without the model's class."""
    paths = paths_of(request)
    if paths.resume or paths.init_from:  # the other settings are merged with the checkpoint's
        if paths.resume != "auto":
            require_checkpoint(Path(paths.resume or paths.init_from or ""))
        return
    config = checked(TrainConfig, request.values(), import_model=False)
    check_model_keys(config.model, request.defaults.get("model") or {})
    data = config.data
    if data.root and not (isinstance(data, CustomData) or data.kind == "synthetic" or getattr(data, "download", False)):
        require_folder("data.root", Path(data.root))


@contextmanager
def quick_imports() -> Iterator[None]:
    """Keep the garbage collector from going through the modules, while they load and again when the process ends."""
    if "torch" in sys.modules:  # as in a later job of a sweep, where the garbage of earlier jobs must not be frozen
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
