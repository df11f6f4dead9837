"""Builds a user's network, in whose files `import MinkowskiEngine` gives the run's engine."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from sparse_nonlocal.config.model import CustomModel
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski.aliases import registered
from sparse_nonlocal.standing_in import replacing

_ENGINE_PREFIXES = {"sparse_nonlocal.engine": "builtin", "Minkowski": "minkowski"}  # of their module names
_imported_for: dict[str, str] = {}  # for each of the user's modules that uses an engine, which engine


@contextmanager
def importing_on(engine: str) -> Iterator[None]:
    """Make `import MinkowskiEngine` give `engine` within a block, and `import spconv` the built-in engine.

    The user's modules that an earlier run imported for the other engine are imported again.
    """
    for name in [name for name, other in _imported_for.items() if other != engine]:
        del _imported_for[name]
        sys.modules.pop(name, None)
    with registered() if engine == "builtin" else nullcontext(), replacing("spconv"):
        before = set(sys.modules)
        try:
            yield
        finally:
            _imported_for.update(dict.fromkeys(_users_of_an_engine(set(sys.modules) - before), engine))


def build_custom_model(settings: CustomModel, engine: str, channels: int, outputs: int) -> nn.Module:
    """Build the user's class as `Net(channels, outputs, **options)`, and check that this run can train and save it."""
    with importing_on(engine):
        model = instantiate(settings.target, channels, outputs)
    if not isinstance(model, nn.Module) or not list(model.parameters()):
        raise UserError(f"model: {settings.label} must give a torch module with parameters, not {model!r:.80}.")
    if extra := [name for name, value in model.state_dict().items() if not isinstance(value, Tensor)]:
        raise UserError(f"model: a checkpoint holds only tensors, and {settings.label}'s {extra[0]} is not one.")
    kinds = {kind for module in model.modules() for kind in type(module).__mro__}
    if other := {_engine_of(kind) for kind in kinds} - {None, engine}:
        raise UserError(
            f"{settings.label} is made of the layers of engine={other.pop()}, but the run has engine={engine}. Choose "
            "that engine or, in Python, call sparse_nonlocal.minkowski.stand_in() before the network is imported."
        )
    return model


def _engine_of(kind: type) -> str | None:
    return next((engine for prefix, engine in _ENGINE_PREFIXES.items() if kind.__module__.startswith(prefix)), None)


def _users_of_an_engine(names: set[str]) -> set[str]:
    """Return the modules among `names` that have imported from an engine, directly or through one another."""
    candidates = {name for name in names if not name.startswith(("sparse_nonlocal", "Minkowski", "torch."))}
    origins = {name: _origins_of_names_in(sys.modules[name]) for name in candidates}
    found = {n for n, held in origins.items() if any(h.startswith(tuple(_ENGINE_PREFIXES)) for h in held)}
    while more := {name for name, held in origins.items() if held & found} - found:
        found |= more
    return found - {"sparse_matrix_functions"}  # a top-level module of the real MinkowskiEngine


def _origins_of_names_in(module: Any) -> set[str]:
    values = list(getattr(module, "__dict__", {}).values())
    modules = {value.__name__ for value in values if type(value) is ModuleType}
    return modules | {str(value.__module__) for value in values if type(value) is type}
