"""The `task` section of the config: what is predicted."""

from typing import Annotated

from pydantic import ConfigDict, Discriminator, Tag

from sparse_nonlocal.config.section import Section, Values, WithTarget, builtin_or_custom, names_a_class

# The keys of `data` that say where a task's targets are.
KEYS_OF_TASKS = {"instances": ("instance_field",), "regression": ("target_field", "target_table")}


class TaskSettings(Section):
    """A shipped task, which the `tasks` package finds by its name. Every other key is an option of its class."""

    model_config = ConfigDict(extra="allow")

    name: str


class CustomTask(WithTarget):
    """A user's subclass of `Task`."""


def with_chosen_task(values: Values) -> Values:
    """Replace the name `auto` in the `task` section of a config's plain `values` by the task that its data implies."""
    task, data = values["task"], values.get("data")
    if not isinstance(task, dict) or not isinstance(data, dict) or names_a_class(task):
        return values
    is_scenes = data.get("kind") == "scenes"
    if task.get("name") == "auto":
        implied = (name for name, keys in KEYS_OF_TASKS.items() if any(map(data.get, keys)))
        task = task | {"name": next(implied, "semantic_segmentation" if is_scenes else "classification")}
    if task.get("name") == "regression" and not is_scenes and not data.get("target_table"):
        data = data | {"target_table": "auto"}
    return values | {"task": task, "data": data}


def without_keys_of_other_tasks(data: Values, task: str) -> Values:
    """Return inherited `data` settings without the keys that only another shipped task than `task` reads."""
    keys = [key for name, keys in KEYS_OF_TASKS.items() if name != task for key in keys]
    return data | {key: None for key in keys if key in data}


AnyTask = Annotated[
    Annotated[TaskSettings, Tag("<builtin>")] | Annotated[CustomTask, Tag("<custom>")], Discriminator(builtin_or_custom)
]
