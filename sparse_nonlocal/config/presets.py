"""Reads the files in configs/: each command's defaults, the options of each group, and the shipped experiments."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sparse_nonlocal.config.section import Values, names_a_class

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package. In a checkout it lies beside the package.
DEFAULTS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.with_name("configs")
GROUPS = ("model", "attention", "data", "task", "loss", "optim")
CUSTOM = "own"  # the option that a user's `_target_` starts from


def shipped_options(group: str) -> list[str]:
    """Return the names of the files in one folder of configs/."""
    return sorted(path.stem for path in (DEFAULTS / group).glob("*.yaml"))


def option_of(section: Any, options: list[str]) -> str | None:
    """Return the option that a group's section is a variant of.

    If its `name` is only a label, this is the option whose file introduces its `kind` or `network`.
    """
    if not isinstance(section, dict):
        return None
    if names_a_class(section) and CUSTOM in options:
        return CUSTOM
    if section.get("name") not in options:
        for group, key in ("data", "kind"), ("model", "network"):
            if option := key in section and _base_options(group, key).get(str(section[key])):
                return option
    return section.get("name")


def with_defaults(group: str, entries: Any) -> Any:
    """Complete each entry of a list of losses or blocks: an option's name, or a section that changes an option."""
    if not isinstance(entries, list):
        return entries
    return [_with_defaults(group, {"name": entry} if isinstance(entry, str) else entry) for entry in entries]


def option_values(group: str, option: str) -> Values:
    """Return the keys that one shipped option's own file sets."""
    return {key: value for key, value in _read(f"{group}/{option}").items() if key != "defaults"}


def key_comments(name: str) -> dict[str, str]:
    """Return the comment beside each dotted key of a shipped file, such as `data/folder`, and of its base files."""
    path = DEFAULTS / f"{name}.yaml"
    if not path.is_file():
        return {}
    found: dict[str, str] = {}
    for base in _read(name).get("defaults", []):
        found |= key_comments(Path(name).with_name(base).as_posix()) if isinstance(base, str) else {}
    keys: list[str] = []
    for indent, key, comment in re.findall(r"^( *)(\w+):[^#\n]*(?:# (.*))?$", path.read_text("utf-8"), re.MULTILINE):
        keys[len(indent) // 2 :] = [key]
        found |= {".".join(keys): comment} if comment else {}
    return found


def inline_yaml(value: object) -> str:
    """Return plain data as YAML for one line of a config."""
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False)[1:-2]


def _with_defaults(group: str, entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    options = shipped_options(group)
    if names_a_class(entry) or names_a_class(entry.get("block")):
        return _read(f"{group}/{CUSTOM if CUSTOM in options else 'none'}") | entry
    if entry.get("name") not in (names := [name for name in options if name not in (CUSTOM, "auto")]):
        raise ValueError(f"each entry needs a _target_, or a name among {', '.join(names)}")
    defaults = _read(f"{group}/{entry['name']}")
    if isinstance(entry.get("block"), dict) and defaults.get("block"):
        return defaults | entry | {"block": defaults["block"] | entry["block"]}
    return defaults | entry


@cache
def _base_options(group: str, key: str) -> dict[str, str]:
    files = {option: _read(f"{group}/{option}") for option in reversed(shipped_options(group))}
    return {values[key]: option for option, values in files.items() if key in values}


def _read(name: str) -> Values:
    return yaml.safe_load((DEFAULTS / f"{name}.yaml").read_bytes())
