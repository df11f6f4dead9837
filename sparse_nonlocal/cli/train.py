"""The `snl-train` command."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from sparse_nonlocal.cli.app import launch
from sparse_nonlocal.cli.arguments import Arguments
from sparse_nonlocal.cli.messages import explaining
from sparse_nonlocal.cli.overlay import Overlay, read_overlay, split_choices
from sparse_nonlocal.section import as_literal

KEPT_FOR_FINE_TUNING = ("model", "attention", "data")


def main() -> None:
    with explaining("train"):
        arguments = Arguments.parse(sys.argv[1:])
        name = arguments.value("config")
        stored = {} if name else _stored_settings(arguments)
        overlay = read_overlay(name) if name else as_literal(stored)
        if arguments.multirun and not overlay.get("output"):
            overlay["output"] = f"multirun/{datetime.now():%Y-%m-%d_%H-%M-%S}"
        choices, overlay = split_choices(overlay, arguments)
        arguments.settings[:0] = choices
        launch("train", partial(_train, stored=stored, typed=arguments.targets()), arguments, overlay)


def _stored_settings(arguments: Arguments) -> Overlay:
    """The settings of the checkpoint that the run starts from, so that they need not be typed again."""
    if not (arguments.value("resume") or arguments.value("init_from")):
        return {}
    from sparse_nonlocal.training.checkpoint import load_checkpoint
    from sparse_nonlocal.workflows.run_folder import resumed_file
    from sparse_nonlocal.workflows.trained import stored_config

    resumed = resumed_file(arguments.value("resume"), arguments.value("output"))
    if not (path := resumed or arguments.value("init_from")):
        return {}
    stored = stored_config(load_checkpoint(Path(path).expanduser()))
    values = stored.model_dump(exclude={"output": True, "resume": True, "trust_code": True, "data": {"download"}})
    return values if resumed else {key: values[key] for key in KEPT_FOR_FINE_TUNING}


def _train(values: dict[str, Any], stored: Overlay, typed: set[str]) -> None:
    # Imported late, since --help need not wait for torch.
    from sparse_nonlocal.workflows.config import TrainConfig, checked
    from sparse_nonlocal.workflows.recipes import foreign_targets, require_trust
    from sparse_nonlocal.workflows.train import train

    config = checked(TrainConfig, values)
    if stored:
        inherited = set(foreign_targets(stored)) & set(foreign_targets(config.model_dump())) - typed
        require_trust(sorted(inherited), config.trust_code)
    train(config)


if __name__ == "__main__":
    main()
