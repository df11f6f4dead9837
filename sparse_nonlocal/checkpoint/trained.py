"""A checkpoint, opened to score or predict with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparse_nonlocal.checkpoint.format import Checkpoint, load_checkpoint
from sparse_nonlocal.config.checking import not_settable
from sparse_nonlocal.config.commands import EvalConfig, PredictConfig, Runtime, TrainConfig
from sparse_nonlocal.config.data import DATA_KEYS, CustomData
from sparse_nonlocal.config.request import Request, as_literal
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values, as_list
from sparse_nonlocal.data.drift.reference import INSISTING_KEYS, Reference
from sparse_nonlocal.data.transforms import changes_terrain
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.building import build_network, place_attention
from sparse_nonlocal.runtime.devices import choose_device
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks import task_for
from sparse_nonlocal.tasks.batches import sampling_of
from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.tasks.outputs import Measures
from sparse_nonlocal.tasks.task import Input, Task, Training


@dataclass(frozen=True)
class Trained:
    checkpoint: Checkpoint
    config: TrainConfig  # the checkpoint's, with the user's changes to how data is read
    task: Task[Any, Any]
    inference: Inference

    @property
    def classes(self) -> Classes:
        return Classes(self.checkpoint.classes, self.checkpoint.codes)

    def predict(self, prepared: Input, measures: Measures | None = None) -> Any:
        return self.task.predict(prepared, self.inference, self.classes, measures or {})


def open_trained(path: Path, runtime: Runtime, data: Values, votes: int = 1) -> Trained:
    """`data` replaces the checkpoint's data settings where it is not None."""
    checkpoint = load_checkpoint(path)
    changes: Values = {"data": _data_changes(checkpoint, data, runtime, votes), "trust_code": runtime.trust_code}
    if model := getattr(runtime, "model", None):
        if "_target_" not in model:
            raise UserError(not_settable(f"model.{next(iter(model))}", ()))
        changes["model"] = model
    config = Request({}, named=as_literal(changes)).resolve(TrainConfig, checkpoint.settings())
    if votes > 1 and not config.data.augment:
        raise UserError("Votes are drawn from data.augment, which was empty in this checkpoint's run.")

    voxelizer, augment, *_ = sampling_of(config, checkpoint.field_statistics)
    device = choose_device(runtime)
    with torch.random.fork_rng(devices=[]):
        network = build_network(
            config, runtime, device, voxelizer.channels, len(checkpoint.classes), config.data.kind == "scenes"
        )
    try:
        place_attention(config, network, checkpoint.placements)
        network.model.load_state_dict(checkpoint.model)
    except (RuntimeError, AttributeError) as error:
        built = f"the given model, which needs all its options, as in {checkpoint.config.model.model_dump()}"
        raise UserError(
            f"{path}: its weights do not fit {built if model else 'its own config'}. {error!s:.400}"
        ) from error
    preparation = checkpoint.preparation or task_for(checkpoint.config.data).recovered_preparation()
    views = [transform for transform in augment if not changes_terrain(transform)]  # the others only make it harder
    task = task_for(config.data, preparation, _training(checkpoint, data))
    return Trained(checkpoint, config, task, Inference(network, voxelizer, views, votes))


def _training(checkpoint: Checkpoint, data: Values) -> Training:
    first_codes = Classes(checkpoint.classes, checkpoint.codes).by_name
    given = tuple(key for key in INSISTING_KEYS if data.get(key) not in (None, "auto"))
    drift = Reference(checkpoint.traits, checkpoint.field_statistics, given)
    return Training(getattr(checkpoint.config.data, "classes", None) or first_codes, drift)


def _data_changes(checkpoint: Checkpoint, data: Values, runtime: Runtime, votes: int) -> Values:
    changes = {key: value for key, value in data.items() if value is not None}
    settable = keys_with(Role.READING, TrainConfig) | ({"data.classes"} if isinstance(runtime, EvalConfig) else set())
    is_own = "_target_" in changes or isinstance(checkpoint.config.data, CustomData)  # whose options are free
    if fixed := sorted({f"data.{key}" for key in changes if key in DATA_KEYS or not is_own} - settable):
        raise UserError(not_settable(fixed[0], settable))
    if isinstance(classes := changes.get("classes"), dict):  # another site may use a code that this one ignored
        used = [code for codes in classes.values() for code in as_list(codes)]
        for key in {"ignore", "leave_out"} & dict(checkpoint.config.data).keys():
            changes.setdefault(key, [code for code in getattr(checkpoint.config.data, key) if code not in used])
    if isinstance(runtime, PredictConfig):  # new files need not have the formats of the training files
        changes.setdefault("suffixes", [])
    if isinstance(runtime, EvalConfig) and runtime.split == "all" and "root" in changes:
        # The run's lists and groups name files that another folder lacks.
        changes = {"splits": {"train": ["*"]}} | changes | {"val_fraction": 0, "test_fraction": 0}
    if "root" in changes and checkpoint.config.data.kind == "synthetic":
        changes |= {"kind": "objects", "name": "folder"}
    return changes if votes > 1 else changes | {"augment": []}  # which then needs no trust
