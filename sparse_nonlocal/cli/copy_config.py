"""The `snl-config` command."""

import argparse
import os
import shlex
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from sparse_nonlocal import __version__
from sparse_nonlocal.config.copies import shipped_configs, standalone_text
from sparse_nonlocal.config.presets import DEFAULTS, GROUPS
from sparse_nonlocal.errors import UserError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `snl-config` on `arguments`, by default those of `sys.argv`."""
    parser = argparse.ArgumentParser(
        prog="snl-config",
        description="List the shipped configs, or copy one, with its comments, to a file to edit and give as config=.",
        epilog="Example: snl-config airborne my.yaml",
    )
    parser.add_argument("name", nargs="?", metavar="NAME", help="such as airborne, data/scenes or predict")
    parser.add_argument("file", nargs="?", metavar="FILE", help="by default in this folder, under the shipped name")
    parser.add_argument("--version", action="version", version=f"sparse_nonlocal {__version__}")
    options = parser.parse_args(arguments)
    if options.name is None:
        return print(f"{_listing()}\n\nTo copy one: snl-config NAME [FILE]")
    try:
        source = _find(options.name)
        target = _copy(source, options.file or ".")
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    command = source.stem if source.parent == DEFAULTS and source.stem != "common" else "train"
    path = os.path.join(".", target) if str(target) in shipped_configs() else str(target)  # else it names a shipped one
    print(f"Wrote {target}. Edit it, and then run:\n  snl-{command} config={shlex.quote(path)}")


def _listing() -> str:
    configs, lines = shipped_configs(), []
    titles = {DEFAULTS / "experiment": "Experiments", DEFAULTS: "Commands"}
    for folder, title in (titles | {DEFAULTS / group: f"Options of {group}" for group in GROUPS}).items():
        names = "  ".join(name for name, path in configs.items() if path.parent == folder)
        lines += [f"{title}:", *textwrap.wrap(names, 100, initial_indent="  ", subsequent_indent="  ")]
    return "\n".join(lines)


def _find(name: str) -> Path:
    configs = shipped_configs()
    short = name.removeprefix("configs/").removeprefix("experiment/").removesuffix(".yaml")
    if short not in configs:
        raise UserError(f"There is no shipped config {name}. These are the names.\n{_listing()}")
    return configs[short]


def _copy(source: Path, file: str) -> Path:
    text, target = standalone_text(source), Path(file).expanduser()
    if target.is_dir() or file.endswith(("/", os.sep)):
        target /= source.name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as copy:
            copy.write(text)
    except FileExistsError as error:
        raise UserError(f"{target} exists already. Name another file: snl-config NAME FILE.") from error
    return target


if __name__ == "__main__":
    main()
