"""`--multirun`, with any of Hydra's sweepers and launchers: each job gets a folder, and returns its score."""

import logging
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from sparse_nonlocal.cli.arguments import key_of, quoted, unescaped
from sparse_nonlocal.cli.composer import Composer
from sparse_nonlocal.cli.messages import explaining, show_log
from sparse_nonlocal.config.request import Change, Request, as_literal
from sparse_nonlocal.errors import DivergedError, UserError

log = logging.getLogger(__name__)
SEARCH_RESULT = "optimization_results.yaml"
Work = Callable[[Request], float | None]
_ABSENT = object()


def run_sweep(composer: Composer, config: DictConfig, work: Work) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("--multirun cannot run under torchrun. Start torchrun once for each setting.")
    output = composer.request(config).value("output")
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
        overrides = [_addable(override, composer, config) for override in composer.overrides]
        if sweeper == "basic" and composer.command == "train":
            _check_each_job(composer, overrides)
        composer.hydra.multirun(composer.config_name, job, [*defaults, *overrides])


def _check_each_job(composer: Composer, overrides: list[str]) -> None:
    """A setting without effect in a late job is refused now, and not after the earlier jobs have trained."""
    (jobs,) = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(overrides), None)
    for words in jobs:
        request = composer.request(composer.compose(overrides=words), words)
        if not request.value("resume") and not request.value("init_from"):  # which bring settings of their own
            request.check_effect()


@dataclass
class _Job:
    """A launcher may pickle it, and run it on another machine."""

    composer: Composer
    work: Work
    default_output: str | None
    swept: set[str]
    searching: bool  # such a sweeper may try the same values twice, and ones that fail

    def __post_init__(self) -> None:
        self._launching_process = os.getpid()

    def __call__(self, config: DictConfig) -> float | None:
        show_log()
        # Here a mistake ends the sweep at once. From elsewhere, the launcher carries it back.
        with explaining(self.composer.command) if os.getpid() == self._launching_process else nullcontext():
            request = self.composer.request(config)
            if isinstance(output := request.value("output") or self.default_output, str):
                own_folder = Change("output", as_literal(os.path.join(output, self._name())))
                request = replace(request, changes=[*request.changes, own_folder])
            try:
                return self.work(request)
            except DivergedError as error:
                if not self.searching:
                    raise
                log.warning(f"This trial scores 0. {error}")
                return 0.0

    def _name(self) -> str:
        job = HydraConfig.get()
        settings = [setting.removeprefix("++") for setting in job.overrides.task if key_of(setting) in self.swept]
        name = re.sub(r"[^\w.=,+-]+", "_", unescaped(",".join(settings)).replace("'", ""))
        return f"{job.job.num}_{name}" if self.searching else name


def _addable(override: str, composer: Composer, config: DictConfig) -> str:
    """A swept key may be one that only a checkpoint has."""
    key = override.partition("=")[0]
    swept_here = any(key == swept.key_or_group for swept in composer.swept if composer.is_plain(swept))
    return f"++{override}" if swept_here and OmegaConf.select(config, key, default=_ABSENT) is _ABSENT else override
