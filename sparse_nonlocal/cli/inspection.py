"""The `snl-inspect` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import InspectConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-inspect` on `words`, by default those of `sys.argv`."""
    run_command("inspect", _inspect, words)


def _inspect(request: Request) -> None:
    config = resolved_with_paths(request, InspectConfig)
    with quick_imports():
        from sparse_nonlocal.inspection.command import inspect

    inspect(config)


if __name__ == "__main__":
    main()
