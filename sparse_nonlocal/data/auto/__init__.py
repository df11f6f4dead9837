"""Automatic settings: rules that choose a value for each key that is `auto`, from a sample of the training data.

The idea is nnU-Net's (Isensee et al., 2021). docs/automatic-settings.md explains each rule.
"""

from collections.abc import Mapping
from typing import Any

from sparse_nonlocal.config.presets import inline_yaml
from sparse_nonlocal.data.auto import object_rules, scene_rules, training_rules
from sparse_nonlocal.data.auto.situation import Choice, Situation

__all__ = ["Choice", "Situation", "choice_lines", "choose"]


def choose(situation: Situation) -> dict[str, Choice]:
    """Return a choice for each of the situation's `automatic` keys. The same data always gives the same choices."""
    of_data = scene_rules if situation.config.data.kind == "scenes" else object_rules
    # A rule may read the values that earlier rules chose.
    for key, rule in (of_data.RULES | training_rules.RULES).items():
        if key in situation.automatic:
            situation.choices[key] = rule(situation)
    return situation.choices


def choice_lines(choices: Mapping[str, Choice]) -> list[str]:
    """Return a line for each choice that has a reason."""
    return [f"{key}={_brief(value)}: {reason}" for key, (value, reason) in choices.items() if reason]


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_brief, value))}]"
    if isinstance(value, dict):
        return value["_target_"].rpartition(".")[2] if "_target_" in value else inline_yaml(value)
    return "null" if value is None else str(value)
