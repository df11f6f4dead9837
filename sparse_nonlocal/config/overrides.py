"""Parses the `key=value` words of a command line with Hydra's override grammar.

The grammar would refuse or convert many paths and class names, so these are quoted or escaped first.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString

from sparse_nonlocal.config.commands import COMMAND_CONFIGS
from sparse_nonlocal.config.expansion import TOO_DEEP
from sparse_nonlocal.config.request import Setting, as_literal
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.errors import UserError

# Hydra's grammar would refuse `epoch=3.pt` and turn `2024_01` into a number.
_RAW_STRING_KEYS = {"config"}.union(*(keys_with(Role.RAW_STRING, schema) for schema in COMMAND_CONFIGS.values()))
_NEVER_SWEPT = ("config", "output", "baseline")
_SETTING = re.compile(r"[+~]*\w[^\s=]*=|~")
_QUOTED_KEY = re.compile(r"""(?<=[{,])\s*(?:'([^']*)'|"([^"]*)")(?=\s*:)""")


def is_setting(word: str) -> bool:
    """Return whether a word has the form `key=value`, `+key=value` or `~key`."""
    return bool(_SETTING.match(word))


def key_of(word: str) -> str:
    """Return the dotted key of a setting, without `+` or `~`."""
    return word.partition("=")[0].lstrip("+~")


def as_override(word: str, multirun: bool) -> str:
    """Rewrite a word into Hydra's grammar. With `multirun`, commas separate paths to sweep over."""
    key, _, value = word.partition("=")
    if re.match("hydra[./]", key_of(word)):
        return word
    if key_of(word) not in _RAW_STRING_KEYS or value == "null" or key.startswith("~"):
        return _escaped(word)
    is_swept = multirun and key_of(word) not in _NEVER_SWEPT and not os.path.lexists(value)
    return f"{key}=" + ",".join(quoted(unquoted(part)) for part in (value.split(",") if is_swept else [value]))


def parse(overrides: Sequence[str]) -> list[Override]:
    """Parse words that are in Hydra's grammar."""
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except RecursionError as error:
        raise UserError(f"A setting {TOO_DEEP}.") from error


def as_setting(override: Override) -> Setting:
    """Convert a parsed override, other than a sweep, into plain data."""
    key = unescaped(override.key_or_group)
    if override.is_delete():
        return Setting(key, action="delete")
    return Setting(key, unescaped(override.value()), "add" if override.is_add() or override.is_force_add() else "set")


def quoted(text: str) -> str:
    """Quote text so that Hydra and OmegaConf pass it on unchanged."""
    return QuotedString(as_literal(text), Quote.single).with_quotes()


def unquoted(value: str) -> str:
    """Remove the quotes that a user who knows Hydra puts around a path, unless they are part of its name."""
    return value[1:-1] if re.fullmatch(r"'.*'|\".*\"", value) and not os.path.lexists(value) else value


def unescaped(value: Any) -> Any:
    """Restore the characters that `as_override` escaped, in any plain data."""
    if isinstance(value, dict):
        return {unescaped(key): unescaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unescaped(item) for item in value]
    if isinstance(value, str):
        return re.sub("_unicode([0-9a-f]{6})_", lambda code: chr(int(code[1], 16)), value)
    return value


def _escaped(word: str) -> str:
    """Hydra's grammar has no accents outside quotes, and no quotes around a mapping's keys. Class names need both."""

    def encoded(text: str) -> str:
        return "".join(f"_unicode{ord(letter):06x}_" for letter in text)

    if word.partition("=")[2].startswith(("{", "[")):
        word = _QUOTED_KEY.sub(lambda key: encoded(key[1] or key[2] or ""), word)
    return re.sub(r"[^\x00-\x7f]", lambda letter: encoded(letter[0]), word)
