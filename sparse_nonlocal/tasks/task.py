"""The base class of all tasks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.targets import options_of
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example, PointDataset
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.meter import Meter

TileOutputs = tuple[np.ndarray, np.ndarray]  # the indices of some of a scene's points, and their outputs


@dataclass(frozen=True)
class DataInfo:
    """What a task is told about the data that the network learns from.

    Attributes:
        classes: `classes.names` and `classes.codes` list the classes, in the order of their labels. Both are empty
            for a task that uses no labels.
        field_statistics: The training split's `[mean, standard deviation]` of each field among `data.features`,
            and of each regression target as `target.NAME`.
        class_counts: The number of training objects or points of each class, `[classes]`. It is None when a
            checkpoint is evaluated or predicts.
    """

    classes: Classes
    field_statistics: dict[str, list[float]]
    class_counts: np.ndarray | None
    dataset: PointDataset[Any, Any] = field(repr=False)  # internal, as are the following
    training: Sequence[Example] = field(default=(), repr=False)  # only in a training run
    fitted: dict[str, Any] = field(default_factory=dict)  # a checkpoint's `Task.fitted`


class Task(ABC):
    """What a network predicts: its targets, its number of outputs, its loss, its metrics and the decoding of outputs.

    A subclass sets `num_outputs` and defines `loss`. It is built as `Task(data, **options)`, with the further keys of
    the config's `task` section, each time that a run starts or its checkpoint is opened.

    Args:
        data: What is known of the training data.

    Attributes:
        num_outputs: The number of channels of the network's output.
        per_point: Whether there is an output for each point, or else one for each whole object.
        uses_labels: Whether the data must have class labels.
        primary_metric: The validation metric that chooses best.pt: `loss`, or a key of `metrics`.
        higher_is_better: The direction of `primary_metric`.
    """

    num_outputs: int
    per_point: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = True
    primary_metric: str = "loss"
    higher_is_better: bool = False

    def __init__(self, data: DataInfo) -> None:
        self.data = data

    def targets(self, cloud: Cloud, labels: np.ndarray, random: np.random.Generator) -> tuple[Cloud, np.ndarray]:
        """Make the network's input and its targets from one sample. By default, the targets are the labels.

        Args:
            cloud: An augmented object or crop or, in validation, a whole object or scene. It may be changed in place.
            labels: The class labels, `[1]` for an object and `[points]` for a scene. Unlabelled is -1.
            random: The only source of randomness to use, so that a resumed run draws the same numbers.

        Returns:
            The cloud that the network gets, and the targets: `[points, ...]`, or `[1, ...]` unless `per_point`.
            A row that is all NaN, or all -1 if the targets are integers, is left out of the loss and the metrics.
        """
        return cloud, labels

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Compute the loss of one batch.

        Args:
            outputs: The network's float32 outputs, `[rows, num_outputs]`. A point gets the output of its voxel.
            targets: The float32 or int64 targets of the same rows, `[rows, ...]`. There is at least one row.

        Returns:
            The mean over the rows, as a scalar tensor.
        """

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Compute further figures for TensorBoard and metrics.json. By default, there are none.

        Args:
            outputs: As for `loss`.
            targets: As for `loss`.

        Returns:
            Scalar tensors by name. Each must be a mean over the rows, since those of several batches are averaged.
        """
        return {}

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        """Turn outputs into what snl-predict writes. By default, those are `output_0`, `output_1` and so on.

        Args:
            outputs: The network's outputs, `[rows, num_outputs]`. There may be no rows.
            cloud: The prepared points of these rows or, unless `per_point`, the whole object.

        Returns:
            Arrays of `[rows]` or `[rows, columns]`, by the name of the field or column to write.
        """
        return {"output": outputs}

    # The members below are internal. Shipped tasks use them for class weights, confusion matrices and pictures.

    least_steps: ClassVar[int] = 400  # of a run whose length is not set
    outputs_turn: ClassVar[bool] = False  # whether the outputs turn with the cloud, so that views cannot be averaged
    independent_of_codes: ClassVar[tuple[str, ...]] = ()  # keys of `decode` that hold for rows with a fixed class too

    @property
    def classifier(self) -> "Task | None":
        """The task, or the part of it, that predicts classes."""
        return None

    @property
    def fitted(self) -> dict[str, Any]:
        """What the task has derived from the training data, as plain data for its checkpoints."""
        return {}

    @classmethod
    def for_config(cls, config: TrainConfig) -> "type[Task]":
        """The class that fits the config's data, since `per_point` and `uses_labels` belong to a class."""
        return cls

    @classmethod  # noqa: B027 (a task need not check anything)
    def check(cls, config: TrainConfig) -> None:
        """Refuse wrong settings of a training run before its data is prepared."""

    @classmethod
    def from_config(cls, config: TrainConfig, data: DataInfo) -> "Task":
        """Build the task for a run or a checkpoint, and check that it has set `num_outputs`.

        Args:
            config: The run's config. The further keys of its `task` section are the constructor's options.
            data: What is known of the training data.
        """
        try:
            task = cls(data, **options_of(config.task.model_extra or {}))
        except (TypeError, ValueError) as error:
            raise UserError(f"{config.task.label}: {error}") from error
        if not isinstance(outputs := getattr(task, "num_outputs", None), int | np.integer) or outputs < 1:
            raise UserError(f"{config.task.label} must set num_outputs to a positive whole number, not {outputs}.")
        if late := vars(task).keys() & {"per_point", "uses_labels"}:
            raise UserError(f"{config.task.label} must set {min(late)} on its class, and not in __init__.")
        task.data, task.num_outputs = data, int(outputs)  # a subclass may not have called `super().__init__`
        return task

    @classmethod
    def makes_targets(cls) -> bool:
        """Whether the task has targets of its own, and does not just take the labels."""
        return cls.targets is not Task.targets

    def loss_weight(self, targets: Tensor) -> Tensor | int:
        """What `loss` has divided by. Micro-batches and ranks count in this proportion."""
        return len(targets)

    def activate(self, outputs: Tensor) -> Tensor:
        """What test-time votes are averaged over, and what `decode` and the meter get, such as probabilities."""
        return outputs

    def refined(self, cloud: Cloud, tiles: Iterable[TileOutputs]) -> Iterable[TileOutputs]:
        """The outputs of a scene's tiles as `decode` gets them, after any step that needs the whole scene."""
        return tiles

    def meter(self) -> Meter:
        """A new accumulator of the scores of a split."""
        return Meter(self)

    def export_metadata(self) -> dict[str, Any]:
        """What the user of an ONNX file needs to interpret the outputs, besides the classes."""
        return {}


def refuse_options(config: TrainConfig) -> None:
    """Refuse further keys in the `task` section, for a shipped task that has none."""
    if options := list(config.task.model_extra or {}):
        raise UserError(f"There is no key task.{options[0]}: the task {config.task.label} has no options.")


def make_targets(task: Task, cloud: Cloud, labels: np.ndarray, seed: list[int]) -> tuple[Cloud, np.ndarray]:
    """Call `task.targets` on a copy of `cloud`, and return its cloud and its targets as float32 or int64."""
    if not task.makes_targets():
        return cloud, labels
    copy = cloud.select(np.arange(len(cloud.points)))
    try:
        made = task.targets(copy, labels.copy(), np.random.default_rng(seed))
    except KeyError as error:
        known = f"A cloud has only the fields that data.features names: {list(task.data.field_statistics)}"
        raise UserError(f"{type(task).__name__}.targets did not find {error}. {known}.") from error
    if not (isinstance(made, tuple) and len(made) == 2 and isinstance(made[0], Cloud)):
        raise UserError(f"{type(task).__name__}.targets must return a Cloud and an array of targets.")
    cloud, targets, rows = made[0], np.asarray(made[1]), len(made[0].points) if task.per_point else 1
    if targets.shape[:1] != (rows,):
        raise UserError(
            f"{type(task).__name__}.targets must return a row of targets for each "
            f"{'point' if task.per_point else 'object'}, [{rows}, ...], but it returned {list(targets.shape)}."
        )
    if targets.ndim == 1 and targets.dtype.kind == "f" and task.num_outputs == 1:
        raise UserError(
            f"{type(task).__name__}.targets returned the shape [rows], which would broadcast against the outputs "
            "[rows, 1] to [rows, rows]. Return `targets[:, None]`."
        )
    return cloud, targets.astype(np.float32 if targets.dtype.kind == "f" else np.int64)


def decode_outputs(task: Task, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
    """Call `task.decode` on `outputs` `[rows, num_outputs]`, and refuse a result that could not be written."""
    decoded = task.decode(outputs, cloud)
    if not isinstance(decoded, dict) or not all(
        isinstance(values, np.ndarray) and values.shape[:1] == outputs.shape[:1] for values in decoded.values()
    ):
        raise UserError(f"{type(task).__name__}.decode must return a dict of arrays, with a row for each output row.")
    if task.per_point and (texts := [name for name, values in decoded.items() if values.dtype.kind not in "biuf"]):
        raise UserError(f"{type(task).__name__}.decode must give numbers for points, and its {texts[0]!r} does not.")
    return decoded
