"""The `snl-predict` command."""

from typing import Any

from sparse_nonlocal.cli.app import run_command


def main() -> None:
    run_command("predict", _predict)


def _predict(values: dict[str, Any]) -> None:
    # Imported late, since --help need not wait for torch.
    from sparse_nonlocal.workflows.config import PredictConfig, checked
    from sparse_nonlocal.workflows.predict import predict

    predict(checked(PredictConfig, values))


if __name__ == "__main__":
    main()
