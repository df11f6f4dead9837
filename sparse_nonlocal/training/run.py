"""A training run, from what the user asked for to its score."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from sparse_nonlocal import experimental
from sparse_nonlocal.checkpoint.fine_tuning import head_of, load_fitting_weights
from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.checkpoint.resuming import require_resumable, require_same_data
from sparse_nonlocal.checkpoint.start import Start, find_start, paths_of
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.model import CustomModel
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.config.targets import resolve
from sparse_nonlocal.data.drift.fields import fits
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import log_notes
from sparse_nonlocal.data.input_stats import BANDS, INTENSITIES, extremes
from sparse_nonlocal.data.sources.splits import fingerprint
from sparse_nonlocal.data.voxelizer import Statistics, collate, pooled_statistics
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.building import (
    Placements,
    build_model,
    build_network,
    choose_engine,
    find_placements,
    place_attention,
)
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.runtime.devices import choose_device
from sparse_nonlocal.runtime.kernels import log_kernels
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks import task_for
from sparse_nonlocal.tasks.batches import TrainingBatches, sampling_of
from sparse_nonlocal.tasks.dataset import Dataset
from sparse_nonlocal.tasks.task import Task
from sparse_nonlocal.training import messages
from sparse_nonlocal.training.folder import RunFolder
from sparse_nonlocal.training.loop import Loop
from sparse_nonlocal.training.losses import Objective, Total, class_weights, loss_terms
from sparse_nonlocal.training.schedule import default_epochs
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.utils.interrupts import Interrupted

log = logging.getLogger(__name__)


def train(request: Request) -> tuple[Path, float | None]:
    """Returns the run's folder, and best.pt's validation accuracy or, for scenes, mIoU."""
    world, paths = World.from_environment(), paths_of(request)
    with RunFolder(paths, world) as folder, ExitStack() as cleanup:
        # Settings: the user's over those of any checkpoint, checked as far as they can be without the data.
        start = find_start(paths)
        config = start.resolve(request)
        device = choose_device(config)
        cleanup.enter_context(importing_on(config.engine))
        cleanup.enter_context(experimental.training_context(config, device))
        terms = _check_before_the_data(config, start, device)
        wait_for_ranks = cleanup.enter_context(world.joined(device))
        folder.claim(start.resumed_file)

        # Data: listed, prepared or found in the cache, and drawn in batches.
        task = task_for(config.data, start.resumed.preparation if start.resumed else None)
        dataset = _trainable_dataset(task)
        if not start.resumed:
            task.check_training_split(dataset, request.given)
        sampling = sampling_of(config, _field_statistics(config, dataset, start))
        sharing = config.seed, config.train.accumulate, world, config.train.voxelize_on_device
        batches = TrainingBatches(task, dataset.split("train"), sampling, *sharing)
        template = _checkpoint_template(config, dataset, batches, start)
        if start.resumed:
            require_same_data(template, start.resumed)
        wait_for_ranks()

        # The network and its trainer: new, with pretrained weights, or as the run left them.
        network, placements = _network(config, device, batches, dataset.classes.names, start)
        template = template.model_copy(update={"placements": placements})
        loss = Objective(class_weights(dataset.class_counts("train"), dataset.classes.names, config.train), terms)
        steps = (template.config.train.epochs or 0) * batches.steps_per_epoch
        trainer = Trainer(network, loss, config.train, config.optim, steps, config.seed, world, batches.steps_per_epoch)
        if start.resumed:
            trainer.restore(start.resumed)
        messages.log_setup(config, dataset, batches, network)
        log_kernels(config, device)

        # Steps, validation and checkpoints, until the end or a signal.
        loop = Loop(trainer, batches, _validation_examples(config, dataset), template, folder)
        try:
            loop.run()
        except Interrupted:
            messages.log_stop(loop)
            raise
        folder.finish(loop.best, trainer.counters, dataset.skipped_files)
        messages.log_end(loop, dataset.skipped_files)
        wait_for_ranks()
        return folder.path, loop.best[task.headline] if loop.best else None


def _check_before_the_data(config: TrainConfig, start: Start, device: torch.device) -> list[tuple[float, Total]]:
    """Returns the terms of the loss."""
    if start.resumed:
        require_resumable(config, start.resumed)
    if config.train.sync_norm and device.type != "cuda":
        raise UserError("train.sync_norm needs CUDA: torch's SyncBatchNorm refuses CPU tensors.")
    if config.train.average_decay and config.engine == "minkowski":
        raise UserError("train.average_decay needs engine=builtin: MinkowskiEngine's layers cannot be copied.")
    sampling_of(config, statistics={})
    if isinstance(config.model, CustomModel):  # which may refuse made-up sizes
        choose_engine(config, device)
        resolve(config.model.target)
    else:
        build_model(config, config, device, channels=1, classes=2)
    return loss_terms(config)


def _trainable_dataset(task: Task[Any, Any]) -> Dataset[Any]:
    dataset = task.prepare(["train", "val"])
    log_notes({item.name: example.notes for item, example in dataset.examples.items()})
    if not dataset.split("train"):
        raise UserError(f"{task.settings.root or task.settings.label} has no training files.")
    counts = dict(zip(dataset.classes.names, dataset.class_counts("train"), strict=True))
    found = [name for name, count in counts.items() if count]
    if len(counts) < 2 or not found:
        raise UserError(f"Training needs labels of at least two classes, but the training split has {found}.")
    if unseen := [name for name, count in counts.items() if not count]:
        log.warning(f"These classes never occur in the training split: {', '.join(unseen)}.")
    return dataset


def _field_statistics(config: TrainConfig, dataset: Dataset[Any], start: Start) -> Statistics:
    source = start.resumed or start.pretrained
    before, now = source.config.data if source else None, config.data
    found = pooled_statistics((example.field_moments for example in dataset.split("train")), now.fields)
    if not (source and before and (before.features, before.standardize) == (now.features, now.standardize)):
        return found
    statistics = dict(source.field_statistics)  # trained weights expect their inputs scaled as before
    for field in () if start.resumed else found.keys() & {*INTENSITIES, *BANDS}:
        if not fits(Reference(source.traits, source.field_statistics), field, *found[field]):
            log.info(f"The data's {field} is on another scale than init_from's, so it is standardized anew.")
            statistics[field] = found[field]
    return statistics


def _checkpoint_template(
    config: TrainConfig, dataset: Dataset[Any], batches: TrainingBatches, start: Start
) -> Checkpoint:
    """What all the run's checkpoints have in common."""
    epochs = config.train.epochs or (start.resumed and start.resumed.config.train.epochs)
    listed = batches.task.catalog.items
    items = {"train": list(dataset.examples), "val": listed, "test": listed}
    return Checkpoint(
        config=config.as_stored(epochs or default_epochs(batches.steps_per_epoch)),
        classes=dataset.classes.names,
        codes=dataset.classes.codes,
        field_statistics=batches.sampling.voxelizer.statistics,
        fingerprints={split: fingerprint(members, split) for split, members in items.items()},
        digests=batches.task.digests,
        preparation=batches.task.preparation,
        traits=extremes(example.traits for example in dataset.split("train", "val")),
    )


def _network(
    config: TrainConfig, device: torch.device, batches: TrainingBatches, classes: list[str], start: Start
) -> tuple[Network, Placements]:
    channels, head = batches.sampling.voxelizer.channels, set()
    if start.pretrained and start.pretrained.classes != classes:
        head = head_of(partial(build_model, config, config, device, channels), len(classes))
    torch.manual_seed(config.seed)
    network = build_network(config, config, device, channels, len(classes), batches.task.labels_points)
    probe = collate([batches.sample(0, index).voxels for index in (0, len(batches.sources) - 1)])
    placements = start.resumed.placements if start.resumed else find_placements(config, network, *probe)
    place_attention(config, network, placements)
    if start.weights is not None:
        load_fitting_weights(network.model, start.weights, head)
    return network, placements


def _validation_examples(config: TrainConfig, dataset: Dataset[Any]) -> list[Any]:
    if dataset.class_counts("val").any():
        return dataset.split("val")
    if config.train.patience:
        raise UserError("train.patience needs labelled validation data, and there is none.")
    log.warning("There is no labelled validation data, so best.pt will hold the last epoch.")
    return []
