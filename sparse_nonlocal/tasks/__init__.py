"""What is predicted. Subclass `Task` for a task of your own, and name it in `task._target_`."""

from sparse_nonlocal.tasks.task import DataInfo, Task

__all__ = ["DataInfo", "Task"]
