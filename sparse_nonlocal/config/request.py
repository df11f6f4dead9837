"""What a user asks for, and the one place where that becomes a checked config.

The layers, from the weakest to the strongest, are the defaults of the chosen options, a checkpoint's settings, the file
of `config=`, and the command line. This module needs no Hydra, so opening a checkpoint does not import it.
"""

import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sparse_nonlocal.config.automatic import AUTO, TIED_TO_WEIGHTS, automatic_keys, value_at, with_choices
from sparse_nonlocal.config.checking import S, check_given, checked
from sparse_nonlocal.config.commands import COMMAND_CONFIGS, TrainConfig
from sparse_nonlocal.config.data import DATA_KEYS
from sparse_nonlocal.config.presets import option_of, shipped_options
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Section, Values, names_a_class
from sparse_nonlocal.config.targets import foreign_targets
from sparse_nonlocal.config.unused import unused_settings
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
ATOMIC_KEYS = {key for schema in COMMAND_CONFIGS.values() for key in keys_with(Role.ATOMIC, schema)}


class Setting(NamedTuple):
    """A value for one dotted key. The actions are those of `key=`, `+key=` and `~key`."""

    key: str
    value: Any = None
    action: Literal["set", "add", "delete"] = "set"

    def split(self) -> list["Setting"]:
        """Return one setting for each key of a whole section, or else this setting."""
        if not isinstance(self.value, dict) or "." in self.key or self.key in ATOMIC_KEYS:
            return [self]
        return [Setting(f"{self.key}.{name}", value, self.action) for name, value in self.value.items()]

    def apply_to(self, config: DictConfig) -> None:
        """A mapping is merged into the present one, unless it is one value, as `data.classes` and a class are."""
        try:
            if self.action == "delete":
                path, _, name = self.key.rpartition(".")
                section = OmegaConf.select(config, path)
                del section[name if name in section or not name.isdigit() else int(name)]
            else:
                merges = isinstance(self.value, dict) and self.key not in ATOMIC_KEYS and not names_a_class(self.value)
                OmegaConf.update(config, self.key, self.value, merge=merges or self.action == "add")
        except (OmegaConfBaseException, LookupError, TypeError, ValueError) as error:
            raise UserError(f"Cannot {self.action} {self.key}: there is no such key. --help lists them.") from error


def settings_in(values: Values) -> list[Setting]:
    """Return the settings of a file. A custom `model` or `task` stays whole, since its keys are its class's options."""
    settings = []
    for key, value in values.items():
        is_whole = key in ("model", "task") and names_a_class(value)
        settings += [Setting(key, value)] if is_whole else Setting(key, value).split()
    return settings


@dataclass(frozen=True)
class Request:
    """A user's settings, before a checkpoint is opened and before anything is checked.

    Attributes:
        defaults: What Hydra composed from the chosen options.
        named: Values that win over a checkpoint's, such as the part of `defaults` that came from the user's own files.
        settings: The settings of the file of `config=`, and then those of the command line.
        options: The option that the user chose, by group.
        given: The dotted keys that the user set, each of which must take effect.
        notes: Messages about how the layers were combined, for the run's log.
        choices: What the rules chose for the dotted keys that are `auto`.
    """

    defaults: Values
    named: Values = field(default_factory=dict)
    settings: Sequence[Setting] = ()
    options: dict[str, str] = field(default_factory=dict)
    given: Collection[str] = ()
    notes: Sequence[str] = ()
    choices: Values = field(default_factory=dict)

    def resolve(self, schema: type[S], inherited: Values | None = None) -> S:
        """Return the checked and frozen config.

        `inherited` are a checkpoint's settings. A class that only they name is refused without `trust_code`.
        """
        values = self.values(inherited)
        config = checked(schema, values)
        untrusted = (foreign_targets(values) & foreign_targets(inherited)) - self._targets_named_by_user()
        if untrusted and not getattr(config, "trust_code", False):
            raise UserError(
                f"The checkpoint names code outside sparse_nonlocal: {', '.join(map(ascii, sorted(untrusted)))}. "
                "If you trust it and whoever made the checkpoint, add trust_code=true."
            )
        if isinstance(config, TrainConfig):
            self._refuse_unused(config, inherited)
        for note in self.notes:
            log.info(note)
        return config

    def values(self, inherited: Values | None = None) -> Values:
        """Return the merged config as plain values, which are not checked and may still be `auto`."""
        return cast(Values, OmegaConf.to_container(self._merged(inherited), resolve=True, throw_on_missing=True))

    def preview(self, schema: type[Section], inherited: Values | None = None) -> DictConfig:
        """Return the merged config, unresolved. Wrong keys and values are refused, but missing values are not."""
        config = self._merged(inherited)
        sets_model_keys = any(key.startswith("model.") for key in self.given)
        check_given(schema, OmegaConf.to_container(config), import_model=sets_model_keys)
        return config

    def check_effect(self, inherited: Values | None = None) -> None:
        """Refuse settings without effect ahead of a training job. Other mistakes are left to `resolve`."""
        try:
            values = OmegaConf.to_container(self._merged(inherited), resolve=True)
            config = checked(TrainConfig, values, import_model=False)
        except (UserError, OmegaConfBaseException):
            return
        self._refuse_unused(config, inherited)

    def value(self, key: str) -> Any:
        """Return the value of one dotted key, before any checkpoint is opened."""
        return OmegaConf.select(self.without_checkpoint, key, throw_on_missing=True)

    @cached_property
    def without_checkpoint(self) -> DictConfig:
        """The merged config, leaving out any setting that needs a key of the checkpoint."""
        config = OmegaConf.create(self.defaults)
        for setting in self.settings:
            with suppress(UserError):
                setting.apply_to(config)
        return config

    def _merged(self, inherited: Values | None) -> DictConfig:
        values, settings, kept = self.defaults, list(self.settings), {}
        if inherited:
            # `+data.classes={...}` adds to a file's classes, but the checkpoint's belong to other labels.
            cleared = [Setting(s.key) for s in settings if s.action == "add" and s.key in ATOMIC_KEYS]
            settings = [*cleared, *settings_in(self.named), *settings]
            values = values | (kept := as_literal(self._still_applying(inherited, settings)))
        config = OmegaConf.create(values)
        for setting in settings:
            setting.apply_to(config)
        if OmegaConf.select(config, "data._target_") is False and "kind" in config.data:  # back to files
            del config.data["_target_"]
        # Even if the user says `auto`, a resumed run chooses nothing again, and trained weights keep what they need.
        for key in automatic_keys(cast(Values, OmegaConf.to_container(config))) if kept else ():
            if key.partition(".")[0] in kept and ("train" in kept or key in TIED_TO_WEIGHTS):
                OmegaConf.update(config, key, value_at(kept, key), merge=False)
        if not self.choices:
            return config
        return OmegaConf.create(with_choices(cast(Values, OmegaConf.to_container(config)), as_literal(self.choices)))

    def _still_applying(self, inherited: Values, settings: list[Setting]) -> Values:
        """Drop the checkpoint's section for each group whose chosen option is not the checkpoint's."""
        kept = {
            key: value
            for key, value in inherited.items()
            if key not in self.options or self.options[key] in (AUTO, option_of(value, shipped_options(key)))
        }
        sources = [setting.value for setting in settings if setting.key == "data._target_"]
        if sources and "data" in kept and sources[-1] != kept["data"].get("_target_"):
            # Another data set keeps the preparation, but not the old one's options, root or splits.
            data = {key: value for key, value in kept["data"].items() if key in DATA_KEYS}
            kind = "objects" if data["kind"] == "synthetic" else data["kind"]
            kept["data"] = data | {"kind": kind, "root": None, "splits": None}
        return kept

    def _refuse_unused(self, config: TrainConfig, inherited: Values | None) -> None:
        unused = {key: message for key, message in unused_settings(config).items() if key in self.given}
        if unused and inherited and config.resume:  # the command that began a run must be able to continue it
            now = config.model_dump()
            unused = {key: message for key, message in unused.items() if value_at(now, key) != value_at(inherited, key)}
        if unused:
            raise UserError("\n".join(unused.values()))

    def _targets_named_by_user(self) -> set[str]:
        values = [{setting.key.rpartition(".")[2]: setting.value} for setting in self.settings]
        return foreign_targets([self.defaults, self.named, values])


def as_literal(value: Any) -> Any:
    """Escape `${` in any plain data, so that OmegaConf gives the same text back and calls no resolver."""
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
