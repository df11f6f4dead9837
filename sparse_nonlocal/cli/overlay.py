"""The settings that lie between the shipped defaults and the command line: those of `config=`, or a checkpoint's."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sparse_nonlocal.cli.arguments import Arguments
from sparse_nonlocal.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # wheel or checkout
GROUPS = ("model", "attention", "data", "optim")

Overlay = dict[str, Any]


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONFIGS / group).glob("*.yaml"))


def read_overlay(name: str) -> Overlay:
    """A shipped experiment, or the user's own file."""
    path = CONFIGS / "experiment" / f"{name}.yaml" if name in options("experiment") else Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"config={name} is no file, and none of the shipped {', '.join(options('experiment'))}.")
    try:
        with path.open("rb") as file:
            content = OmegaConf.to_container(OmegaConf.load(file))
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UserError(f"{path} is not valid YAML. {error}") from error
    if not content:
        raise UserError(f"{path} holds no settings.")
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a list, where lines of `key: value` are needed.")
    return {str(key): value for key, value in content.items()}


def split_choices(overlay: Overlay, arguments: Arguments) -> tuple[list[str], Overlay]:
    """Take out the overlay's choice for each group, as `group=option`. The command line's choice replaces it whole."""
    choices, rest = [], dict(overlay)
    for group in GROUPS:
        if (label := arguments.value(f"{group}.name")) in options(group):
            raise UserError(f"{group}.name is only a label. To choose {label}, write {group}={label}.")
        section = rest.pop(group, None) or {}
        if not isinstance(section, str | dict):
            raise UserError(f"{group} must be one of {', '.join(options(group))}, or a section of keys.")
        choice = section if isinstance(section, str) else _option_extended(group, section)
        names_another = isinstance(section, str) or ("name" in section and section["name"] != arguments.value(group))
        if arguments.value(group) and names_another:
            continue
        if choice and choice not in options(group):
            raise UserError(f"{group}: {choice!r} is not among {', '.join(options(group))}.")
        if choice and not arguments.value(group):
            choices.append(f"{group}={choice}")
        if isinstance(section, dict):
            rest[group] = section
    return choices, rest


def _option_extended(group: str, section: dict[str, Any]) -> str | None:
    """The shipped option whose keys the section changes."""
    block = section.get("block")
    if isinstance(block, dict) and "_target_" in block:
        return "none"  # another class has other options
    kind = str(section.get("kind") or section.get("network"))
    kind = {"objects": "folder", "resnet": "resnet14"}.get(kind, kind)
    known = (name for name in (section.get("name"), kind) if name in options(group))
    return next(known, section.get("name"))
