"""What a user asks for, and the one place where that becomes a config.

From the weakest to the strongest: the defaults, a checkpoint's settings, the user's files, the command line.
"""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sparse_nonlocal.config.checking import S, checked
from sparse_nonlocal.config.commands import COMMAND_CONFIGS, TrainConfig
from sparse_nonlocal.config.data import DATA_KEYS
from sparse_nonlocal.config.presets import option_behind, shipped_options
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.targets import foreign_targets
from sparse_nonlocal.config.unused import unused_settings
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
ATOMIC_KEYS = {key for schema in COMMAND_CONFIGS.values() for key in keys_with(Role.ATOMIC, schema)}


@dataclass(frozen=True)
class Change:
    """One setting of the command line. Its action is that of `key=`, `+key=` or `~key`."""

    key: str
    value: Any = None
    action: Literal["set", "add", "delete"] = "set"

    def leaves(self) -> Iterator["Change"]:
        """A mapping changes only the keys that it names, unless it is one value, as `data.classes` is."""
        if self.action == "delete" or self.key in ATOMIC_KEYS or not isinstance(self.value, dict):
            yield self
            return
        for name, value in self.value.items():
            yield from Change(f"{self.key}.{name}", value, self.action).leaves()

    def apply_to(self, config: DictConfig) -> None:
        try:
            if self.action == "delete":
                path, _, name = self.key.rpartition(".")
                section = OmegaConf.select(config, path)
                del section[name if name in section or not name.isdigit() else int(name)]
            else:
                OmegaConf.update(config, self.key, self.value, merge=self.action == "add")
        except (OmegaConfBaseException, LookupError, TypeError, ValueError) as error:
            raise UserError(f"Cannot {self.action} {self.key}: there is no such key. --help lists them.") from error


@dataclass(frozen=True)
class Request:
    composed: Values  # the defaults of the chosen options, under the user's files
    named: Values = field(default_factory=dict)  # the part of that which the user set, and so wins over a checkpoint
    choices: dict[str, str] = field(default_factory=dict)  # the option that the user chose, by group
    changes: Sequence[Change] = ()
    given: Collection[str] = ()  # the dotted keys that the user set, each of which must take effect
    notes: Sequence[str] = ()  # on how the layers were combined, for the run's log

    def resolve(self, schema: type[S], inherited: Values | None = None) -> S:
        """The checked and frozen config. `inherited` is what a checkpoint brings, which names no code untrusted."""
        values = OmegaConf.to_container(self.merged(inherited), resolve=True, throw_on_missing=True)
        config = checked(schema, values)
        untrusted = (foreign_targets(values) & foreign_targets(inherited)) - self._own_targets()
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

    def check_effect(self, inherited: Values | None = None) -> None:
        """Refuse settings without effect ahead of a training job. Other mistakes, and gaps, are left to `resolve`."""
        try:
            config = checked(TrainConfig, OmegaConf.to_container(self.merged(inherited), resolve=True))
        except (UserError, OmegaConfBaseException):
            return
        self._refuse_unused(config, inherited)

    def merged(self, inherited: Values | None = None) -> DictConfig:
        """All the layers, not yet checked."""
        config = OmegaConf.create(self.composed)
        changes = [leaf for change in self.changes for leaf in change.leaves()]
        if inherited:
            config = OmegaConf.create(self.composed | as_literal(self._kept(inherited, changes)))
            for key in ATOMIC_KEYS & {change.key for change in changes if change.action == "add"}:
                Change(key).apply_to(config)  # or the checkpoint's classes would stay among the new ones
            for change in _changes_in(self.named):
                change.apply_to(config)
        for change in changes:
            change.apply_to(config)
        if OmegaConf.select(config, "data._target_") is False and "kind" in config.data:  # back to files
            del config.data["_target_"]
        return config

    def value(self, key: str) -> Any:
        """One setting, before any checkpoint is opened."""
        config = OmegaConf.create(self.composed)
        for change in self.changes:
            with suppress(UserError):  # it may be meant for a key that the checkpoint brings
                change.apply_to(config)
        return OmegaConf.select(config, key, throw_on_missing=True)

    def _refuse_unused(self, config: TrainConfig, inherited: Values | None) -> None:
        unused = {key: message for key, message in unused_settings(config).items() if key in self.given}
        if unused and inherited and config.resume:  # the command that began a run must be able to continue it
            now = config.model_dump()
            unused = {key: message for key, message in unused.items() if _at(now, key) != _at(inherited, key)}
        if unused:
            raise UserError("\n".join(unused.values()))

    def _kept(self, inherited: Values, changes: list[Change]) -> Values:
        """A group for which the user chose another option than the checkpoint's starts from that option."""
        kept = {
            key: value
            for key, value in inherited.items()
            if key not in self.choices or self.choices[key] == option_behind(value, shipped_options(key))
        }
        sources = [change.value for change in (*_changes_in(self.named), *changes) if change.key == "data._target_"]
        if sources and "data" in kept and sources[-1] != kept["data"].get("_target_"):
            # Where the old data came from says nothing of the new.
            settings = {key: value for key, value in kept["data"].items() if key in DATA_KEYS}
            kind = "objects" if settings["kind"] == "synthetic" else settings["kind"]
            kept["data"] = settings | {"kind": kind, "root": None, "splits": None}
        return kept

    def _own_targets(self) -> set[str]:
        typed = [{change.key.rpartition(".")[2]: change.value} for change in self.changes if change.action != "delete"]
        return foreign_targets([self.composed, self.named, typed])


def as_literal(value: Any) -> Any:
    """Escape `${`, so that OmegaConf gives the same text back and calls no resolver."""
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _at(values: Any, key: str) -> Any:
    for name in key.split("."):
        values = values.get(name) if isinstance(values, dict) else None
    return values


def _changes_in(values: Values, prefix: str = "") -> Iterator[Change]:
    for name, value in values.items():
        key = prefix + str(name)
        # A file that names a class gives all its options, but not all the settings that two sections have beside those.
        if (
            isinstance(value, dict)
            and key not in ATOMIC_KEYS
            and ("_target_" not in value or key in ("data", "optim", "loss"))
        ):
            yield from _changes_in(value, f"{key}.")
        else:
            yield Change(key, value)
