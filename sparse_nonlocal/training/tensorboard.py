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
from sparse_nonlocal.predict.attention_picture import attention_picture, middle_point
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.inspection import attention_weights
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.task import Task
from sparse_nonlocal.training.trainer import StepResult

MAX_MESH_POINTS = 20_000  # Each takes 24 bytes of the log, at each validation that is drawn.


class TensorBoardLogger:
    """Writes events at once. torch's SummaryWriter has a thread for that, which a full disk kills or hangs."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self._write(0, file_version="brain.Event:2")
        # Hides what an earlier process logged after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def hyperparameters(self, config: dict[str, Any], task: Task) -> None:
        unscored = [name for name, value in task.meter().compute().items() if value is None]
        tags = {f"val/{name}": 0 for name in ("loss", *unscored, task.primary_metric)}
        for part in summary.hparams(dict(_flattened(config)), tags):
            self._write(0, summary=part)

    def training(self, result: StepResult, voxels_per_second: float, network: Network) -> None:
        figures = {
            "train/loss": result.loss,
            **{f"train/{name}": value for name, value in result.metrics.items()},
            "train/learning_rate": result.learning_rate,
            "train/voxels_per_second": voxels_per_second,
        }
        for name, block in network.attention_blocks().items():
            if isinstance(gamma := getattr(block, "gamma", None), Tensor):
                figures[f"gamma/{name}"] = gamma.detach().mean().item()
        self.scalars(result.step, figures)

    def attention(self, step: int, inference: Inference, cloud: Cloud, point: int | None) -> None:
        point = middle_point(cloud.points) if point is None else point % len(cloud.points)
        for name, weights in attention_weights(inference, cloud, point).items():
            self.images(step, {f"attention/{name}": attention_picture(cloud.points, weights, point)})

    def images(self, step: int, images: dict[str, np.ndarray]) -> None:
        for tag, image in images.items():
            self._write(step, summary=summary.image(tag, image, dataformats="HWC"))

    def clouds(self, step: int, points: np.ndarray, colours: dict[str, np.ndarray]) -> None:
        """Show `points` `[n, 3]` in 3-D, once for each tag's uint8 `colours` `[n, 3]`."""
        rows = slice(None, None, 1 + len(points) // MAX_MESH_POINTS)
        x, y, z = ((points[rows] - points[rows].mean(0)) / (np.ptp(points, axis=0).max() or 1)).T
        vertices = np.stack([x, z, -y], 1, dtype=np.float32)[None]  # TensorBoard's camera has y up.
        style = {"material": {"cls": "PointsMaterial", "size": 1.5 / len(x) ** 0.5}}
        for tag, painted in colours.items():
            self._write(step, summary=summary.mesh(tag, vertices, painted[None, rows], None, style))

    def scalars(self, step: int, figures: dict[str, float]) -> None:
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
