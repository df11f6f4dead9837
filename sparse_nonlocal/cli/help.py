"""`--help` and `--cfg`: both show the settings that a command line gives, and do nothing else."""

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from omegaconf import DictConfig, OmegaConf

from sparse_nonlocal.cli.flags import flag_parser
from sparse_nonlocal.config.commands import COMMAND_CONFIGS
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.config.paths import paths_of
from sparse_nonlocal.config.presets import CUSTOM, inline_yaml, key_comments, option_of
from sparse_nonlocal.config.request import ATOMIC_KEYS, Request
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError

COMMENT_COLUMN, OPTION_COLUMN, LINE_WIDTH = 36, 14, 100


def show_config(composer: Composer, config: DictConfig, request: Request, flags: argparse.Namespace) -> None:
    """Print the job's config, Hydra's or both as YAML, as `--cfg`, `--package` and `--resolve` ask."""
    shown = _preview(composer, request) if flags.cfg != "hydra" else OmegaConf.create()
    if flags.cfg != "job":
        shown.hydra = OmegaConf.to_container(config.hydra)
    if flags.package and (shown := OmegaConf.select(shown, flags.package, default=...)) is ...:
        raise UserError(f"--package {flags.package}: there is no such key.")
    if OmegaConf.is_config(shown):
        print(OmegaConf.to_yaml(shown, resolve=flags.resolve), end="")
    else:
        print("null" if shown is None else shown)


def show_help(composer: Composer, config: DictConfig, request: Request) -> None:
    """Print the command's help template, with each group's options, and each key's value and comment."""
    values: Any = OmegaConf.to_container(_preview(composer, request))
    comments = key_comments(composer.command)
    for group, options in composer.groups.items():
        # A checkpoint or the user's own option may have keys of any shipped option. The chosen one's comments win.
        for option in [*options, config.hydra.runtime.choices.get(group), option_of(values.get(group), options)]:
            comments |= {f"{group}.{key}": text for key, text in key_comments(f"{group}/{option}").items()}
    template = config.hydra.help.template.replace("$APP_CONFIG_GROUPS", "\n".join(_option_lines(composer)))
    print(template.replace("$CONFIG", "\n".join(_lines(values, comments))))
    print("Flags:" + flag_parser(composer.command).format_help().partition("options:")[2], end="")


def _preview(composer: Composer, request: Request) -> DictConfig:
    inherited = None
    if composer.command == "train" and (request.value("resume") or request.value("init_from")):
        from sparse_nonlocal.checkpoint.start import find_start  # late, since it needs torch

        inherited = find_start(paths_of(request)).settings()
    config = request.preview(COMMAND_CONFIGS[composer.command], inherited)
    if composer.command == "train" and not composer.swept:  # the jobs of a sweep have other values than these
        request.check_effect(inherited)
    return config


def _option_lines(composer: Composer) -> Iterator[str]:
    for key, options in {"config": composer.get_group_options("experiment"), **composer.groups}.items():
        names, heading = ", ".join(name for name in options if name != CUSTOM), f"  {key}=".ljust(OPTION_COLUMN)
        yield from textwrap.wrap(names, LINE_WIDTH, initial_indent=heading, subsequent_indent=" " * OPTION_COLUMN)


def _lines(values: Values, comments: dict[str, str], prefix: str = "") -> Iterator[str]:
    indent = "  " * prefix.count(".")
    for name, value in values.items():
        key, below = prefix + str(name), []
        if isinstance(value, dict) and value and key not in ATOMIC_KEYS:
            line, below = f"{indent}{name}:", list(_lines(value, comments, f"{key}."))
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            line, below = f"{indent}{name}:", [f"{indent}  - {inline_yaml(item)}" for item in value]
        else:
            line = f"{indent}{name}: {inline_yaml(value)}"
        yield f"{line.ljust(COMMENT_COLUMN)} # {comments[key]}" if key in comments else line
        yield from below
