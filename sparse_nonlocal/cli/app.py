"""What the commands share: showing the config, or doing the work once or for each job of a sweep."""

import sys
from collections.abc import Sequence

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from sparse_nonlocal.cli.arguments import Arguments, flag_parser, unescaped
from sparse_nonlocal.cli.composer import Composer
from sparse_nonlocal.cli.messages import explaining, show_log
from sparse_nonlocal.cli.showing import show_config, show_help
from sparse_nonlocal.cli.sweeps import Work, run_sweep
from sparse_nonlocal.errors import UserError


def run_command(command: str, work: Work, words: Sequence[str] | None) -> None:
    def job(config: DictConfig) -> None:
        with explaining(command):  # before Hydra, which would add to the message
            work(composer.request(config))

    show_log()
    with explaining(command):
        arguments = Arguments(command, sys.argv[1:] if words is None else words)
        flags, composer = arguments.flags, Composer(command, arguments)
        hydra, name = composer.hydra, composer.config_name
        if flags.shell_completion:
            try:
                return hydra.shell_completion(name, arguments.settings)
            except ValueError as error:
                raise UserError(f"--shell-completion: {error}") from error
        config = composer.compose()
        HydraConfig.instance().set_config(config)
        if flags.help:
            show_help(composer, config)
        elif flags.cfg:
            show_config(composer, config, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, composer.overrides, RunMode.MULTIRUN)
        elif flags.hydra_help:
            hydra.hydra_help(name, flag_parser(command), flags)
        elif flags.multirun or config.hydra.mode == RunMode.MULTIRUN:
            run_sweep(composer, config, work)
        elif composer.swept:
            setting = unescaped(composer.swept[0].input_line)
            raise UserError(f"{setting}: write a list as [a,b], or add --multirun for one run with each value.")
        elif config.hydra.run.dir != ".":
            raise UserError("hydra.run.dir has no effect on where results go. Write output=FOLDER instead.")
        else:
            hydra.run(name, job, composer.overrides)
