"""The `snl-eval` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import EvalConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-eval` on `words`, by default those of `sys.argv`."""
    run_command("eval", _evaluate, words)


def _evaluate(request: Request) -> float | None:
    config = resolved_with_paths(request, EvalConfig)
    with quick_imports():
        from sparse_nonlocal.report.evaluation import evaluate

    return evaluate(config).objective


if __name__ == "__main__":
    main()
