"""What TensorBoard shows. A point at step n is about the weights after n steps."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.training import pictures
from sparse_nonlocal.training.inference import Inference
from sparse_nonlocal.training.inspection import attention_weights
from sparse_nonlocal.training.metrics import Metrics
from sparse_nonlocal.training.network import Network
from sparse_nonlocal.training.tasks import TRUTH_FIELD, Segmentation, Task
from sparse_nonlocal.training.trainer import StepResult

SCORES = ("accuracy", "mean_class_accuracy", "miou")


class Board:
    """Writes events at once. torch's SummaryWriter has a thread for that, which a full disk kills or hangs."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(0, file_version="brain.Event:2")
        # Hides what an earlier process logged after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def hyperparameters(self, config: dict[str, Any]) -> None:
        for part in summary.hparams(dict(_flattened(config)), {f"val/{name}": 0 for name in SCORES}):
            self._write(0, summary=part)

    def training(self, step: int, result: StepResult, seconds: float, network: Network) -> None:
        figures = {
            "train/loss": result.loss,
            "train/accuracy": result.accuracy,
            "train/learning_rate": result.learning_rate,
            "train/voxels_per_second": result.voxels / seconds,
        }
        for name, parameter in network.attention.named_parameters():
            if name.count(".") == 1 and name.endswith(".gamma"):
                figures[f"gamma/{name.removesuffix('.gamma')}"] = parameter.detach().mean().item()
        self._scalars(step, figures)

    def validation(self, step: int, metrics: Metrics) -> None:
        self._scalars(step, {f"val/{name}": metrics[name] for name in SCORES})

    def pictures(self, step: int, confusion: np.ndarray, task: Task, inference: Inference, point: int) -> None:
        images = {"val/confusion": pictures.confusion_picture(confusion, task.classes)}
        cloud = task.example()
        if isinstance(task, Segmentation):
            labels = cloud.fields[TRUTH_FIELD], inference.segment(cloud, task.settings)
            images["val/truth_and_prediction"] = pictures.segmentation_picture(cloud.points, *labels, task.classes)
        point %= len(cloud.points)
        for name, weights in attention_weights(inference, cloud, point).items():
            images[f"attention/{name}"] = pictures.attention_picture(cloud.points, weights, point)
        for tag, image in images.items():
            self._write(step, summary=summary.image(tag, image, dataformats="HWC"))

    def _scalars(self, step: int, figures: dict[str, float]) -> None:
        for tag, value in figures.items():
            self._write(step, summary=summary.scalar(tag, value))

    def _write(self, step: int, **content: Any) -> None:
        try:
            with self.path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
        except OSError as error:
            raise UserError(f"Cannot write {self.path}: {error.strerror}. What was saved before is intact.") from error


def _flattened(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, int | float) else ascii(value).strip("'")
