"""The `snl-run` command."""

import argparse
import os
import subprocess
import sys
import sysconfig
from collections.abc import Sequence

from sparse_nonlocal import __version__
from sparse_nonlocal.standing_in import ALWAYS, SPCONV_VARIABLE, python_path


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `snl-run` on `arguments`, by default those of `sys.argv`."""
    parser = argparse.ArgumentParser(
        prog="snl-run",
        description="Run a command in which `import MinkowskiEngine` gives the built-in engine, in child processes "
        "too. spconv and torch_scatter are replaced as well, where they are not installed. "
        "For example: snl-run python train.py",
    )
    parser.add_argument("--version", action="version", version=f"sparse_nonlocal {__version__}")
    parser.add_argument("--spconv", action="store_true", help="replace spconv even if it is installed")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...", help="the program and its arguments")
    options = parser.parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        parser.error("name a command, as in: snl-run python train.py")

    os.environ["PYTHONPATH"] = python_path(os.environ)
    if options.spconv:
        os.environ[SPCONV_VARIABLE] = ALWAYS
    # So that `python` is one that has this package, even if its environment is not activated.
    if (scripts := sysconfig.get_path("scripts")) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([scripts, *os.get_exec_path()])
    try:
        if os.name == "nt":  # where `exec` would not wait
            sys.exit(subprocess.call(command))
        os.execvp(command[0], command)  # signals and the exit code are then the command's own
    except OSError as error:
        advice = f" Try: snl-run python {' '.join(command)}" if command[0].endswith(".py") else ""
        if "=" in command[0]:
            advice = f" Put variables first: {command[0]} snl-run {' '.join(command[1:])}"
        print(f"error: Cannot run {command[0]}: {error.strerror}.{advice}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main()
