"""What a key means beyond its value. A role is declared on its field, as in `Annotated[int, Role.RESUMABLE]`."""

from collections.abc import Iterator
from enum import Flag, auto
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class Role(Flag):
    """How a key is treated on the command line, in checkpoints, in the cache and in reports."""

    RAW_STRING = auto()  # a path or a name, which is taken as typed, whatever characters it holds
    ATOMIC = auto()  # a mapping that a new value replaces, and is not merged into
    NOT_STORED = auto()  # belongs to one launch, so a checkpoint stores its default
    NOT_INHERITED = auto()  # is never taken from a checkpoint
    FINE_TUNING = auto()  # is taken from the checkpoint of `init_from`
    RESUMABLE = auto()  # may change on resume
    READING = auto()  # says where data is or how to read it, so it may change for evaluation and prediction
    CACHE_KEY = auto()  # changes a prepared file, so it is part of the file's key in the cache
    NOT_COMPARED = auto()  # runs that differ only in it count as the same experiment in a report


def keys_with(role: Role, schema: type[BaseModel]) -> set[str]:
    """Return the dotted keys of `schema` that have `role`."""
    return {key for key, field in fields_of(schema) if any(role in m for m in field.metadata if isinstance(m, Role))}


def fields_of(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield every field with its dotted key, at any depth and in every variant of a section."""
    for name, field in schema.model_fields.items():
        yield prefix + name, field
        for section in _sections_in(field.annotation):
            yield from fields_of(section, f"{prefix}{name}.")


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if hasattr(annotation, "model_fields"):
        yield annotation
    else:
        for part in get_args(annotation):
            yield from _sections_in(part)
