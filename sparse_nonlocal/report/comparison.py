"""Runs, grouped by their settings, and how each group differs from a baseline."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.presets import GROUPS
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values, label_of
from sparse_nonlocal.errors import UserError

NOT_COMPARED = keys_with(Role.NOT_COMPARED, TrainConfig)
FROM_MINUTES = {"train.epochs", "train.steps", "train.validate_every"}  # Runs of equal minutes differ in these.


@dataclass
class Run:
    """One finished run, with the score of its best.pt."""

    folder: Path
    config: TrainConfig
    score: float  # in percent, for tasks that predict classes
    higher_is_better: bool = True


@dataclass
class Variant:
    """Runs that differ in their seed alone."""

    label: str
    runs: dict[int, Run]
    baseline: "Variant | None" = None

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs.values()]

    @property
    def differences(self) -> list[float]:
        """From the baseline's run of the same seed."""
        others = self.baseline.runs if self.baseline else {}
        return [run.score - others[seed].score for seed, run in self.runs.items() if seed in others]

    @property
    def verdict(self) -> str:
        """Whether the paired differences show this variant to be better or worse than its baseline."""
        if (noise := margin(self.differences)) is None:
            return "one seed cannot tell" if self.differences else ""
        gain = np.mean(self.differences) * (1 if next(iter(self.runs.values())).higher_is_better else -1)
        return "within the noise" if abs(gain) <= noise else "better" if gain > 0 else "worse"


class Comparison(NamedTuple):
    """The rows of a report."""

    variants: list[Variant]
    subject: str  # what tells them apart
    baseline: str


def compare(runs: list[Run], baseline: str | None = None) -> Comparison:
    """Each variant is compared with the one that has the settings in `baseline`, and is otherwise the same."""
    groups: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: _order(_settings(run.config))):
        group = groups[json.dumps(_settings(run.config), sort_keys=True)]
        if twin := group.get(run.config.seed):
            raise UserError(f"{twin.folder} and {run.folder} have the same settings and seed. Move one away.")
        group[run.config.seed] = run
    all_settings = [_settings(next(iter(group.values())).config) for group in groups.values()]
    distinguishing = [_distinguishing_keys(values, all_settings) for values in all_settings]
    keys = list(dict.fromkeys(key for values in distinguishing for key in values))
    of_attention = [key for key in keys if _is_part(key, "attention")]
    by_kind = bool(of_attention or not keys)
    labels = [_label(values, shown, by_kind) for values, shown in zip(all_settings, distinguishing, strict=True)]
    variants = list(map(Variant, labels, groups.values()))

    if baseline is None and not any(values["attention"] == "none" for values in all_settings if "attention" in keys):
        for variant in variants[1:]:
            variant.baseline = variants[0]
        against = labels[0]
    else:
        wanted = _conditions(baseline or "attention=none", all_settings, labels)
        for values, variant in zip(all_settings, variants, strict=True):
            if not _meets(values, wanted):
                partners = [
                    i for i, other in enumerate(all_settings) if _meets(other, wanted) and _alike(values, other, wanted)
                ]
                nearest = min(partners, key=lambda i: len(_differing(values, all_settings[i])), default=None)
                variant.baseline = None if nearest is None else variants[nearest]
        against = baseline or "none"
    return Comparison(variants, "attention" if of_attention == keys else "settings", against)


def spread(values: list[float]) -> float | None:
    """The sample standard deviation, or None for a single value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def margin(differences: list[float]) -> float | None:
    """Half the width of the mean's 95% confidence interval, by Student's t."""
    deviation, count = spread(differences), len(differences)
    return None if deviation is None else float(stats.t.ppf(0.975, count - 1) * deviation / count**0.5)


def _settings(config: TrainConfig) -> Values:
    """By dotted key, with the options of classes spelled out. A group's own key holds the name of its option."""
    settings: Values = {group: label_of(getattr(config, group)) for group in GROUPS}
    ignored = NOT_COMPARED | (FROM_MINUTES if config.train.minutes else set())
    for key, value in config.flattened().items():
        names_the_option = re.fullmatch(r"\w+(\.\d+)?\.(name|_target_)", key)
        if isinstance(value, dict) and "_target_" in value:
            settings |= {f"{key}.{option}": item for option, item in value.items()}
        elif key not in ignored and not names_the_option:
            settings[key] = value
    return settings


def _order(settings: Values) -> list[tuple[bool, float, str]]:
    """No attention first, and numbers by their size."""
    values = [settings["attention"] != "none", *settings.values()]
    return [(False, value, "") if isinstance(value, int | float) else (True, 0, str(value)) for value in values]


def _is_part(key: str, whole: str) -> bool:
    return f"{key}.".startswith(f"{whole}.") or (key, whole) == ("model.attention_stages", "attention")


def _differing(values: Values, other: Values) -> list[str]:
    return [key for key in values | other if values.get(key) != other.get(key)]


def _distinguishing_keys(values: Values, all_settings: list[Values]) -> list[str]:
    """The keys that tell `values` from the others. Between two options of a group, their names are enough."""
    found: set[str] = set()
    for other in all_settings:
        differing = _differing(values, other)
        found |= {
            k for k in differing if not any(k != group and _is_part(k, group) for group in GROUPS if group in differing)
        }
    return [key for key in values if key in found]


def _label(values: Values, distinguishing: list[str], by_kind: bool) -> str:
    settings = [f"{key}={values[key]}" for key in distinguishing if key != "attention"]
    return " ".join([values["attention"]] * by_kind + settings) or "the rest"


def _conditions(baseline: str, all_settings: list[Values], labels: list[str]) -> dict[str, str]:
    pairs = [part.partition("=") for part in re.split(r"[, ]\s*(?=[\w.]+=)", baseline.strip())]
    wanted = {key if sign else "attention": value if sign else key for key, sign, value in pairs}
    if not any(_meets(values, wanted) for values in all_settings):
        raise UserError(f"baseline: no run has {baseline}. The rows are:" + "".join(f"\n  {row}" for row in labels))
    return wanted


def _meets(values: Values, wanted: dict[str, str]) -> bool:
    def is_spelled(value: Any, text: str) -> bool:
        with suppress(TypeError, ValueError):
            return float(text) == float(value)
        spellings = (
            re.sub(r"[\s'\"]", "", spelling).lower() for spelling in (text, str(value).replace("None", "null"))
        )
        return len(set(spellings)) == 1 or text == str(value)

    return all(key in values and is_spelled(values[key], text) for key, text in wanted.items())


def _alike(values: Values, other: Values, but_for: dict[str, str]) -> bool:
    return all(any(_is_part(key, whole) for whole in but_for) for key in _differing(values, other))
