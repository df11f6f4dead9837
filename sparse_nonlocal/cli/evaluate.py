"""The `snl-eval` command."""

from typing import Any

from sparse_nonlocal.cli.app import run_command


def main() -> None:
    run_command("eval", _evaluate)


def _evaluate(values: dict[str, Any]) -> None:
    # Imported late, since --help need not wait for torch.
    from sparse_nonlocal.workflows.config import EvalConfig, checked
    from sparse_nonlocal.workflows.evaluate import evaluate

    evaluate(checked(EvalConfig, values))


if __name__ == "__main__":
    main()
