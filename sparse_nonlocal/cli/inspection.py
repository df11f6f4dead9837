"""The `snl-inspect` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.config.commands import InspectConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-inspect` on `words`, by default those of `sys.argv`."""
    run_command("inspect", _inspect, words)


def _inspect(request: Request) -> None:
    from sparse_nonlocal.inspection.command import inspect  # late, since --help need not wait for the readers

    inspect(request.resolve(InspectConfig))


if __name__ == "__main__":
    main()
