"""The file of `config=`: an experiment, or the user's own YAML, in which a group is a name or a section."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from omegaconf import OmegaConf

from sparse_nonlocal.cli.arguments import Arguments
from sparse_nonlocal.cli.expansion import load_yaml
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.presets import OWN, option_behind, shipped_options
from sparse_nonlocal.config.request import ATOMIC_KEYS, Change
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError

LISTS = ("attention", "loss")
# These name parts of the user's network, so they hold for any option of their group.
OF_THE_NETWORK = ("attention.after", "optim.frozen")
# How the data is given to the network. The other keys of `data` describe the user's files.
OF_THE_DATA_OPTION = (
    *("name", "voxel_size", "voxel_unit", "features", "field_scale", "standardize", "normalize", "points"),
    *("augment", "mix", "max_voxels", "tile_overlap"),
)


def read_config_file(name: str, folders: Sequence[Path]) -> Values:
    """`name` is an experiment in one of `folders`, or a path."""
    experiments = {path.stem: path for folder in reversed(folders) for path in folder.glob("experiment/*.yaml")}
    path = experiments.get(name) or Path(name).expanduser()
    if not path.is_file():
        raise UserError(
            f"config={name} is no file, and none of the shipped {', '.join(shipped_options('experiment'))}."
        )
    content = OmegaConf.to_container(load_yaml(path))
    if not content:
        raise UserError(f"{path} holds no settings.")
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a list, where lines of `key: value` are needed.")
    return {str(key): value for key, value in content.items()}


def as_stored_run(content: Values) -> Values | None:
    """If the file is complete, as a run's config.yaml is: with later keys at the values that repeat its run."""
    try:
        complete = checked(TrainConfig, content).model_dump()
    except UserError:
        return None
    return {key: complete[key] | value if isinstance(value, dict) else value for key, value in content.items()}


class Choices(NamedTuple):
    overrides: list[str]  # as `group=option`
    content: Values  # the rest of the file
    whole: list[Change]  # values that replace the option's, where Hydra would merge the two or fail to
    set_aside: dict[str, list[str]]  # the file's keys that give way, by the command line's `group=option`


def split_choices(content: Values, arguments: Arguments, typed: list[Change], groups: dict[str, list[str]]) -> Choices:
    """Take out the file's choice for each group. An option that the command line chooses starts from its own values."""
    found = Choices([], dict(content), [], {})
    for group, options in groups.items():
        if (label := arguments.value(f"{group}.name")) in options:
            raise UserError(f"{group}.name is only a label. To choose {label}, write {group}={label}.")
        section, word = found.content.pop(group, None) or {}, arguments.value(group)
        if not isinstance(section, (str, dict, list) if group in LISTS else (str, dict)):
            raise UserError(f"{group} must be one of {', '.join(options)}, or a section of keys.")
        word = None if word and word.startswith(("{", "[")) else word
        if chosen := word or _implied_choice(group, options, arguments, typed):
            kept = _kept_with(chosen, group, section, options) if isinstance(section, dict) else {}
            if dropped := _dropped_keys(group, section, kept):
                found.set_aside[f"{group}={chosen}"] = dropped
            section = kept
        elif isinstance(section, list):
            found.whole.append(Change(group, section))
            section = {}
        choice = chosen or (section if isinstance(section, str) else _option_extended(section, options))
        if choice and not word:
            if choice not in options:
                raise UserError(f"{group}: {choice!r} is not among {', '.join(options)}.")
            found.overrides.append(f"{group}={choice}")
        if isinstance(section, dict):
            found.content[group] = section
            changes = (Change(f"{group}.{key}", value) for key, value in section.items())
            found.whole.extend(change for change in changes if change.key in ATOMIC_KEYS)
    return found


def _implied_choice(group: str, options: list[str], arguments: Arguments, typed: list[Change]) -> str | None:
    """By a class, or by a whole section that names its option."""
    sections = [change.value for change in typed if change.key == group and isinstance(change.value, dict)]
    if OWN in options and arguments.value(f"{group}._target_"):
        return OWN
    choice = _option_extended(sections[-1], options) if sections else None
    return choice if choice in options else None


def _kept_with(chosen: str, group: str, section: Values, options: list[str]) -> Values:
    """The part of a file's section that describes the user's own code and files, and does not tune an option."""
    if chosen == OWN and "_target_" in section:
        return section
    if group != "data":
        return {key: value for key, value in section.items() if f"{group}.{key}" in OF_THE_NETWORK}
    if "name" not in section:  # it was written for files, which the default option has none of
        return section
    is_of_these_files = option_behind(section, options) == chosen
    return {key: value for key, value in section.items() if is_of_these_files and key not in OF_THE_DATA_OPTION}


def _dropped_keys(group: str, section: str | Values | list[Values], kept: Values) -> list[str]:
    if isinstance(section, dict):
        return [f"{group}.{key}" for key in section if key not in kept and key != "name"]
    return [group] if isinstance(section, list) else []


def _option_extended(section: Values, options: list[str]) -> str | None:
    block = section.get("block")
    if isinstance(block, dict) and "_target_" in block:
        return "none"  # another class has other options
    return option_behind(section, options)
