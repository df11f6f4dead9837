"""The `snl-predict` command."""

import os
from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.utils.console import show_log


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-predict` on `words`, by default those of `sys.argv`."""
    run_command("predict", _predict, words)


def _predict(request: Request) -> None:
    # Otherwise torch's idle threads spin, and slow down the threads that read and write files.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from sparse_nonlocal.predict.folders import predict  # late, since --help need not wait for torch

    show_log(every_rank=True)  # since each rank labels different files
    predict(request.resolve(PredictConfig))


if __name__ == "__main__":
    main()
