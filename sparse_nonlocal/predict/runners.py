"""Choosing the `Runner` for a task's data."""

from typing import Any

from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.predict.base import Runner
from sparse_nonlocal.predict.instances import InstanceRunner
from sparse_nonlocal.predict.objects import ObjectRunner
from sparse_nonlocal.predict.scenes import SceneRunner
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks.instances.task import Instances
from sparse_nonlocal.tasks.task import Task


def runner_for(task: Task, inference: Inference) -> Runner[Any]:
    """A runner of `inference` on the kind of clouds that `task` was built for."""
    of_scenes = InstanceRunner if isinstance(task, Instances) else SceneRunner
    kind: Any = of_scenes if isinstance(task.data.dataset, SceneDataset) else ObjectRunner
    return kind(task.data.dataset, task, inference)
