"""The `snl-report` command."""

from collections.abc import Sequence

from sparse_nonlocal.cli.app import run_command
from sparse_nonlocal.config.commands import ReportConfig
from sparse_nonlocal.config.request import Request


def main(words: Sequence[str] | None = None) -> None:
    """Run `snl-report` on `words`, by default those of `sys.argv`."""
    run_command("report", _report, words)


def _report(request: Request) -> None:
    from sparse_nonlocal.report.runs import report  # late, since --help need not wait for torch

    report(request.resolve(ReportConfig))


if __name__ == "__main__":
    main()
