"""The `snl-export` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import ExportConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-export` on `words`, by default those of `sys.argv`."""
    run_command("export", _export, words)


def _export(request: Request) -> None:
    config = resolved_with_paths(request, ExportConfig)
    with quick_imports():
        from sparse_nonlocal.export.checkpoints import export

    export(config)


if __name__ == "__main__":
    main()
