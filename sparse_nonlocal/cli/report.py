"""The `snl-report` command."""

from typing import Any

from sparse_nonlocal.cli.app import run_command


def main() -> None:
    run_command("report", _report)


def _report(values: dict[str, Any]) -> None:
    # Imported late, since --help need not wait for torch.
    from sparse_nonlocal.workflows.config import ReportConfig, checked
    from sparse_nonlocal.workflows.report import report

    report(checked(ReportConfig, values))


if __name__ == "__main__":
    main()
