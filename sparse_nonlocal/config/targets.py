"""Imports and builds the classes that a config names by `_target_`, and finds those that need `trust_code`."""

import importlib
import inspect
import os
import pkgutil
import sys
from functools import partial
from typing import Any

from pydantic import ValidationError

from sparse_nonlocal.config import live
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError

TRUSTED_MODULES = (
    "sparse_nonlocal.attention",
    "sparse_nonlocal.data.landscapes",
    "sparse_nonlocal.data.instance_transforms",
    "sparse_nonlocal.data.transforms",
)


def resolve(target: Values) -> Any:
    """Return the object that `_target_` names. The working folder is searched after `sys.path`."""
    name = target["_target_"]
    if name.startswith(live.PREFIX):
        return live.supplied_object(name)
    if not _is_trusted(name) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()  # a notebook may have only just written the file
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {name}: {error}. Is its file in this folder, or on PYTHONPATH?") from error


def options_of(target: Values) -> Values:
    """Return the keyword arguments for the target's class."""
    return {key: value for key, value in target.items() if key not in ("_target_", "_partial_")}


def instantiate(target: Values, *arguments: Any) -> Any:
    """Call the target with `arguments` and its options. A live instance is returned as it is.

    Options are passed as plain data, so a `_target_` that is nested in them runs nothing.
    """
    name, factory, options = target["_target_"], resolve(target), options_of(target)
    if name.startswith(live.PREFIX) and not _is_factory(factory):
        if options:
            raise UserError(f"{name} is built already, so it cannot take {', '.join(options)}.")
        return factory
    try:
        return factory(*arguments, **options)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise UserError(f"{name}: {'; '.join(problems)}") from error
    except (TypeError, ValueError) as error:
        raise UserError(f"{name}: {error}") from error


def foreign_targets(values: object) -> set[str]:
    """Return the untrusted classes that are named anywhere in `values`, so that no config key can be missed."""
    if isinstance(values, list):
        return {name for item in values for name in foreign_targets(item)}
    if not isinstance(values, dict):
        return set()
    name = values.get("_target_")
    imports = isinstance(name, str) and not name.startswith(live.PREFIX) and not _is_trusted(name)
    return foreign_targets(list(values.values())) | ({str(name)} if imports else set())


def _is_factory(value: Any) -> bool:
    return inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, partial)


def _is_trusted(name: str) -> bool:
    # The whole name must match, since a path that starts in this package can lead to anything that it imports.
    module, _, attribute = name.rpartition(".")
    return module in TRUSTED_MODULES and attribute in importlib.import_module(module).__all__
