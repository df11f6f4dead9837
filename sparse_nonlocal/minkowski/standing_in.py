"""Makes `import MinkowskiEngine` give the built-in engine: in this process, in a command, or in an environment."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from sparse_nonlocal.errors import UserError

NAME, BACKEND = "MinkowskiEngine", "MinkowskiEngineBackend"
SHIMS = Path(__file__).with_name("shims")


def stand_in() -> None:
    """Make `import MinkowskiEngine` give the built-in engine, in this process and in its child processes.

    Raises:
        UserError: If the real MinkowskiEngine has been imported already.
    """
    if NAME in sys.modules and not is_standing_in():
        raise UserError(f"The real {NAME} is imported already. Restart Python, and call stand_in() before that import.")
    os.environ["PYTHONPATH"] = python_path(os.environ)
    if sys.path[:1] != [str(SHIMS)]:
        sys.path.insert(0, str(SHIMS))


def is_standing_in() -> bool:
    """Return whether `import MinkowskiEngine` would give the built-in engine."""
    spec = importlib.util.find_spec(NAME)
    return bool(spec and spec.origin and Path(spec.origin).parts[-4:-1] == SHIMS.parts[-3:])


def python_path(environment: Mapping[str, str]) -> str:
    """Return the value of PYTHONPATH under which the built-in engine stands in, given an `environment`."""
    given = environment.get("PYTHONPATH")
    others = [folder for folder in given.split(os.pathsep) if folder != str(SHIMS)] if given else []
    return os.pathsep.join([str(SHIMS), *others])


def make_permanent() -> None:
    """Make the built-in engine stand in for every program in this Python environment, through a `.pth` file."""
    # Python runs an import line of a .pth file at start-up. A plain path would come after an installed MinkowskiEngine.
    _start_up_file().write_text(f"import sys; sys.path.insert(0, {str(SHIMS)!a})\n", "ascii")
    print(f"`import {NAME}` now gives the built-in engine in {sys.prefix}. To undo that, pass --remove-stand-in.")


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
