"""Internal: objects and scenes, with all that differs between them. A new task is a file here and a line below."""

from typing import Any

from sparse_nonlocal.config.data import DataSettings
from sparse_nonlocal.tasks.objects import Objects
from sparse_nonlocal.tasks.scenes import Scenes
from sparse_nonlocal.tasks.task import Preparation, Task, Training

_TASKS: dict[str, type[Task[Any, Any]]] = {"objects": Objects, "synthetic": Objects, "scenes": Scenes}


def task_for(
    settings: DataSettings, preparation: Preparation | None = None, training: Training | None = None
) -> Task[Any, Any]:
    return _TASKS[settings.kind](settings, preparation, training)
