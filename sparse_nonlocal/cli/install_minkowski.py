"""The `snl-install-minkowski` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from sparse_nonlocal import __version__
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.standing_in import make_permanent, undo_permanent


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `snl-install-minkowski` on `arguments`, by default those of `sys.argv`."""
    parser = argparse.ArgumentParser(
        prog="snl-install-minkowski",
        description="Compile MinkowskiEngine 0.5.4 for the CPU and install it into this Python environment. "
        "The wheel is cached. An installation that works, and any CUDA build, is left alone.",
    )
    parser.add_argument(
        "--source", type=Path, metavar="FILE", help="MinkowskiEngine-0.5.4.tar.gz, to skip the download"
    )
    parser.add_argument("--rebuild", action="store_true", help="compile and install again, ignoring the cached wheel")
    instead = parser.add_argument_group("instead of compiling").add_mutually_exclusive_group()
    instead.add_argument(
        "--stand-in",
        action="store_true",
        help="have `import MinkowskiEngine` give the built-in engine in this environment, and `import spconv` too if "
        "spconv is not installed",
    )
    instead.add_argument("--remove-stand-in", action="store_true", help="undo --stand-in")
    parser.add_argument("--spconv", action="store_true", help="with --stand-in, replace spconv even if it is installed")
    parser.add_argument("--version", action="version", version=f"sparse_nonlocal {__version__}")
    options = parser.parse_args(arguments)
    if options.source and not options.source.is_file():
        parser.error(f"--source {options.source} is not a file")
    if (options.stand_in or options.remove_stand_in) and (options.source or options.rebuild):
        parser.error("the stand-in compiles nothing, so it takes neither --source nor --rebuild")
    if options.spconv and not options.stand_in:
        parser.error("--spconv goes with --stand-in")

    try:
        if options.stand_in:
            make_permanent(options.spconv)
        elif options.remove_stand_in:
            undo_permanent()
        else:
            from sparse_nonlocal.minkowski.install import install  # needs packages that the small install lacks

            install(options.source, options.rebuild)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
