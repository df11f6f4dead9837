"""`--multirun`, with any of Hydra's sweepers and launchers: each job gets a folder, and returns its score."""

import logging
import math
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from sparse_nonlocal.cli.errors import handle_errors
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.config.overrides import key_of, parse, quoted, unescaped
from sparse_nonlocal.config.request import Request, Setting, as_literal
from sparse_nonlocal.errors import DivergedError, UserError
from sparse_nonlocal.utils.console import show_log

log = logging.getLogger(__name__)
SEARCH_RESULT = "optimization_results.yaml"
Work = Callable[[Request], float | None]


def run_sweep(composer: Composer, config: DictConfig, request: Request, work: Work) -> None:
    """Call `work` for each job of the sweep, with an `output` folder that is named after the job's values."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("--multirun cannot run under torchrun. Start torchrun once for each setting.")
    output = request.value("output")
    folder = os.path.abspath(os.path.expanduser(output if isinstance(output, str) else config.hydra.sweep.dir))
    sweeper, launcher = (config.hydra.runtime.choices[f"hydra/{part}"] for part in ("sweeper", "launcher"))
    if sweeper != "basic" and os.path.exists(os.path.join(folder, SEARCH_RESULT)):
        raise UserError(f"{folder} holds a search already ({SEARCH_RESULT}). Choose another output=FOLDER.")
    swept = {override.key_or_group for override in composer.swept}
    swept |= {key_of(key) for key in config.hydra.sweeper.get("params") or {}}
    job = _Job(composer, work, folder if composer.command == "train" else None, swept, searching=sweeper != "basic")

    with tempfile.TemporaryDirectory() as unused:
        # Plugins keep their logs and results beside the runs. Without them, Hydra writes nothing worth keeping.
        defaults = [f"hydra.sweep.dir={quoted(unused if sweeper == launcher == 'basic' else folder)}"]
        if "direction" in config.hydra.sweeper:
            defaults.append("hydra.sweeper.direction=maximize")  # Optuna's default would seek the worst score
        if sweeper == "basic" and composer.command == "train":
            _check_each_job(composer)
        composer.hydra.multirun(composer.config_name, job, [*defaults, *composer.overrides])


def _check_each_job(composer: Composer) -> None:
    """A wrong or unused setting of a late job is refused now, and not after the earlier jobs have trained."""
    (jobs,) = BasicSweeper.split_arguments(parse(composer.overrides), None)
    for overrides in jobs:
        _, request = composer.compose(overrides)
        if not request.value("resume") and not request.value("init_from"):  # which bring settings of their own
            request.preview(TrainConfig)
            request.check_effect()


@dataclass
class _Job:
    """The function that Hydra calls for each job. A launcher may pickle it, and run it on another machine."""

    composer: Composer
    work: Work
    default_output: str | None
    swept: set[str]
    searching: bool  # such a sweeper may try the same values twice, and ones that fail

    def __post_init__(self) -> None:
        self._launching_process = os.getpid()

    def __call__(self, _config: DictConfig) -> float | None:
        show_log()
        # In this process a mistake ends the sweep at once. From another process, the launcher carries it back.
        with handle_errors(self.composer.command) if os.getpid() == self._launching_process else nullcontext():
            overrides = HydraConfig.get().overrides
            _, request = self.composer.compose([*overrides.hydra, *overrides.task])
            if isinstance(output := request.value("output") or self.default_output, str):
                folder = Setting("output", as_literal(os.path.join(output, self._name())))
                request = replace(request, settings=[*request.settings, folder])
            try:
                return self.work(request)
            except DivergedError as error:
                if not self.searching:
                    raise
                log.warning(f"This trial gets the worst score. {error}")
                return -math.inf

    def _name(self) -> str:
        job = HydraConfig.get()
        settings = [setting.removeprefix("++") for setting in job.overrides.task if key_of(setting) in self.swept]
        name = re.sub(r"[^\w.=,+-]+", "_", unescaped(",".join(settings)).replace("'", ""))
        return f"{job.job.num}_{name}" if self.searching else name
