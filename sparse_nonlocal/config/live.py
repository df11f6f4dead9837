"""Live objects: what a Python program passes in place of a `_target_`. The config holds only a name for each."""

import os
import pkgutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from sparse_nonlocal.errors import UserError

PREFIX = "live:"
SPLITS = ("train", "val", "test")
_KEYS_WITH_CLASSES = ("model", "task", "loss", "optim", "schedule", "block", "augment")
_supplied: ContextVar[Mapping[str, Any]] = ContextVar("supplied")


class LiveObjects:
    """The live objects of one call, by the names that stand for them in its config."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def as_setting(self, key: str, value: Any) -> Any:
        """Return the value of `key` as plain data, in which each live object has become a `_target_`."""
        if key == "data" and isinstance(value, Mapping) and (splits := {s: value[s] for s in SPLITS if s in value}):
            others = {name: item for name, item in value.items() if name not in splits}
            return self._plain(key, others) | {"_target_": self._name(splits, "data")}
        if key == "data" and not isinstance(value, str | Mapping):
            return {"_target_": self._name(value, "data")}
        return self._plain(key, value)

    @contextmanager
    def supplied(self) -> Iterator[None]:
        """Let `supplied_object` find these objects within a block."""
        token = _supplied.set(self._objects)
        try:
            yield
        finally:
            _supplied.reset(token)

    def _plain(self, key: str, value: Any) -> Any:
        if key == "_target_" and not isinstance(value, str | bool):
            return self._name(value)
        if isinstance(value, Mapping):
            return {name: self._plain(name, item) for name, item in value.items()}
        if callable(value) and key in _KEYS_WITH_CLASSES:
            return {"_target_": self._name(value)}
        if isinstance(value, list | tuple):
            return [self._plain(key, item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if not isinstance(value, str | int | float | os.PathLike | None):
            raise UserError(
                f"{key} cannot be a {type(value).__name__}: options are plain data, and an optimizer is given by its "
                f"class. Bind other objects with functools.partial. Data goes under {', '.join(SPLITS)}."
            )
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def _name(self, value: Any, label: str | None = None) -> str:
        """A class or function that can be imported keeps its import path, so that the commands can open the run too."""
        name = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
        with suppress(ImportError, AttributeError, ValueError):
            if not name.startswith("__main__.") and pkgutil.resolve_name(name) is value:
                return name
        name = PREFIX + (label or getattr(value, "__name__", type(value).__name__))
        name += "" if label else f"({zlib.crc32(repr(_fingerprint(value)).encode()):08x})"
        while self._objects.setdefault(name, value) is not value:
            name += "'"
        return name


def _fingerprint(value: Any) -> Any:
    """Return values that tell two models or losses of one name apart, and that are the same in every process."""
    if isinstance(value, partial):
        return _fingerprint(value.func), _simple([*value.args, *value.keywords.values()])
    if code := getattr(value, "__code__", None):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return code.co_names, _simple([*code.co_consts, *(value.__defaults__ or ()), *held])
    if isinstance(value, type) or not hasattr(value, "state_dict"):
        return None
    shapes = [list(tensor.shape) for key, tensor in value.state_dict().items() if "added_attention." not in key]
    return shapes if list(value.parameters()) else _simple(v for k, v in vars(value).items() if k != "training")


def _simple(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, str | int | float)]


def supplied_object(name: str) -> Any:
    """Return the live object behind a `live:` name, or explain how to give it again."""
    if name not in (objects := _supplied.get({})):
        raise UserError(
            f"The run was given {name.removeprefix(PREFIX)} as a live object, which no checkpoint can hold. From "
            "Python, give it again, as model=, task= or data=. On the command line, name a class instead, as in "
            "model._target_=my_nets.Net or data._target_=my_data.load; data._target_=false reads files from data.root."
        )
    return objects[name]
