"""The files in configs/: each command's values, the options of each group, and the shipped experiments."""

import re
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folder inside the package. In a checkout it lies beside the package.
DEFAULTS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.with_name("configs")
GROUPS = ("model", "attention", "data", "task", "loss", "optim")
OWN = "own"  # the option for a class of the user's
_OPTION_OF_KIND = {
    "objects": "folder",
    "synthetic": "synthetic",
    "scenes": "scenes",
    "resnet": "resnet14",
    "unet": "unet",
    "minkunet": "minkunet",
    "ptv3": "ptv3",
}


def shipped_options(group: str) -> list[str]:
    return sorted(path.stem for path in (DEFAULTS / group).glob("*.yaml"))


def option_behind(section: Any, options: list[str]) -> str | None:
    """The option that a group's section is a variant of. Its name may be just a label."""
    if not isinstance(section, dict):
        return None
    if "_target_" in section and OWN in options:
        return OWN
    if section.get("name") in options:
        return section["name"]
    return _OPTION_OF_KIND.get(str(section.get("kind") or section.get("network")), section.get("name"))


def with_defaults(group: str, entries: Any) -> Any:
    """Each entry of a list is an option's name, or a section that changes one."""
    if not isinstance(entries, list):
        return entries
    return [_with_defaults(group, {"name": entry} if isinstance(entry, str) else entry) for entry in entries]


def _with_defaults(group: str, entry: Any) -> Any:
    if not isinstance(entry, dict) or "_target_" in entry or "_target_" in (entry.get("block") or ()):
        return entry
    if entry.get("name") not in (options := [name for name in shipped_options(group) if name != OWN]):
        raise ValueError(f"each entry needs a _target_, or a name among {', '.join(options)}")
    defaults = yaml.safe_load((DEFAULTS / group / f"{entry['name']}.yaml").read_bytes())
    if isinstance(entry.get("block"), dict) and defaults.get("block"):
        return defaults | entry | {"block": defaults["block"] | entry["block"]}
    return defaults | entry


def explanations(name: str) -> dict[str, str]:
    """The comment beside each dotted key of a shipped file, such as `data/folder`, and of those that it extends."""
    path = DEFAULTS / f"{name}.yaml"
    if not path.is_file():
        return {}
    text = path.read_text("utf-8")
    found: dict[str, str] = {}
    for base in yaml.safe_load(text).get("defaults", []):
        found |= explanations(Path(name).with_name(base).as_posix()) if isinstance(base, str) else {}
    keys: list[str] = []
    for indent, key, comment in re.findall(r"^( *)(\w+):[^#\n]*(?:# (.*))?$", text, re.MULTILINE):
        keys[len(indent) // 2 :] = [key]
        found |= {".".join(keys): comment} if comment else {}
    return found
