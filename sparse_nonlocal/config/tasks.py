"""The `task` section of the config: what is predicted."""

from typing import Annotated, Any

from pydantic import ConfigDict, Discriminator, Tag

from sparse_nonlocal.config.section import Section, WithTarget, builtin_or_custom, names_a_class

TASKS_WITH_CLASSES = ("classification", "semantic_segmentation")  # the tasks that use `loss` and the class weights


class TaskSettings(Section):
    """A shipped task, which the `tasks` package finds by its name. Every other key is an option of its class."""

    model_config = ConfigDict(extra="allow")

    name: str


class CustomTask(WithTarget):
    """A user's subclass of `Task`."""


def with_chosen_task(task: Any, data: Any) -> Any:
    """Replace the name `auto` in a `task` section by the task that follows from the `data` section."""
    if not isinstance(task, dict) or task.get("name") != "auto" or names_a_class(task):
        return task
    is_scenes = isinstance(data, dict) and data.get("kind") == "scenes"
    return task | {"name": "semantic_segmentation" if is_scenes else "classification"}


AnyTask = Annotated[
    Annotated[TaskSettings, Tag("<builtin>")] | Annotated[CustomTask, Tag("<custom>")], Discriminator(builtin_or_custom)
]
