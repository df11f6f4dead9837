"""From a command line to a `Request`.

Hydra composes the files, and runs the jobs. Plain `key=value` settings are parsed by it but applied by the request,
since they may name keys that only a checkpoint brings.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra  # what `hydra.main` drives, which itself takes only `sys.argv`
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from sparse_nonlocal.cli.arguments import Arguments, unescaped
from sparse_nonlocal.cli.config_file import as_stored_run, read_config_file, split_choices
from sparse_nonlocal.cli.expansion import TOO_DEEP, FileConfigSource, check_interpolations
from sparse_nonlocal.config.presets import DEFAULTS, GROUPS
from sparse_nonlocal.config.request import Change, Request, as_literal
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.unused import PLACEMENT_KEYS
from sparse_nonlocal.errors import UserError

# The option that a key starts from, unless one is chosen. It does not outweigh a checkpoint's, as a choice would.
_ASSUMED = {"data._target_": ("data", "folder"), "attention.after": ("attention", "nonlocal")}


class Composer:
    def __init__(self, command: str, arguments: Arguments, keywords: Values | None = None) -> None:
        """`keywords` are the settings of a call from Python, other than the names of options."""
        flags = arguments.flags
        self.command, self.config_name = command, flags.config_name or command
        folders = [
            Path(name).expanduser().absolute() for name in (flags.config_path, DEFAULTS, flags.config_dir) if name
        ]
        self.hydra = _hydra_on(folders, command)
        self.groups = {name: self.hydra.config_loader.get_group_options(name) for name in GROUPS if command == "train"}

        file = arguments.value("config")
        words = self._parsed(arguments.overrides())
        typed = [_change(word) for word in words if self.is_plain(word) and not word.is_sweep_override()]
        typed += [Change(key, as_literal(value)) for key, value in (keywords or {}).items()]
        content = read_config_file(file, folders) if file else {}
        stored = as_stored_run(content) if self.groups else None
        choices, content, self._whole, set_aside = split_choices(stored or content, arguments, typed, self.groups)
        self._typed, self._repeats_a_run = typed, bool(stored)
        self._file_chose_none = "attention=none" in choices and "attention.name" not in _keys(typed)
        self._notes = [
            f"{choice} starts from its own settings. Set aside from config={file}: {', '.join(keys)}."
            for choice, keys in set_aside.items()
        ]
        ConfigStore.instance().store("config_file", content, package="_global_")
        ConfigStore.instance().store("no_defaults", {"defaults": [*({g: None} for g in self.groups), "config_file"]})

        overrides = self._parsed([*choices, *arguments.overrides()])
        self.swept = [override for override in overrides if override.is_sweep_override()]
        self.overrides = [str(o.input_line) for o in overrides if o in self.swept or not self.is_plain(o)]
        self._assumed = _assumed_options(content, typed, overrides) if self.groups else {}
        self.overrides += [f"{group}={option}" for group, option in self._assumed.items()]

    def compose(self, name: str | None = None, overrides: list[str] | None = None) -> DictConfig:
        """Whatever is swept keeps its default."""
        overrides = self.overrides if overrides is None else overrides
        try:
            return self.hydra.compose_config(name or self.config_name, overrides, RunMode.MULTIRUN)
        except RecursionError as error:
            raise UserError("A config includes itself, through its `defaults` or those of another.") from error

    def request(self, composed: DictConfig, words: list[str] | None = None) -> Request:
        """`composed` is the config that `words` give: by default, that of the job that Hydra is running."""
        if words is None:
            words = [*HydraConfig.get().overrides.hydra, *HydraConfig.get().overrides.task]
        overrides = [o for o in self._parsed(words) if not o.is_sweep_override()]
        options = [override for override in overrides if not self.is_plain(override)]
        choices = {o.key_or_group: str(o.value()) for o in options if o.key_or_group in self.groups}
        named = composed  # a primary config of the user's is taken as complete
        if self.config_name == self.command:
            named = self.compose("no_defaults", [str(o.input_line) for o in options if o.key_or_group not in choices])
        choices = {group: option for group, option in choices.items() if group not in self._assumed}
        typed = [*self._typed, *(_change(override) for override in overrides if self.is_plain(override))]
        _check_expansion(composed, typed)
        is_baseline = "attention" in choices and OmegaConf.select(composed, "attention.name") == "none"
        given = self._given(_values(named), typed, is_baseline)
        return Request(_values(composed), _values(named), choices, [*self._whole, *typed], given, self._notes)

    def _given(self, files: Values, typed: list[Change], is_baseline: bool) -> set[str]:
        """The keys that must take effect. A complete config has every key, used or not, so none of its own count."""
        is_complete = self._repeats_a_run or self.config_name != self.command
        in_files = set() if is_complete else _keys(Change(key, value) for key, value in files.items())
        given = in_files | _keys(typed)
        if is_baseline:  # attention=none is meant to switch blocks off, but a file's does not overrule the command line
            given -= PLACEMENT_KEYS - _keys(typed) if self._file_chose_none else PLACEMENT_KEYS
        return given

    def is_plain(self, override: Override) -> bool:
        """Neither the choice of a group's option, nor a setting of Hydra's own."""
        key = override.key_or_group
        if override.is_hydra_override():
            return False
        if key in GROUPS:
            return key not in self.groups or isinstance(override.value(), dict | list)
        return not self.hydra.config_loader.get_group_options(key)

    @staticmethod
    def _parsed(overrides: list[str]) -> list[Override]:
        try:
            return OverridesParser.create().parse_overrides(overrides)
        except RecursionError as error:
            raise UserError(f"A setting {TOO_DEEP}.") from error


def _check_expansion(composed: DictConfig, typed: list[Change]) -> None:
    config = OmegaConf.create(_values(composed))
    for change in typed:
        check_interpolations({"": change.value})  # its depth, before OmegaConf copies it
        with suppress(UserError):  # it may be meant for a key that a checkpoint brings
            change.apply_to(config)
    check_interpolations(_values(config))


def _assumed_options(content: Values, typed: list[Change], overrides: list[Override]) -> dict[str, str]:
    changes = [*typed, *(Change(key, value) for key, value in content.items())]
    overridden = {override.key_or_group for override in overrides}
    given = dict.fromkeys(overridden) | {leaf.key: leaf.value for change in changes for leaf in change.leaves()}
    assumed = {group: option for key, (group, option) in _ASSUMED.items() if key in given and group not in overridden}
    return assumed | {"data": "scenes"} if "data" in assumed and given.get("data.kind") == "scenes" else assumed


def _hydra_on(folders: list[Path], command: str) -> Hydra:
    version.setbase("1.3")
    search_path = create_config_search_path(None)
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder} to take configs from.")
        search_path.prepend(str(folder), f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
    SourcesRegistry.instance().types["file"] = FileConfigSource
    return Hydra(f"snl-{command}", ConfigLoaderImpl(search_path))


def _change(override: Override) -> Change:
    key, value = unescaped(override.key_or_group), unescaped(override.value())
    if override.is_delete():
        return Change(key, action="delete")
    return Change(key, value, "add" if override.is_add() or override.is_force_add() else "set")


def _keys(changes: Iterable[Change]) -> set[str]:
    """With every key above them, since `train.class_weights.car=2` sets `train.class_weights`."""
    paths = [leaf.key.split(".") for change in changes for leaf in change.leaves() if leaf.action != "delete"]
    return {".".join(path[: end + 1]) for path in paths for end in range(len(path))}


def _values(config: DictConfig) -> Values:
    values: Any = OmegaConf.to_container(config)
    return unescaped({key: value for key, value in values.items() if key != "hydra"})
