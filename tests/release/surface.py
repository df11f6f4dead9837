"""The public surface, as plain data.

To record a release, run in its checkout: python -m tests.release.surface > tests/release/NAME.json
A member is recorded if the docs show its name as code. Before committing the file, delete each member whose name the
docs use only for something else, since every recorded name is frozen for good.
"""

import contextlib
import enum
import importlib
import inspect
import io
import json
import re
import sys
from pathlib import Path
from unittest import mock

import yaml

from sparse_nonlocal.config.presets import GROUPS, shipped_options

MODULES = [
    *("", "attention", "batch", "data", "data.transforms", "engine", "engine.utils", "engine.modules"),
    *("engine.modules.resnet_block", "minkowski", "models", "predict", "tasks"),
]
OPERATORS = {f"__{name}__" for name in ("call", "len", "add", "iadd", "sub", "isub", "mul", "imul", "truediv", "neg")}
WITH_FLAGS = ("run", "install_minkowski")


def public_names():
    """The parameters of everything without an underscore, by dotted name. Only the documented part is frozen."""
    names = {}
    for path in MODULES:
        module = importlib.import_module(f"sparse_nonlocal.{path}".rstrip("."))
        for name in ["BasicBlock", "Bottleneck"] if path.endswith("resnet_block") else getattr(module, "__all__", ()):
            value, dotted = getattr(module, name), f"{path}.{name}".lstrip(".")
            names[dotted] = _parameters(value)
            for owner in getattr(value, "__mro__", ()):
                if owner.__module__.startswith("sparse_nonlocal"):
                    members = (member for member in vars(owner) if not member.startswith("_") or member in OPERATORS)
                    names |= {f"{dotted}.{member}": _parameters(getattr(value, member)) for member in members}
    return dict(sorted(names.items()))


def documented_names():
    """Each module's own names, and those of their members that the code in the user's docs shows."""
    pages = [Path("README.md"), *(page for page in Path("docs").glob("*.md") if page.name != "architecture.md")]
    code = re.findall(r"```.*?```|`[^`]+`", "".join(page.read_text() for page in pages), re.DOTALL)
    shown = {*re.findall(r"[.`](\w+)", " ".join(code)), *OPERATORS}
    places = {name: (name.rpartition("."), parameters) for name, parameters in public_names().items()}
    return {name: found for name, ((owner, _, member), found) in places.items() if owner in MODULES or member in shown}


def _parameters(value):
    if not callable(value) or isinstance(value, enum.EnumMeta) or inspect.ismethoddescriptor(value):
        return None
    return [_described(parameter) for parameter in inspect.signature(value).parameters.values()]


def _described(parameter):
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    mark = {parameter.KEYWORD_ONLY: "keyword ", parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
    return f"{mark.get(parameter.kind, '')}{parameter.name}{default}"


def command_lines():
    choices = [f"train {group}={option}" for group in GROUPS for option in shipped_options(group)]
    experiments = [f"train config={name}" for name in shipped_options("experiment")]
    return ["train", "evaluate", "predict", "report", "export", *WITH_FLAGS, *choices, *experiments]


def config_keys(line):
    """Each key's value, as `--cfg job` shows it. A command without a config has the flags of its `--help`."""
    command, *words = line.split()
    main = importlib.import_module(f"sparse_nonlocal.cli.{command}").main
    with (
        mock.patch.object(sys, "argv", ["snl", *words, *(["--help"] if command in WITH_FLAGS else ["--cfg", "job"])]),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.suppress(SystemExit) if command in WITH_FLAGS else contextlib.nullcontext(),
    ):
        main()
    if command in WITH_FLAGS:
        return dict.fromkeys(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", out.getvalue(), re.MULTILINE))
    return dict(_flattened(yaml.safe_load(out.getvalue())))


def _flattened(section, prefix=""):
    for key, value in section.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


if __name__ == "__main__":
    surface = documented_names() | {f"snl {line}": config_keys(line) for line in command_lines()}
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in surface.items()) + "\n}")
