"""Turns a command line, or a call from Python, into a `Request`.

Hydra composes the defaults of the chosen options, and runs sweeps. It is not given the values of keys, because those
may refer to keys that only a checkpoint has: the request applies them with `OmegaConf.update`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra  # what `hydra.main` drives, which itself takes only `sys.argv`
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from sparse_nonlocal.config import layers
from sparse_nonlocal.config.checking import is_complete
from sparse_nonlocal.config.expansion import FileConfigSource, check_interpolations, load_yaml
from sparse_nonlocal.config.overrides import as_override, as_setting, key_of, parse, quoted, unescaped, unquoted
from sparse_nonlocal.config.presets import DEFAULTS, GROUPS, shipped_options
from sparse_nonlocal.config.request import Request, Setting, as_literal, settings_in
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError


class Composer(ConfigLoaderImpl):
    """Hydra's config loader for one command line. Hydra calls it again for each job of a sweep.

    Args:
        command: A key of `COMMAND_CONFIGS`, such as `train`.
        words: The `key=value` words, as typed.
        migrate: `checkpoint.migration.migrate_config`, which lies in a layer above this one.
        keywords: The settings of a call from Python, which win over the words.
        multirun: Whether commas in paths separate the values of a sweep.
        config_name: The user's primary config, in place of the command's.
        config_path: A folder of configs that is searched before the shipped one.
        config_dir: A folder of configs that is searched after the shipped one.
    """

    def __init__(
        self,
        command: str,
        words: Sequence[str],
        migrate: Callable[[Values, bool], Values],
        *,
        keywords: Values | None = None,
        multirun: bool = False,
        config_name: str | None = None,
        config_path: str | None = None,
        config_dir: str | None = None,
    ) -> None:
        folders = [Path(name).expanduser().absolute() for name in (config_path, DEFAULTS, config_dir) if name]
        super().__init__(_search_path(folders))
        self.command, self.config_name, self._migrate = command, config_name or command, migrate
        self.hydra = Hydra(f"snl-{command}", self)
        self._loaded: dict[tuple[str, ...], DictConfig] = {}
        self.groups = {group: self.repository.get_group_options(group) for group in GROUPS if command == "train"}

        self._file_name = _config_file_name(words)
        self._file = _read_config_file(self._file_name, folders) if self._file_name else {}
        self._repeats_a_run = command == "train" and is_complete(stored := migrate(self._file, True))
        if self._repeats_a_run:
            self._file = stored

        parsed = parse([as_override(word, multirun) for word in words if key_of(word) != "config"])
        self.swept = [override for override in parsed if override.is_sweep_override()]
        # Hydra's sweepers and launchers pass these on to each job. The other settings are the same for every job.
        self.overrides = [str(o.input_line) for o in parsed if o.is_sweep_override() or self._is_for_hydra(o)]
        self._settings = self._settings_among(parsed)
        self._settings += [Setting(key, as_literal(value)) for key, value in (keywords or {}).items()]

    def compose(self, overrides: Sequence[str] | None = None) -> tuple[DictConfig, Request]:
        """Return Hydra's config and the request, for one job's `overrides`. A key that is still swept is left out."""
        parsed = parse(self.overrides if overrides is None else overrides)
        command_line = layers.command_line_layer([*self._settings, *self._settings_among(parsed)], self.groups)
        values, dropped = layers.set_aside(self._file, command_line.options, self.groups)
        for_hydra = {key: values.pop(key) for key in ("defaults", "hydra") if key in values}
        file = layers.file_layer(values, self.groups)
        options, settings = file.options | command_line.options, [*file.settings, *command_line.settings]

        ConfigStore.instance().store("config_file", for_hydra, package="_global_")
        hydra_overrides = [str(override.input_line) for override in parsed if self._is_for_hydra(override)]
        chosen = (layers.fallback_options(settings) if self.groups else {}) | options
        config = self._load(self.config_name, [*(f"{g}={quoted(o)}" for g, o in chosen.items()), *hydra_overrides])
        defaults = self._migrate(_values(config), False) if self.groups else _values(config)

        # A complete config has every key, used or not, so its keys need not take effect.
        effective = [command_line] if self._repeats_a_run else [file, command_line]
        named = defaults if self.config_name != self.command else {}
        if not named and ("defaults" in for_hydra or any(not key_of(o).startswith("hydra") for o in hydra_overrides)):
            named = self._hydra_style_files(hydra_overrides)
            effective.insert(0, layers.Layer({}, settings_in(named)))
        notes = [
            f"{choice} starts from its own settings. Set aside from config={self._file_name}: {', '.join(keys)}."
            for choice, keys in dropped.items()
        ]
        request = Request(defaults, named, settings, options, layers.given_keys(effective), notes)

        with open_dict(config):  # so that Hydra's own keys can refer to the job's values
            config.update(_checked_for_expansion(request))
        config.hydra.overrides.task = [override.input_line for override in parsed if not override.is_hydra_override()]
        return config, request

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *args: Any, **kwargs: Any
    ) -> DictConfig:
        """Called by Hydra, its sweepers and its launchers. Only `--hydra-help` gives no name."""
        if config_name is None:
            return super().load_configuration(config_name, overrides, *args, **kwargs)
        return self.compose(overrides)[0]

    def compute_defaults_list(self, config_name: str | None, overrides: list[str], run_mode: RunMode) -> Any:
        """Called by Hydra for `--info`, which should show the chosen options."""
        choices = self.compose(overrides)[0].hydra.runtime.choices
        chosen = [f"{group}={quoted(choices[group])}" for group in self.groups if choices.get(group)]
        for_hydra = [str(override.input_line) for override in parse(overrides) if self._is_for_hydra(override)]
        return super().compute_defaults_list(config_name, [*chosen, *for_hydra], run_mode)

    def _load(self, config_name: str, overrides: list[str]) -> DictConfig:
        """Hydra is slow to compose, and asks again for the config that the command has just seen."""
        if (key := (config_name, *overrides)) not in self._loaded:
            try:
                self._loaded[key] = super().load_configuration(config_name, overrides, RunMode.MULTIRUN)
            except RecursionError as error:
                raise UserError("A config includes itself, through its `defaults` or those of another.") from error
        return deepcopy(self._loaded[key])

    def _hydra_style_files(self, overrides: list[str]) -> Values:
        """Return what the user's files set through Hydra, as in `+experiment=NAME`, without any of the defaults."""
        defaults = [*({group: None} for group in self.groups), "config_file"]
        ConfigStore.instance().store("no_defaults", {"defaults": defaults})
        return _values(self._load("no_defaults", overrides))

    def _settings_among(self, overrides: list[Override]) -> list[Setting]:
        return [as_setting(o) for o in overrides if not o.is_sweep_override() and not self._is_for_hydra(o)]

    def _is_for_hydra(self, override: Override) -> bool:
        """Hydra keeps its own keys, and the groups that only the user's folders define."""
        key = override.key_or_group
        return override.is_hydra_override() or (key not in GROUPS and bool(self.repository.get_group_options(key)))


@contextmanager
def config_errors_as_user_errors() -> Iterator[None]:
    """Turn the exceptions of Hydra and OmegaConf into a `UserError` with a plain message."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        message = f"There is no config {error.missing_cfg_file}. Is its folder given with --config-dir?"
        if error.options:
            advice = f" For a class, write {group}._target_={option}." if "." in option else ""
            message = f"{group}={unescaped(option)}: choose among {', '.join(error.options)}.{advice}"
        raise UserError(message) from error
    except OverrideParseException as error:
        advice = "Quote a value that has special characters, as in \"key='a value'\"."
        raise UserError(f"Cannot read {unescaped(error.override)!r}. {advice}") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"{error}\n{error.__cause__ or ''}".strip()) from error


def _search_path(folders: list[Path]) -> ConfigSearchPath:
    version.setbase("1.3")
    SourcesRegistry.instance().types["file"] = FileConfigSource
    search_path = create_config_search_path(None)
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder} to take configs from.")
        search_path.prepend(str(folder), f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
    return search_path


def _config_file_name(words: Sequence[str]) -> str | None:
    if experiment := next((word for word in words if word.startswith("experiment=")), None):
        raise UserError(f"{experiment}: write config={experiment.partition('=')[2]}.")
    names = [word.partition("=")[2] for word in words if key_of(word) == "config"]
    return unquoted(names[-1]) if names and names[-1] != "null" else None


def _read_config_file(name: str, folders: list[Path]) -> Values:
    """`name` is an experiment in one of `folders`, or a path."""
    experiments = {path.stem: path for folder in reversed(folders) for path in folder.glob("experiment/*.yaml")}
    path = experiments.get(name) or Path(name).expanduser()
    if not path.is_file():
        shipped = ", ".join(shipped_options("experiment"))
        raise UserError(f"config={name} is neither a file nor one of the shipped experiments: {shipped}.")
    content = OmegaConf.to_container(load_yaml(path))
    if not content:
        raise UserError(f"{path} holds no settings.")
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a list, where lines of `key: value` are needed.")
    return {str(key): value for key, value in content.items()}


def _checked_for_expansion(request: Request) -> Values:
    """Return the request's values, unresolved, once it is certain that resolving them will end."""
    for setting in request.settings:
        check_interpolations({"": setting.value})  # its depth, before OmegaConf copies it
    check_interpolations(values := _values(request.without_checkpoint))
    return values


def _values(config: DictConfig) -> Values:
    values: Any = OmegaConf.to_container(config)
    return {key: value for key, value in values.items() if key != "hydra"}
