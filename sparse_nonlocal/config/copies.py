"""Turns any shipped YAML file into the text of a file for `config=`.

This works on the text, since a YAML parser would drop the comments that explain the keys.
"""

import re
from pathlib import Path

import yaml

from sparse_nonlocal.config.presets import DEFAULTS, GROUPS

# A top-level key: the comments and empty lines before it, its own line, and the indented lines of its value.
_ENTRY = re.compile(r"^(?P<before>(?:#.*\n|\n)*)(?P<line>(?P<key>\w+):.*)\n(?P<below>(?:\n*[ -].*\n)*)", re.MULTILINE)
_HEADING = re.compile(r"(?:#.*\n)*")
_HYDRA_KEYS = ("defaults", "hydra")
_NO_ATTENTION = "attention: none # or a kind of block to add, such as nonlocal\n"


def shipped_configs() -> dict[str, Path]:
    """Return each file by name: `airborne` for an experiment, `data/scenes` for an option, `train` for a command."""
    names = {path: path.relative_to(DEFAULTS).with_suffix("").as_posix() for path in sorted(DEFAULTS.rglob("*.yaml"))}
    return {name.removeprefix("experiment/"): path for path, name in names.items()}


def standalone_text(path: Path) -> str:
    """Return the file's text with every key that it inherits, indented under its group's name if it is an option."""
    text, group = path.read_text("utf-8"), path.parent.name
    if group == "experiment":
        return text
    heading, keys = text[: _end_of_heading(text)], "".join(_entries(path).values())
    if group in GROUPS:
        # Spelled out, or the copy's attention_stages would be refused as a setting without effect.
        implied = _NO_ATTENTION if _choices(path).get("attention") == "none" else ""
        return f"{heading}{group}:\n{re.sub(r'(?m)^(?=.)', '  ', keys)}{implied}"
    # These stay comments, since `model: resnet14` in the file would win over the U-Net that data=scenes implies.
    if defaults := "".join(f"# {other}: {option}\n" for other, option in _choices(path).items()):
        heading += f"# Each group's default. To choose another option, uncomment the line and change it.\n{defaults}\n"
    return heading + keys


def _entries(path: Path) -> dict[str, str]:
    """The lines of each top-level key. A key without a comment keeps the one that it has in the file's base."""
    entries = {key: lines for base in _bases(path) for key, lines in _entries(base).items()}
    text = path.read_text("utf-8")
    for entry in _ENTRY.finditer(text[_end_of_heading(text) :] + "\n"):
        key, line = entry["key"], entry["line"]
        inherited = re.search(rf"^{key}:.*?( # .*)", entries.get(key, ""), re.MULTILINE)
        comment = inherited[1] if inherited and " # " not in line else ""
        before = entry["before"].lstrip("\n") if key in entries or not entries else entry["before"]
        if key not in _HYDRA_KEYS:
            entries[key] = f"{before}{line}{comment}\n{entry['below']}"
    return entries


def _choices(path: Path) -> dict[str, str]:
    """The option that the file, or a base of it, chooses for each group."""
    choices = {group: option for base in _bases(path) for group, option in _choices(base).items()}
    for default in _defaults(path):
        for key, option in default.items() if isinstance(default, dict) else ():
            if (group := key.rpartition(".")[2]) in GROUPS:  # as in `override /model@_global_.model`
                choices[group] = option
    return choices


def _bases(path: Path) -> list[Path]:
    named = (path.with_name(f"{default}.yaml") for default in _defaults(path) if isinstance(default, str))
    return [base for base in named if base.is_file()]


def _defaults(path: Path) -> list[str | dict[str, str]]:
    return yaml.safe_load(path.read_bytes()).get("defaults", [])


def _end_of_heading(text: str) -> int:
    return len(heading[0]) if (heading := _HEADING.match(text)) else 0
