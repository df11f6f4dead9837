"""The data settings of a command that reads files without a checkpoint."""

from sparse_nonlocal.config.automatic import with_placeholders
from sparse_nonlocal.config.checking import checked, not_settable
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.presets import option_values
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Section, Values
from sparse_nonlocal.errors import UserError


class _Reading(Section):
    data: SceneSettings


def reading_settings(given: Values) -> SceneSettings:
    """The defaults of `data=scenes`, with those entries of `given` that are not None."""
    changes = {key: value for key, value in given.items() if value is not None}
    settable = keys_with(Role.READING, TrainConfig)
    if fixed := sorted({f"data.{key}" for key in changes} - settable):
        raise UserError(not_settable(fixed[0], settable))
    return checked(_Reading, with_placeholders({"data": option_values("data", "scenes") | changes})).data
