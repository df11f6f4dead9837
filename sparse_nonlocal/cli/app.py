"""What the commands share: showing the config, or doing the work once or for each job of a sweep."""

import sys
from collections.abc import Sequence

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.cli.errors import handle_errors
from sparse_nonlocal.cli.flags import flag_parser, parse_command_line
from sparse_nonlocal.cli.help import show_config, show_help
from sparse_nonlocal.cli.sweeps import Work, run_sweep
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.config.overrides import unescaped
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.console import show_log


def run_command(command: str, work: Work, words: Sequence[str] | None) -> None:
    """Run `snl-COMMAND` on `words`, by default those of `sys.argv`. `work` is called with each job's request."""

    def job(_config: DictConfig) -> None:
        with handle_errors(command):  # before Hydra, which would add to the message
            work(request)

    show_log()
    with handle_errors(command):
        settings, flags = parse_command_line(command, sys.argv[1:] if words is None else words)
        composer = Composer(
            command,
            [] if flags.shell_completion else settings,
            migrate_config,
            multirun=flags.multirun,
            config_name=flags.config_name,
            config_path=flags.config_path,
            config_dir=flags.config_dir,
        )
        hydra, name = composer.hydra, composer.config_name
        if flags.shell_completion:
            try:
                return hydra.shell_completion(name, settings)
            except ValueError as error:
                raise UserError(f"--shell-completion: {error}") from error
        config, request = composer.compose()
        HydraConfig.instance().set_config(config)
        if flags.help:
            show_help(composer, config, request)
        elif flags.cfg:
            show_config(composer, config, request, flags)
        elif flags.info:
            hydra.show_info(flags.info, name, composer.overrides, RunMode.MULTIRUN)
        elif flags.hydra_help:
            hydra.hydra_help(name, flag_parser(command), flags)
        elif flags.multirun or config.hydra.mode == RunMode.MULTIRUN:
            run_sweep(composer, config, request, work)
        elif composer.swept:
            setting = unescaped(composer.swept[0].input_line)
            raise UserError(f"{setting}: write a list as [a,b], or add --multirun for one run with each value.")
        elif config.hydra.run.dir != ".":
            raise UserError("hydra.run.dir has no effect on where results go. Write output=FOLDER instead.")
        else:
            hydra.run(name, job, composer.overrides)
