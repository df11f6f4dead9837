"""The `snl-predict` command."""

import os
from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.utils.console import show_log


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-predict` on `words`, by default those of `sys.argv`."""
    run_command("predict", _predict, words)


def _predict(request: Request) -> None:
    config = resolved_with_paths(request, PredictConfig)
    # Otherwise torch's idle threads spin, and slow down the threads that read and write files.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    with quick_imports():
        from sparse_nonlocal.predict.folders import predict

    show_log(every_rank=True)  # since each rank labels different files
    predict(config)


if __name__ == "__main__":
    main()
