"""What the commands share: composing the config with Hydra, and running the work once or for each job of a sweep."""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from sparse_nonlocal.cli.arguments import Arguments, key_of, quoted
from sparse_nonlocal.cli.messages import explaining, show_log
from sparse_nonlocal.cli.overlay import CONFIGS, Overlay, read_overlay

Work = Callable[[dict[str, Any]], None]


def run_command(command: str, work: Work) -> None:
    """For a command whose config has no groups."""
    with explaining(command):
        arguments = Arguments.parse(sys.argv[1:])
        name = arguments.value("config")
        launch(command, work, arguments, read_overlay(name) if name else {})


def launch(command: str, work: Work, arguments: Arguments, overlay: Overlay) -> None:
    """Call `work` with the values of configs/`command`.yaml, under `overlay`, under the command line."""
    ConfigStore.instance().store("overlay", overlay, package="_global_")
    swept = arguments.swept_keys()

    @hydra.main(str(CONFIGS), command, version_base="1.3")
    def job(config: DictConfig) -> None:
        show_log()
        with explaining(command):  # here too, or a sweep would go on past a mistake
            values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            if arguments.multirun and isinstance(values["output"], str):
                values["output"] = os.path.join(values["output"], _job_name(swept))
            work(values)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises its errors, and does not print them
    typed = sys.argv
    with tempfile.TemporaryDirectory() as unused:  # Hydra makes a folder for each job, whatever goes in it
        folders = [f"hydra.{mode}.dir={quoted(unused)}" for mode in ("run", "sweep")]
        sys.argv = [typed[0], *folders, *arguments.overrides(), *arguments.flags]
        try:
            job()
        finally:
            sys.argv = typed


def _job_name(swept: set[str]) -> str:
    settings = [setting for setting in HydraConfig.get().overrides.task if key_of(setting) in swept]
    return re.sub(r"[^\w.=,+-]+", "_", ",".join(settings).replace("'", ""))
