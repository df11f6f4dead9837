"""`--help` and `--cfg`: the settings that a command line gives. Only a checkpoint's need torch."""

import math
from collections.abc import Iterator
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from sparse_nonlocal.cli.arguments import flag_parser
from sparse_nonlocal.cli.composer import Composer
from sparse_nonlocal.config.checking import check_given
from sparse_nonlocal.config.commands import COMMAND_CONFIGS
from sparse_nonlocal.config.presets import explanations, option_behind
from sparse_nonlocal.config.request import ATOMIC_KEYS
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.errors import UserError

COMMENT_COLUMN = 36


def show_config(composer: Composer, config: DictConfig, part: str, package: str | None, resolve: bool) -> None:
    shown = _merged(composer, config) if part != "hydra" else OmegaConf.create()
    if part != "job":
        shown.hydra = OmegaConf.to_container(config.hydra)
    if package and (shown := OmegaConf.select(shown, package, default=...)) is ...:
        raise UserError(f"--package {package}: there is no such key.")
    print(
        OmegaConf.to_yaml(shown, resolve=resolve)
        if OmegaConf.is_config(shown)
        else f"{'null' if shown is None else shown}\n",
        end="",
    )


def show_help(composer: Composer, config: DictConfig) -> None:
    values: Any = OmegaConf.to_container(_merged(composer, config))
    comments = explanations(composer.command)
    for group, options in composer.groups.items():
        # A checkpoint or the user's own option may have keys of any of the shipped ones.
        for option in [*options, config.hydra.runtime.choices[group], option_behind(values.get(group), options)]:
            comments |= {f"{group}.{key}": text for key, text in explanations(f"{group}/{option}").items()}
    print(config.hydra.help.template.replace("$CONFIG", "\n".join(_lines(values, comments))))
    print("Flags:" + flag_parser(composer.command).format_help().partition("options:")[2], end="")


def _merged(composer: Composer, config: DictConfig) -> DictConfig:
    request, inherited = composer.request(config), None
    if composer.command == "train" and (request.value("resume") or request.value("init_from")):
        from sparse_nonlocal.checkpoint.start import find_start, paths_of

        inherited = find_start(paths_of(request)).settings()
    merged = request.merged(inherited)
    check_given(COMMAND_CONFIGS[composer.command], OmegaConf.to_container(merged))
    if composer.command == "train" and not composer.swept:  # the jobs of a sweep have other values than these
        request.check_effect(inherited)
    return merged


def _lines(values: Values, comments: dict[str, str], prefix: str = "") -> Iterator[str]:
    indent = "  " * prefix.count(".")
    for name, value in values.items():
        key, below = prefix + str(name), []
        if isinstance(value, dict) and value and key not in ATOMIC_KEYS:
            line, below = f"{indent}{name}:", list(_lines(value, comments, f"{key}."))
        elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
            line, below = f"{indent}{name}:", [f"{indent}  - {_inline(item)}" for item in value]
        else:
            line = f"{indent}{name}: {_inline(value)}"
        yield f"{line.ljust(COMMENT_COLUMN)} # {comments[key]}" if key in comments else line
        yield from below


def _inline(value: object) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False)[1:-2]
