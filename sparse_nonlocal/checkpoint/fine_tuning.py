"""Starting a new run from trained weights."""

import logging
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn

from sparse_nonlocal.checkpoint.format import FORMAT
from sparse_nonlocal.checkpoint.state_dicts import Weights, metadata_of, with_metadata
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.storage import is_intact

log = logging.getLogger(__name__)
USUAL_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")


def plain_weights(path: Path) -> Weights | None:
    """A state dict that torch saved, by itself or under one of the usual keys. No other object in the file is built."""
    if (is_archive := zipfile.is_zipfile(path)) and not is_intact(path):
        return None
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
        with torch.serialization.safe_globals([(_placeholder_for(name), name) for name in names]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # unpickling raises every kind of exception
        return None
    if not isinstance(content, dict) or content.get("format") == FORMAT:
        return None
    candidates = (found for found in (content, *map(content.get, USUAL_KEYS)) if isinstance(found, dict))
    return next(
        (found for found in candidates if all(isinstance(k, str) and isinstance(v, Tensor) for k, v in found.items())),
        None,
    )


def _placeholder_for(name: str) -> Callable[..., object]:
    """Training scripts often save a scheduler or a NumPy score beside the weights. Each is read as an empty object."""
    if name == "collections.defaultdict":  # torch puts items only into real dicts
        return lambda *_: {}
    return type("Placeholder", (), {"__init__": lambda *_: None, "__setstate__": lambda *_: None})


def head_of(model_for: Callable[[int], nn.Module], outputs: int) -> set[str]:
    """The tensors whose shape follows the number of outputs. `model_for(count)` builds the model for that many."""
    with torch.random.fork_rng(devices=[]):
        own, wider = (model_for(count).state_dict() for count in (outputs, outputs + 1))
    return {name for name, weight in wider.items() if name in own and weight.shape != own[name].shape}


def load_fitting_weights(model: nn.Module, source: Weights, head: set[str]) -> None:
    """Load each weight that has its name and shape in `model`, but for those of `head`, and report the others."""
    wanted = model.state_dict()
    prefix, stored = _wrapper_prefix(source, set(wanted)), metadata_of(source)
    metadata = {
        name: stored.get((prefix + name).removesuffix("."), {})
        for name, _ in model.named_modules(remove_duplicate=False)
    }
    source = {name.removeprefix(prefix): weight for name, weight in source.items()}
    fitting = {
        name: weight
        for name, weight in source.items()
        if name in wanted and weight.shape == wanted[name].shape and name not in head
    }
    if not fitting:
        examples = f"It has {next(iter(source), 'nothing')}, and the model {next(iter(wanted))}."
        raise UserError(f"init_from: none of the checkpoint's weights fits this model. {examples}")
    model.load_state_dict(with_metadata(fitting, metadata), strict=False)
    log.info(f"Loaded {len(fitting)} of the model's {len(wanted)} tensors from init_from.")
    if fresh := [name for name in wanted if name not in fitting]:
        log.info(f"Not loaded, so newly initialized: {_layers(fresh)}")
    if unused := [name for name in source if name not in fitting]:
        log.info(f"In the checkpoint, but not used: {_layers(unused)}")
    if reshaped := [name for name in unused if name in wanted and name not in head]:
        first = reshaped[0]
        log.warning(
            f"init_from: tensors of another shape start anew: {len(reshaped)}. {first} is {list(source[first].shape)} "
            f"there and {list(wanted[first].shape)} here. Unless that is the head, check model and data.features, "
            "which follow a channel of ones."
        )


def _wrapper_prefix(source: Weights, wanted: set[str]) -> str:
    """Wrappers put theirs before every name, as DistributedDataParallel's `module.`."""
    splits = [name.split(".") for name in source]
    found = Counter(
        ".".join([*parts[:i], ""]) for parts in splits for i in range(len(parts)) if ".".join(parts[i:]) in wanted
    )
    return "" if found[""] or not found else found.most_common(1)[0][0]


def _layers(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in names))
