"""The `task` section of the config: what is predicted."""

from typing import Annotated

from pydantic import ConfigDict, Discriminator, Tag

from sparse_nonlocal.config.section import Section, WithTarget, builtin_or_custom


class TaskSettings(Section):
    """A shipped task. Any key but its name is an option of its class."""

    model_config = ConfigDict(extra="allow")

    name: str


class CustomTask(WithTarget):
    """A user's subclass of `Task`."""


AnyTask = Annotated[
    Annotated[TaskSettings, Tag("<ours>")] | Annotated[CustomTask, Tag("<own>")], Discriminator(builtin_or_custom)
]
