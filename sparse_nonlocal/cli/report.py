"""The `snl-report` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.cli.startup import quick_imports, resolved_with_paths
from sparse_nonlocal.config.commands import ReportConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-report` on `words`, by default those of `sys.argv`."""
    run_command("report", _report, words)


def _report(request: Request) -> None:
    config = resolved_with_paths(request, ReportConfig)
    with quick_imports():
        from sparse_nonlocal.report.runs import report

    report(config)


if __name__ == "__main__":
    main()
