"""The `snl-train` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import check_training, quick_imports
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-train` on `words`, by default those of `sys.argv`."""
    run_command("train", _train, words)


def _train(request: Request) -> float | None:
    check_training(request)
    with quick_imports():
        from sparse_nonlocal.training.run import train

    return train(request).objective


if __name__ == "__main__":
    main()
