"""Separates the flags of a command line from its `key=value` settings."""

import argparse
from collections.abc import Sequence

from sparse_nonlocal import __version__
from sparse_nonlocal.config.overrides import is_setting
from sparse_nonlocal.errors import UserError


def flag_parser(command: str) -> argparse.ArgumentParser:
    """Return a parser of Hydra's flags. Hydra's own parser reads only `sys.argv`, and fails on Python 3.14."""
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


def parse_command_line(command: str, words: Sequence[str]) -> tuple[list[str], argparse.Namespace]:
    """Return the settings as they were typed, and the parsed flags."""
    flags = flag_parser(command).parse_intermixed_args([word for word in words if not is_setting(word)])
    if flags.overrides:
        raise UserError(f"{flags.overrides[0]!r} is not a setting. Write key=value, with no space around the sign.")
    return [word for word in words if is_setting(word)], flags
