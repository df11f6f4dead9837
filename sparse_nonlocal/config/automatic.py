"""The keys that may be `auto`. The rules in `data/auto/` choose their values when a run begins.

Until then, a config is checked with placeholders, which conflict with no other setting.
"""

from collections.abc import Mapping
from typing import Any

from sparse_nonlocal.config.presets import option_values
from sparse_nonlocal.config.section import Values

AUTO = "auto"
PLAIN_FEATURES = {"scenes": ["offset", "height"], "objects": ["xyz", "offset"]}  # which need no field of the files
TIED_TO_WEIGHTS = ("data.voxel_size", "data.features", "data.optional_fields", "model.attention_stages")
_PLACEHOLDERS: Values = {
    "data.label_field": None,
    "data.voxel_size": 1.0,
    "data.features": [],
    "data.optional_fields": [],
    "data.augment": [],
    "data.max_voxels": 40_000,
    "model.attention_stages": [1],
    "loss": "cross_entropy",
    **{f"optim.{key}": option_values("optim", "adamw")[key] for key in ("name", "lr", "warmup", "momentum", "rates")},
    "train.batch_size": None,
    "train.label_smoothing": 0.0,
    "train.class_balance": 0.0,
}


def automatic_keys(values: Values) -> list[str]:
    """Return the dotted keys of a training config's plain `values` that are `auto`."""
    return [key for key in _PLACEHOLDERS if value_at(values, "loss.name" if key == "loss" else key) == AUTO]


def with_choices(values: Values, choices: Mapping[str, Any]) -> Values:
    """Return `values` with `choices` for their `auto` keys. A choice of `loss` is a loss's name, or a list of names."""
    values = dict(values)
    for key in set(automatic_keys(values)).intersection(choices):
        section, _, name = key.partition(".")
        if name:
            values[section] = values[section] | {name: choices[key]}
        elif isinstance(names := choices[key], str):
            values[section] = values[section] | {"name": names}
        else:
            values[section] = [values[section] | {"name": name} for name in names]
    return values


def with_placeholders(values: Values) -> Values:
    """Return `values` with a placeholder for each key that is `auto`."""
    plain = PLAIN_FEATURES["scenes" if value_at(values, "data.kind") == "scenes" else "objects"]
    return with_choices(values, _PLACEHOLDERS | {"data.features": [*plain, *_named_fields(values)]})


def value_at(values: Any, key: str) -> Any:
    """Return the value of a dotted key in plain `values`, or None."""
    for name in key.split("."):
        values = values.get(name) if isinstance(values, dict) else None
    return values


def _named_fields(values: Values) -> list[str]:
    """The fields that other settings take to be among the features."""
    named = (value_at(values, f"data.{key}") for key in ("standardize", "field_scale", "optional_fields"))
    lists = (names if isinstance(names, list | dict) else [names] for names in named if names and names != AUTO)
    return list(dict.fromkeys(str(name) for names in lists for name in names))
