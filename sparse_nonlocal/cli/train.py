"""The `snl-train` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-train` on `words`, by default those of `sys.argv`."""
    run_command("train", _train, words)


def _train(request: Request) -> float | None:
    from sparse_nonlocal.training.run import train  # late, since --help need not wait for torch

    return train(request).objective


if __name__ == "__main__":
    main()
