"""The shipped tasks. A new one is a module in this package, a file in configs/task, and a line in `TASKS`."""

from typing import Any

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.targets import resolve
from sparse_nonlocal.config.tasks import CustomTask
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.classification import Classification
from sparse_nonlocal.tasks.instances.task import Instances
from sparse_nonlocal.tasks.regression.task import Regression
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "semantic_segmentation": SemanticSegmentation,
    "instances": Instances,
    "regression": Regression,
}


def task_class(config: TrainConfig) -> type[Task]:
    """The class that `config.task` names. It is refused if it does not fit the data or the model."""
    label = config.task.label
    found: Any = resolve(config.task.target) if isinstance(config.task, CustomTask) else TASKS.get(label)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise UserError(
            f"{label} is not a task. Choose one of {', '.join(TASKS)}, "
            "or name a subclass of sparse_nonlocal.tasks.Task in task._target_."
        )
    found = found.for_config(config)
    each = "each point" if found.per_point else "each whole object"
    if config.data.kind == "scenes" and not found.per_point:
        raise UserError(f"The task {label} predicts for {each}, so it needs objects, such as data=folder.")
    if config.data.kind != "scenes" and found.per_point and not found.makes_targets():
        raise UserError(f"The task {label} needs a label at each point, and an object has only one. Use data=scenes.")
    if getattr(config.model, "per_point", None) not in (None, found.per_point):
        fitting = "model=unet" if found.per_point else "model=resnet14, or data=scenes"
        raise UserError(f"The task {label} predicts for {each}, which {config.model.label} does not. Use {fitting}.")
    return found
