"""The command line, put into the words that Hydra understands."""

import argparse
import os
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from sparse_nonlocal import __version__
from sparse_nonlocal.config.commands import COMMAND_CONFIGS
from sparse_nonlocal.config.request import as_literal
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.errors import UserError

# Hydra's grammar would refuse `epoch=3.pt` and turn `2024_01` into a number.
TAKEN_AS_TYPED = {"config"}.union(*(keys_with(Role.RAW_STRING, schema) for schema in COMMAND_CONFIGS.values()))
_SETTING = re.compile(r"[+~]*\w[^\s=]*=|~")
_QUOTED_KEY = re.compile(r"""(?<=[{,])\s*(?:'([^']*)'|"([^"]*)")(?=\s*:)""")


def flag_parser(command: str) -> argparse.ArgumentParser:
    """Hydra's flags. Its own parser reads nothing but `sys.argv`, and fails on Python 3.14."""
    parser = argparse.ArgumentParser(f"snl-{command}", "%(prog)s [key=value ...] [flags]", add_help=False)
    flag = parser.add_argument
    flag("overrides", nargs="*", help="settings, as key=value")
    flag("-h", "--help", action="store_true", help="show this, with the values that the command line gives")
    flag("--version", action="version", version=f"sparse_nonlocal {__version__}", help="show the version")
    flag("-m", "--multirun", action="store_true", help="run once for each of the values in key=a,b")
    flag("-c", "--cfg", choices=["job", "hydra", "all"], help="show the config, and do nothing")
    flag("-p", "--package", metavar="KEY", help="with --cfg: only this part of it")
    flag("--resolve", action="store_true", help="with --cfg: fill in interpolations")
    flag("-cd", "--config-dir", metavar="FOLDER", help="look here too for groups' options and experiments")
    flag("-cn", "--config-name", metavar="NAME", help="start from this file of that folder")
    flag("-cp", "--config-path", metavar="FOLDER", help="as --config-dir, but before the shipped files")
    flag("-i", "--info", nargs="?", const="all", metavar="TOPIC", help="show what Hydra finds, and where")
    flag("-sc", "--shell-completion", action="store_true", help="with install=bash: print Hydra's completion script")
    flag("--hydra-help", action="store_true", help="show Hydra's own help")
    flag("-r", "--run", action="store_true", help="run once, as without any flag")
    return parser


class Arguments:
    def __init__(self, command: str, words: Sequence[str]) -> None:
        self.settings = [word for word in words if is_setting(word)]  # key=value, as typed
        self.flags = flag_parser(command).parse_intermixed_args([word for word in words if word not in self.settings])
        for word in self.flags.overrides:
            raise UserError(f"{word!r} is not a setting. Write key=value, with no space around the sign.")
        if experiment := next((word for word in self.settings if word.startswith("experiment=")), None):
            raise UserError(f"{experiment}: write config={experiment.partition('=')[2]}.")

    def value(self, key: str) -> str | None:
        values = [setting.partition("=")[2] for setting in self.settings if key_of(setting) == key]
        return _unquoted(values[-1]) if values and values[-1] != "null" else None

    def overrides(self) -> list[str]:
        return [self._override(setting) for setting in self.settings if key_of(setting) != "config"]

    def _override(self, setting: str) -> str:
        key, _, value = setting.partition("=")
        if re.match("hydra[./]", key_of(setting)):
            return setting
        if key_of(setting) not in TAKEN_AS_TYPED or value == "null" or key.startswith("~"):
            return _escaped(setting)
        swept = self.flags.multirun and key_of(setting) not in ("output", "baseline") and not os.path.lexists(value)
        return f"{key}=" + ",".join(quoted(_unquoted(part)) for part in (value.split(",") if swept else [value]))


def is_setting(word: str) -> bool:
    return bool(_SETTING.match(word))


def key_of(setting: str) -> str:
    return setting.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(as_literal(text), Quote.single).with_quotes()


def unescaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {unescaped(key): unescaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unescaped(item) for item in value]
    if isinstance(value, str):
        return re.sub("_unicode([0-9a-f]{6})_", lambda code: chr(int(code[1], 16)), value)
    return value


def _escaped(setting: str) -> str:
    """Hydra's grammar has no accents outside quotes, and no quotes around a mapping's keys: class names need both."""

    def spelled(text: str) -> str:
        return "".join(f"_unicode{ord(letter):06x}_" for letter in text)

    if setting.partition("=")[2].startswith(("{", "[")):
        setting = _QUOTED_KEY.sub(lambda key: spelled(key[1] or key[2] or ""), setting)
    return re.sub(r"[^\x00-\x7f]", lambda letter: spelled(letter[0]), setting)


def _unquoted(value: str) -> str:
    """Those who know Hydra quote awkward paths themselves."""
    return value[1:-1] if re.fullmatch(r"'.*'|\".*\"", value) and not os.path.lexists(value) else value
