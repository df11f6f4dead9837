"""Runs the network and the loss on a small made-up batch, so that a mistake shows before the data set is prepared."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.live import PREFIX
from sparse_nonlocal.config.model import CustomModel
from sparse_nonlocal.data.classes import IGNORED, NO_CLASSES, Classes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import PointDataset
from sparse_nonlocal.data.scenes import MAX_CLASSES
from sparse_nonlocal.data.voxelizer import GROUND_FEATURES
from sparse_nonlocal.runtime.building import build_network, find_placements, place_attention
from sparse_nonlocal.runtime.passes import Passes
from sparse_nonlocal.tasks.batches import as_batch, sampling_of
from sparse_nonlocal.tasks.targets import as_scalar
from sparse_nonlocal.tasks.task import DataInfo, Task, make_targets

log = logging.getLogger(__name__)
SAMPLES, POINTS, WIDTH = 2, 300, 20  # The width is in voxels.


def rehearse(config: TrainConfig, kind: type[Task], dataset: PointDataset[Any, Any], device: torch.device) -> None:
    """Raise what the first step would, as far as that can be known from one file."""
    classes, are_all = dataset.early_classes() if kind.uses_labels else (NO_CLASSES, True)
    if kind.uses_labels and len(classes.names) < 2 and are_all:  # which the real task refuses, with the data's classes
        return

    def error_with(classes: Classes) -> Exception | None:
        statistics, task = {name: [0.0, 1.0] for name in dataset.standardized_fields}, None
        try:
            with _without_logging():
                counts = np.ones(len(classes.names), int)
                task = kind.from_config(config, DataInfo(classes, statistics, counts, dataset))
                _step(config, task, device)
        except Exception as error:
            # Settings may name a class that is not among the guessed ones, and code may assert how many there are.
            return error if are_all or (task and not isinstance(error, AssertionError)) else None
        return None

    if not (error := error_with(classes)):
        return
    if not are_all:
        # A network or a loss may be written for the true number of classes, which its message then mentions.
        numbers = {int(number) + extra for number in re.findall(r"\d+", str(error)) for extra in (0, 1)}
        for count in sorted(number for number in numbers if len(classes.names) < number <= MAX_CLASSES):
            if not error_with(Classes([str(code) for code in range(count)], list(range(count)))):
                return
    log.info("A trial step on a small made-up batch has failed. No file has been prepared.")
    raise error


def _step(config: TrainConfig, task: Task, device: torch.device) -> None:
    """A live model stays as it is: it gets no blocks, updates no statistics in eval mode, and stores no gradients."""
    voxelizer = sampling_of(config, task.data.field_statistics).voxelizer
    clouds, targets = zip(*(_made_up_sample(config, task, seed) for seed in range(SAMPLES)), strict=True)
    batch = as_batch([voxelizer(cloud) for cloud in clouds], targets, task.per_point).staged(device)
    torch.manual_seed(config.seed)
    network = build_network(config, config, device, voxelizer.channels, task.num_outputs, task.per_point)
    placements = find_placements(config, network, batch.coordinates, batch.features)
    if not (isinstance(config.model, CustomModel) and config.model.target["_target_"].startswith(PREFIX)):
        place_attention(config, network, placements)
    passes = Passes(network.eval())
    outputs = passes(passes.prepare(batch.coordinates, batch.features)).index_select(0, batch.rows.to(device))
    if len(outputs):
        loss = as_scalar(task.loss(outputs, batch.targets.to(device)), "A loss")
        task.metrics(outputs.detach(), batch.targets.to(device))
        if loss.requires_grad and (weights := [weight for weight in network.parameters() if weight.requires_grad]):
            torch.autograd.grad(loss, weights, allow_unused=True)


def _made_up_sample(config: TrainConfig, task: Task, seed: int) -> tuple[Cloud, np.ndarray]:
    random, data, classes = np.random.default_rng(seed), config.data, len(task.data.classes.names)
    names = [*data.standardized_features, *task.data.dataset.annotation_keys]
    names += [name for feature in data.features for name in GROUND_FEATURES.get(feature, ())]
    points = random.uniform(-0.5, 0.5, (POINTS, 3)) * WIDTH * data.voxel_size
    cloud = Cloud(points, {name: random.random(POINTS, np.float32) for name in names})
    rows = np.arange(POINTS if data.kind == "scenes" else 1) + seed
    return make_targets(task, cloud, rows % classes if classes else np.full(len(rows), IGNORED), [seed])


@contextmanager
def _without_logging() -> Iterator[None]:
    """The real run says all that there is to say."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
