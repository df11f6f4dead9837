"""A checkpoint, opened to score or predict with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparse_nonlocal.checkpoint.format import Checkpoint, load_checkpoint
from sparse_nonlocal.config.checking import not_settable
from sparse_nonlocal.config.commands import EvalConfig, PredictConfig, Runtime, TrainConfig
from sparse_nonlocal.config.data import DATA_KEYS, CustomData, SceneSettings
from sparse_nonlocal.config.request import Request, as_literal
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values, as_list
from sparse_nonlocal.data.asprs import vegetation_code
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.data.datasets.base import PointDataset, Preparation, TrainingData
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.drift.reference import INSISTING_KEYS, Reference
from sparse_nonlocal.data.transforms import only_harder
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.building import build_network, place_attention
from sparse_nonlocal.runtime.devices import choose_device
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks.batches import sampling_of
from sparse_nonlocal.tasks.registry import task_class
from sparse_nonlocal.tasks.task import DataInfo, Task


@dataclass(frozen=True)
class Trained:
    """A trained network, with its task and its data set."""

    checkpoint: Checkpoint
    config: TrainConfig  # the checkpoint's, with the user's changes to how data is read
    task: Task
    inference: Inference

    @property
    def classes(self) -> Classes:
        return self.task.data.classes

    @property
    def dataset(self) -> PointDataset[Any, Any]:
        return self.task.data.dataset


def open_trained(path: Path, runtime: Runtime, data: Values, votes: int = 1) -> Trained:
    """Load a checkpoint and build its network. Each entry of `data` that is not None replaces the stored setting."""
    checkpoint = load_checkpoint(path)
    changes: Values = {"data": _data_changes(checkpoint, data, runtime, votes), "trust_code": runtime.trust_code}
    if model := getattr(runtime, "model", None):
        if "_target_" not in model:
            raise UserError(not_settable(f"model.{next(iter(model))}", ()))
        changes["model"] = model
    config = Request({}, named=as_literal(changes)).resolve(TrainConfig, checkpoint.settings())
    task = _task(checkpoint, config, data)
    if votes > 1 and task.outputs_turn:
        raise UserError(f"votes cannot average the outputs of the task {config.task.label}, which turn with each view.")
    if votes > 1 and not config.data.augment:
        raise UserError("Votes are drawn from data.augment, which was empty in this checkpoint's run.")
    _require_effect(task, data)
    voxelizer, augment, *_ = sampling_of(config, checkpoint.field_statistics)
    device = choose_device(runtime)
    with torch.random.fork_rng(devices=[]):
        network = build_network(config, runtime, device, voxelizer.channels, task.num_outputs, task.per_point)
    try:
        place_attention(config, network, checkpoint.placements)
        network.model.load_state_dict(checkpoint.model)
    except (RuntimeError, AttributeError) as error:
        built = f"the given model, which needs all its options, as in {checkpoint.config.model.model_dump()}"
        raise UserError(
            f"{path}: its weights do not fit {built if model else 'its own config'}. {error!s:.400}"
        ) from error
    views = [transform for transform in augment if not only_harder(transform)]
    return Trained(checkpoint, config, task, Inference(network, voxelizer, task.activate, views, votes))


def _require_effect(task: Task, data: Values) -> None:
    given = [key for key in ("check_ground", "ground_tolerance", "vegetation_heights") if data.get(key)]
    if given and getattr(task.classifier, "ground_code", None) is None:
        raise UserError(f"data.{given[0]} has no effect, since the checkpoint has no class for the ground.")
    if data.get("vegetation_heights") and vegetation_code(task.data.dataset.steps.classes) is None:
        raise UserError("data.vegetation_heights has no effect, since no class has all of the codes 3, 4 and 5.")


def _task(checkpoint: Checkpoint, config: TrainConfig, data: Values) -> Task:
    kind, classes = task_class(config), Classes(checkpoint.classes, checkpoint.codes)
    codes = getattr(checkpoint.config.data, "classes", None) or classes.by_name
    given = tuple(key for key in INSISTING_KEYS if data.get(key) not in (None, "auto"))
    drift = Reference(checkpoint.traits, checkpoint.field_statistics, given)
    trained_on = TrainingData(codes if config.predicts_classes else None, drift)
    dataset = dataset_for(config.data, _preparation(checkpoint), trained_on, kind.uses_labels)
    return kind.from_config(
        config, DataInfo(classes, checkpoint.field_statistics, None, dataset, (), checkpoint.fitted)
    )


def _preparation(checkpoint: Checkpoint) -> Preparation:
    """A model of scenes that has recorded no unit takes it from its training files. No migration can: it reads them."""
    if checkpoint.preparation or not isinstance(data := checkpoint.config.data, SceneSettings):
        return checkpoint.preparation
    return SceneDataset(data).recovered_preparation()


def _data_changes(checkpoint: Checkpoint, data: Values, runtime: Runtime, votes: int) -> Values:
    changes = {key: value for key, value in data.items() if value is not None}
    settable = keys_with(Role.READING, TrainConfig) | ({"data.classes"} if isinstance(runtime, EvalConfig) else set())
    is_custom = "_target_" in changes or isinstance(checkpoint.config.data, CustomData)  # whose options are free
    if fixed := sorted({f"data.{key}" for key in changes if key in DATA_KEYS or not is_custom} - settable):
        raise UserError(not_settable(fixed[0], settable))
    if isinstance(classes := changes.get("classes"), dict):  # another site may use a code that this one ignored
        if getattr(checkpoint.config.data, "site_codes", None):  # which name the checkpoint's classes
            changes.setdefault("site_codes", None)
        used = [code for codes in classes.values() for code in as_list(codes)]
        for key in {"ignore", "leave_out"} & dict(checkpoint.config.data).keys():
            changes.setdefault(key, [code for code in getattr(checkpoint.config.data, key) if code not in used])
    if isinstance(runtime, PredictConfig):  # new files need not have the formats of the training files
        changes.setdefault("suffixes", [])
    if isinstance(runtime, EvalConfig) and runtime.split == "all" and "root" in changes:
        # The run's lists and groups name files that another folder lacks.
        changes = {"splits": {"train": ["*"]}} | changes | {"val_fraction": 0, "test_fraction": 0}
    if changes.keys() & {"root", "_target_"} and getattr(checkpoint.config.data, "target_table", None):
        changes.setdefault("target_table", "auto")  # other files may have the same names, and other values
    if "root" in changes and checkpoint.config.data.kind == "synthetic":
        changes |= {"kind": "objects", "name": "folder"}
    return changes if votes > 1 else changes | {"augment": []}  # which then needs no trust
