"""Validates plain values against a schema, and turns the problems into a message that names each wrong key."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import ValidationError

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.model import ModelSettings
from sparse_nonlocal.config.presets import key_comments, shipped_options
from sparse_nonlocal.config.roles import fields_of
from sparse_nonlocal.config.section import Section, Values
from sparse_nonlocal.errors import UserError

S = TypeVar("S", bound=Section)


def checked(schema: type[S], values: Any, import_model: bool = True) -> S:
    """Return `values` as a frozen section, or raise a `UserError`.

    Without `import_model`, a shipped network's options are not checked, which saves importing torch.
    """
    try:
        return schema.model_validate(values, context={"import_model": import_model})
    except ValidationError as error:
        raise _user_error(error.errors(), schema) from error


def check_given(schema: type[Section], values: Any, import_model: bool) -> None:
    """Refuse wrong keys and values, but not missing values, interpolations, or conflicts between settings."""
    try:
        schema.model_validate(values, context={"import_model": import_model})
    except ValidationError as error:
        wrong = [p for p in error.errors() if p["type"] not in ("missing", "value_error") and p["input"] is not None]
        if wrong := [problem for problem in wrong if "${" not in str(problem["input"])]:
            raise _user_error(wrong, schema) from error


def check_model_keys(model: Section, defaults: Values) -> None:
    """Refuse a key that neither the model's `defaults` nor any shipped network has, without importing its class."""
    if isinstance(model, ModelSettings) and (added := [key for key, _ in model if key not in defaults]):
        known = _training_keys()
        if unknown := [key for key in added if f"model.{key}" not in known]:
            raise UserError("\n".join(_unknown(f"model.{key}", known) for key in unknown))


def is_complete(values: Any) -> bool:
    """Return whether `values` are a whole training config, as a run's config.yaml is."""
    try:
        TrainConfig.model_validate(values, context={"import_model": False})
    except ValidationError:
        return False
    return True


def not_settable(key: str, settable: Iterable[str]) -> str:
    """Return the message with which a command that opens a checkpoint refuses `key`."""
    if key in _training_keys():
        return f"{key} cannot be set here: it comes from the checkpoint, whose model depends on it."
    return _unknown(key, settable)


def _training_keys() -> list[str]:
    of_models = (f"model.{key}" for option in shipped_options("model") for key in key_comments(f"model/{option}"))
    return [*dict(fields_of(TrainConfig)), *of_models]


def _user_error(problems: Iterable[Any], schema: type[Section]) -> UserError:
    return UserError("\n".join(dict.fromkeys(_describe(problem, schema) for problem in problems)))


def _describe(problem: Any, schema: type[Section]) -> str:
    path = [part for part in problem["loc"] if not str(part).startswith("<")]  # leaves out the tags of unions
    key = ".".join(map(str, path))
    if problem["type"] == "extra_forbidden":
        if schema is not TrainConfig:
            fields = dict(fields_of(schema))
            return not_settable(key, fields) if "checkpoint" in fields else _unknown(key, fields)
        if path[0] == "data" and path[-1] in SceneSettings.model_fields:
            return f"{key} is for scenes, and the chosen data has whole objects. Add data=scenes."
        if key in (known := _training_keys()):
            return f"The chosen {path[0]} has no key {key}. Choose another {path[0]}, or see its keys with --help."
        return _unknown(key, known)
    if problem["type"] == "missing" or problem["input"] is None:
        advice = " Your own option can extend another, with `defaults: [OPTION, _self_]`."
        return f"{key} needs a value.{advice if path[1:] == ['name'] else ''}"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    if problem["type"] == "sequence_str":
        return f"{key}={problem['input']!r:.80}: Input should be a list, written as [a,b]."
    return f"{key}={problem['input']!r:.80}: {problem['msg']}."


def _unknown(key: str, known: Iterable[str]) -> str:
    if key.startswith("attention.") and key.count(".") == 1:
        return f"There is no key {key}. The block's class and options are under attention.block."
    close = difflib.get_close_matches(key, list(known), n=1)
    return f"There is no key {key}. " + (f"Did you mean {close[0]}?" if close else "--help lists the keys.")
