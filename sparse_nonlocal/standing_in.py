"""Makes imports of MinkowskiEngine, spconv and torch_scatter give our code, in a process, command or environment.

The built-in engine always stands in for MinkowskiEngine. The other two are replaced only where they are not installed,
unless `SNL_SPCONV=builtin` asks for spconv's replacement. This module imports no torch, since every process under
snl-run imports it.
"""

import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from sparse_nonlocal.errors import UserError

NAME, BACKEND = "MinkowskiEngine", "MinkowskiEngineBackend"
VERSIONS = {NAME: "0.5.4", "spconv": "2.3.8", "torch_scatter": "2.1.2"}
SPCONV_VARIABLE, ALWAYS = "SNL_SPCONV", "builtin"
SHIMS = Path(__file__).with_name("minkowski") / "shims"  # The start-up files of earlier installations name this folder.
_ORIGIN = str(SHIMS / "sitecustomize.py")
# For each top-level name, the module whose `modules_by_path()` gives its replacement.
_PROVIDERS = {
    **dict.fromkeys((NAME, BACKEND), "sparse_nonlocal.minkowski.aliases"),
    **dict.fromkeys(("spconv", "cumm"), "sparse_nonlocal.spconv.aliases"),
    "torch_scatter": "sparse_nonlocal.scatter",
}


class _Finder:
    """Finds and loads the replacements of some top-level `names`, and answers for their installed versions."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=_ORIGIN, is_package=True) if name in self.names else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Importing a name returns what `sys.modules` then holds for it."""
        sys.modules.update(_replacements(module.__name__))

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Answer only when asked by name, so that pip's list of packages stays true."""
        from importlib.metadata import Distribution

        asked = (getattr(context, "name", None) or "").lower().replace("-", "_")

        class Replaced(Distribution):
            def read_text(self, filename: str) -> str | None:
                return f"Name: {name}\nVersion: {VERSIONS[name]}\n" if filename == "METADATA" else None

            def locate_file(self, path: Any) -> Any:
                return SHIMS / path

        name = next((name for name in self.names if name.lower() == asked and name in VERSIONS), "")
        return [Replaced()] if name else []


def _replacements(name: str) -> dict[str, ModuleType]:
    """The modules below a top-level name. MinkowskiEngine brings further top-level names with it."""
    modules = importlib.import_module(_PROVIDERS[name]).modules_by_path()
    return {path: module for path, module in modules.items() if name in (NAME, BACKEND, path.partition(".")[0])}


def alias(name: str, contents: Mapping[str, Any], is_package: bool = False) -> ModuleType:
    """Build a module that stands in under the import path `name`."""
    module = ModuleType(name, f"sparse_nonlocal, standing in for {name}")
    vars(module).update(
        contents, __spec__=ModuleSpec(name, None, origin=_ORIGIN, is_package=is_package), __file__=_ORIGIN
    )
    if is_package:
        module.__path__ = []
    return module


def install_finders(minkowski: bool = True) -> None:
    """Put a finder before Python's own for what is always replaced, and one after them for what may be installed."""
    always = {NAME, BACKEND} if minkowski or is_standing_in() else set()
    always |= {"spconv"} if os.environ.get(SPCONV_VARIABLE) == ALWAYS else set()
    others = [finder for finder in sys.meta_path if not isinstance(finder, _Finder)]
    sys.meta_path[:] = [_Finder(always), *others, _Finder({"spconv", "cumm", "torch_scatter"})]


@contextmanager
def replacing(*names: str) -> Iterator[None]:
    """Within a block, importing one of these top-level `names` gives its replacement, unless it is imported already."""
    finder, before = _Finder(names), set(sys.modules)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path[:] = [other for other in sys.meta_path if other is not finder]
        for path in [path for path in sys.modules if path not in before and path.partition(".")[0] in names]:
            del sys.modules[path]


def stand_in() -> None:
    """Make `import MinkowskiEngine` give the built-in engine, in this process and in its child processes.

    spconv and torch_scatter are replaced too, where they are not installed.

    Raises:
        UserError: If the real MinkowskiEngine has been imported already.
    """
    _require_not_imported(NAME)
    os.environ["PYTHONPATH"] = python_path(os.environ)
    install_finders()


def stand_in_for_spconv() -> None:
    """Make `import spconv` give the built-in engine even if spconv is installed, in child processes too.

    Raises:
        UserError: If the real spconv has been imported already.
    """
    _require_not_imported("spconv")
    os.environ.update({"PYTHONPATH": python_path(os.environ), SPCONV_VARIABLE: ALWAYS})
    install_finders(minkowski=False)


def _require_not_imported(name: str) -> None:
    if name in sys.modules and not is_standing_in(name):
        raise UserError(f"The real {name} is imported already. Restart Python, and call stand_in() before that import.")


def is_standing_in(name: str = NAME) -> bool:
    """Return whether importing `name` would give its replacement."""
    spec = importlib.util.find_spec(name)
    return bool(spec and spec.origin == _ORIGIN)


def python_path(environment: Mapping[str, str]) -> str:
    """Return the value of PYTHONPATH under which the built-in engine stands in, given an `environment`."""
    given = environment.get("PYTHONPATH")
    others = [folder for folder in given.split(os.pathsep) if folder != str(SHIMS)] if given else []
    return os.pathsep.join([str(SHIMS), *others])


def make_permanent(spconv: bool = False) -> None:
    """Make the built-in engine stand in for every program in this Python environment, through a `.pth` file."""
    # Python runs an import line of a .pth file at start-up. A plain path would come after another sitecustomize.
    line = f"import os, sys; sys.path.insert(0, {str(SHIMS)!a})"
    line += f"; os.environ.setdefault({SPCONV_VARIABLE!a}, {ALWAYS!a})" if spconv else ""
    _start_up_file().write_text(f"{line}\n", "ascii")
    others = "So does `import spconv`" + ("" if spconv else ", unless spconv is installed")
    print(f"`import {NAME}` now gives the built-in engine in {sys.prefix}. {others}.")
    print("To undo that, pass --remove-stand-in.")


def undo_permanent() -> None:
    """Remove the file that `make_permanent` wrote."""
    if not _start_up_file().exists():
        print(f"The built-in engine does not stand in for {NAME} in {sys.prefix}. Nothing to do.")
        return
    _start_up_file().unlink()
    print(f"The built-in engine no longer stands in for {NAME} in {sys.prefix}.")


def refuse_the_stand_in(remedy: str) -> None:
    """Raise a `UserError` if the stand-in hides the real engine. `remedy` starts the sentence of advice."""
    if is_standing_in():
        raise UserError(
            f"The built-in engine is standing in for {NAME}, and hides the real one. {remedy} without snl-run or "
            "stand_in(), and after `snl-install-minkowski --remove-stand-in`."
        )


def _start_up_file() -> Path:
    return Path(sysconfig.get_path("purelib"), "sparse_nonlocal_stand_in.pth")
