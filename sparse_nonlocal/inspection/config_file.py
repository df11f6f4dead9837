"""The config that `snl-inspect` writes."""

from collections.abc import Iterator, Mapping
from typing import Any

from sparse_nonlocal.config.presets import inline_yaml
from sparse_nonlocal.config.request import as_literal
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.data.auto import Choice

_HEADING = "# Written by snl-inspect. Edit it as you like, and give it to snl-train as config=FILE.\n"


def config_text(data: Values, choices: Mapping[str, Choice]) -> str:
    """The `data` settings that name the input, and each choice that has a reason, with that as its comment."""
    entries = {f"data.{key}": Choice(value) for key, value in data.items()}
    entries |= {key: choice for key, choice in choices.items() if choice.reason}
    sections: dict[str, list[str]] = {}
    for key, choice in entries.items():
        section, _, name = key.partition(".")
        if name:
            sections.setdefault(section, [f"{section}:"]).extend(f"  {line}" for line in _lines(name, *choice))
        else:
            sections[section] = list(_lines(section, *choice))
    return _HEADING + "".join(f"{line}\n" for lines in sections.values() for line in lines)


def _lines(name: str, value: Any, reason: str) -> Iterator[str]:
    comment = f" # {reason[0].upper()}{reason[1:]}" if reason else ""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield f"{name}:{comment}"
        yield from (f"  - {inline_yaml(as_literal(item))}" for item in value)
    else:
        yield f"{name}: {inline_yaml(as_literal(value))}{comment}"
