"""What `snl-inspect` does: from a file or a folder to a description, and perhaps a config."""

import logging
from pathlib import Path

from sparse_nonlocal.config.commands import InspectConfig
from sparse_nonlocal.data.auto import choose
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.inspection.config_file import config_text
from sparse_nonlocal.inspection.contents import read_contents
from sparse_nonlocal.inspection.description import description, printable
from sparse_nonlocal.inspection.problems import problems
from sparse_nonlocal.inspection.recognition import recognize
from sparse_nonlocal.utils.storage import write_text

log = logging.getLogger(__name__)


def inspect(config: InspectConfig) -> None:
    """Print the description, and write the config if one is asked for."""
    destination = _destination(config)
    given, situation = recognize(config)
    contents, refusal = read_contents(situation), None
    try:
        choose(situation)
    except UserError as error:
        refusal = error
    found = [*problems(situation, contents), *([f"snl-train would refuse this data. {refusal}"] if refusal else [])]
    log.info(printable(description(config.input, situation, contents, found, has_settings=not refusal)))
    if destination and refusal:
        raise UserError(f"{destination} is not written. {refusal}")
    if destination:
        write_text(destination, config_text(given, situation.choices))
        log.info(f"\nWrote {destination}. To train with it, give it to snl-train as config=FILE.")


def _destination(config: InspectConfig) -> Path | None:
    if not config.output:
        return None
    if (destination := Path(config.output)).suffix.lower() not in (".yaml", ".yml") or destination.is_dir():
        raise UserError(f"output={destination} must name a file that ends in .yaml.")
    if destination.exists() and not config.overwrite:
        raise UserError(f"{destination} exists already. Add overwrite=true, or choose another output=FILE.")
    return destination
