"""The `snl-view` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import ViewConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-view` on `words`, by default those of `sys.argv`."""
    run_command("view", _view, words)


def _view(request: Request) -> None:
    config = resolved_with_paths(request, ViewConfig)
    with quick_imports():
        from sparse_nonlocal.view.command import view

    view(config)


if __name__ == "__main__":
    main()
