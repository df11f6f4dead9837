"""What TensorBoard shows. A point at step n is about the weights after n steps."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.pictures import attention_picture, confusion_picture, segmentation_picture
from sparse_nonlocal.report.scores import Metrics
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.inspection import attention_weights
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.tasks.task import Preview
from sparse_nonlocal.training.trainer import StepResult

SCORES = ("loss", "accuracy", "mean_class_accuracy", "miou")


class TensorBoardLogger:
    """Writes events at once. torch's SummaryWriter has a thread for that, which a full disk kills or hangs."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(0, file_version="brain.Event:2")
        # Hides what an earlier process logged after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def hyperparameters(self, config: dict[str, Any]) -> None:
        for part in summary.hparams(dict(_flattened(config)), {f"val/{name}": 0 for name in SCORES}):
            self._write(0, summary=part)

    def training(self, result: StepResult, voxels_per_second: float, network: Network) -> None:
        figures = {
            "train/loss": result.loss,
            "train/accuracy": result.accuracy,
            "train/learning_rate": result.learning_rate,
            "train/voxels_per_second": voxels_per_second,
        }
        for name, block in network.attention_blocks().items():
            if isinstance(gamma := getattr(block, "gamma", None), Tensor):
                figures[f"gamma/{name}"] = gamma.detach().mean().item()
        self._scalars(result.step, figures)

    def validation(self, step: int, metrics: Metrics) -> None:
        self._scalars(step, {f"val/{name}": metrics[name] for name in (*SCORES, "miou_present") if name in metrics})
        for name, scores in metrics["per_class"].items():
            if scores["iou"] is not None:
                self._scalars(step, {f"val_iou/{name.encode(errors='backslashreplace').decode()}": scores["iou"]})

    def pictures(self, step: int, confusion: np.ndarray, classes: Classes, preview: Preview) -> None:
        self._image(step, "val/confusion", confusion_picture(confusion, classes))
        if preview.labels:
            picture = segmentation_picture(preview.cloud.points, *preview.labels, classes, preview.colours)
            self._image(step, "val/truth_and_prediction", picture)

    def attention(self, step: int, inference: Inference, cloud: Cloud, point: int) -> None:
        point %= len(cloud.points)
        for name, weights in attention_weights(inference, cloud, point).items():
            self._image(step, f"attention/{name}", attention_picture(cloud.points, weights, point))

    def _image(self, step: int, tag: str, image: np.ndarray) -> None:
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
