"""A training run, from what the user asked for to its score."""

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from sparse_nonlocal import experimental
from sparse_nonlocal.checkpoint.fine_tuning import head_of, load_fitting_weights
from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.checkpoint.resuming import require_resumable, require_same_data, require_unchanged
from sparse_nonlocal.checkpoint.start import Start, find_start
from sparse_nonlocal.config.automatic import automatic_keys
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.model import CustomModel
from sparse_nonlocal.config.paths import paths_of
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.config.section import names_a_class
from sparse_nonlocal.config.targets import resolve
from sparse_nonlocal.data.auto import Situation, choose
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.data.datasets.base import PointDataset, PreparedSplits
from sparse_nonlocal.data.drift.fields import fits
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import log_notes
from sparse_nonlocal.data.input_stats import BANDS, INTENSITIES, extremes
from sparse_nonlocal.data.sources.splits import fingerprint
from sparse_nonlocal.data.voxelizer import Statistics, collate, pooled_statistics
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.scores import Result
from sparse_nonlocal.runtime.building import (
    Placements,
    build_model,
    build_network,
    choose_engine,
    find_placements,
    place_attention,
)
from sparse_nonlocal.runtime.custom_models import importing_on
from sparse_nonlocal.runtime.devices import choose_device, log_kernels
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches, sampling_of
from sparse_nonlocal.tasks.registry import task_class
from sparse_nonlocal.tasks.task import DataInfo, Task
from sparse_nonlocal.training import messages
from sparse_nonlocal.training.folder import RunFolder
from sparse_nonlocal.training.length import measure_costs, settled_length
from sparse_nonlocal.training.loop import Loop
from sparse_nonlocal.training.rehearsal import rehearse
from sparse_nonlocal.training.trainer import Trainer
from sparse_nonlocal.utils.interrupts import Interrupted

log = logging.getLogger(__name__)


def train(request: Request) -> Result:
    """Train, resume or fine-tune. The result's score is that of best.pt on the validation data."""
    world, paths = World.from_environment(), paths_of(request)
    with RunFolder(paths, world) as folder, ExitStack() as cleanup:
        # Settings: the user's over those of any checkpoint, checked as far as they can be without the data.
        start = find_start(paths)
        config = start.resolve(request)
        device = choose_device(config)
        cleanup.enter_context(importing_on(config.engine))
        cleanup.enter_context(experimental.training_context(config, device))
        task_type = _check_before_the_data(config, start, device)
        wait_for_ranks = cleanup.enter_context(world.joined(device))
        folder.claim(start.resumed_file)

        # Data: listed, sampled for the settings that are `auto`, prepared or found in the cache, and drawn in batches.
        preparation = start.resumed.preparation if start.resumed else None
        dataset = dataset_for(config.data, preparation, needs_labels=task_type.uses_labels)
        config = _with_chosen_settings(config, request, start, dataset)
        dataset = dataset.with_settings(config.data)
        if not start.resumed:
            rehearse(config, task_type, dataset, device)
        prepared = _prepare_training_data(dataset)
        statistics = _field_statistics(dataset, prepared, start)
        counts, fitted = prepared.class_counts("train"), start.resumed.fitted if start.resumed else {}
        data = DataInfo(prepared.classes, statistics, counts, dataset, prepared.split("train"), fitted)
        task = task_type.from_config(config, data)
        if not start.resumed:
            # Classes count as the user's own in a repeated run too, but not if they came with the weights.
            has_own_classes = getattr(config.data, "classes", None) and not start.pretrained
            dataset.check_training_split(prepared, {*request.given, *(["data.classes"] if has_own_classes else [])})
        sampling, make_batches = sampling_of(config, statistics), experimental.training_batches(config.train)
        sharing = config.seed, config.train.accumulate, world
        batches = (make_batches or TrainingBatches)(task, prepared.split("train"), sampling, *sharing)
        template = _checkpoint_template(config, prepared, batches)
        if start.resumed:
            require_same_data(template, start.resumed)
        wait_for_ranks()

        # The network and its trainer: new, with pretrained weights, or as the run left them.
        network, placements = _network(config, device, batches, start)
        validation = _validation_examples(config, task, prepared)
        measure = partial(measure_costs, config, network, batches, list(validation.values()))
        before = start.resumed.config.train if start.resumed else None
        settings = settled_length(
            config.train, request.given, before, batches.steps_per_epoch, task.least_steps, measure
        )
        stored = config.model_copy(update={"train": settings}).as_stored()
        template = template.model_copy(update={"config": stored, "placements": placements})
        steps = settings.steps or (settings.epochs or 0) * batches.steps_per_epoch
        trainer = Trainer(network, task, settings, config.optim, steps, config.seed, world, batches.steps_per_epoch)
        if start.resumed:
            trainer.restore(start.resumed)
            if trainer.counters.steps == steps:
                require_unchanged(template.config, start.resumed)
        messages.log_setup(config, prepared, batches, network)
        log_kernels(config, device)

        # Steps, validation and checkpoints, until the end or a signal.
        loop = Loop(trainer, batches, validation, template, folder)
        try:
            loop.run()
        except Interrupted:
            messages.log_stop(loop)
            raise
        folder.finish(loop.best or {"split": None} | task.meter().compute(), trainer.counters, prepared.skipped_files)
        messages.log_end(loop, prepared.skipped_files)
        wait_for_ranks()
        return Result(folder.path, loop.best[task.primary_metric] if loop.best else None, task.higher_is_better)


def _check_before_the_data(config: TrainConfig, start: Start, device: torch.device) -> type[Task]:
    """Refuse what is wrong whatever the data holds, and return the task's class."""
    task_type = task_class(config)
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
        build_model(config, config, device, 1, 2)  # made-up numbers of channels and outputs
    task_type.check(config)
    return task_type


def _with_chosen_settings(
    config: TrainConfig, request: Request, start: Start, dataset: PointDataset[Any, Any]
) -> TrainConfig:
    if not (keys := automatic_keys(request.values(start.settings()))):
        return config
    # A user's own network, weights or task may have been written for certain input channels.
    keeps_channels = start.weights is not None or names_a_class(config.model) or names_a_class(config.task)
    choices = choose(Situation(config, keys, dataset.catalog, dataset.needs_labels, keeps_channels, start.fits(config)))
    messages.log_choices(choices)
    return start.resolve(replace(request, notes=(), choices={key: choice.value for key, choice in choices.items()}))


def _prepare_training_data(dataset: PointDataset[Any, Any]) -> PreparedSplits[Any]:
    prepared = dataset.prepare(["train", "val"])
    log_notes({item.name: example.notes for item, example in prepared.examples.items()})
    if not prepared.split("train"):
        raise UserError(f"{dataset.settings.root or dataset.settings.label} has no training files.")
    if dataset.annotation_keys and not dataset.has_labels(prepared, "train"):
        raise UserError("No point of the training files belongs to an instance, or has a value to learn.")
    return prepared


def _field_statistics(dataset: PointDataset[Any, Any], prepared: PreparedSplits[Any], start: Start) -> Statistics:
    source = start.resumed or start.pretrained
    before, now = source.config.data if source else None, dataset.settings
    found = pooled_statistics(
        (example.field_moments for example in prepared.split("train")), dataset.standardized_fields
    )
    if not (source and before and (before.features, before.standardize) == (now.features, now.standardize)):
        return found
    # Trained weights expect their inputs scaled as before. New targets may be in another unit.
    kept = source.field_statistics if start.resumed else now.standardized_features
    statistics = found | {name: values for name, values in source.field_statistics.items() if name in kept}
    for field in () if start.resumed else found.keys() & {*INTENSITIES, *BANDS}:
        if not fits(Reference(source.traits, source.field_statistics), field, *found[field]):
            log.info(f"The data's {field} is on another scale than init_from's, so it is standardized anew.")
            statistics[field] = found[field]
    return statistics


def _checkpoint_template(config: TrainConfig, prepared: PreparedSplits[Any], batches: TrainingBatches) -> Checkpoint:
    """What all the run's checkpoints have in common."""
    dataset = batches.task.data.dataset
    items = {"train": list(prepared.examples), "val": dataset.catalog.items, "test": dataset.catalog.items}
    return Checkpoint(
        config=config.as_stored(),
        classes=prepared.classes.names,
        codes=prepared.classes.codes,
        field_statistics=batches.sampling.voxelizer.statistics,
        fingerprints={split: fingerprint(members, split) for split, members in items.items()},
        digests=dataset.digests,
        preparation=dataset.preparation,
        fitted=batches.task.fitted,
        traits=extremes(example.stats for example in prepared.split("train", "val")),
    )


def _network(
    config: TrainConfig, device: torch.device, batches: TrainingBatches, start: Start
) -> tuple[Network, Placements]:
    task, channels, head = batches.task, batches.sampling.voxelizer.channels, set()
    before = start.pretrained
    if before and (before.config.task, before.classes) != (config.task, task.data.classes.names):
        head = head_of(partial(build_model, config, config, device, channels), task.num_outputs)
    torch.manual_seed(config.seed)
    network = build_network(config, config, device, channels, task.num_outputs, task.per_point)
    probe = collate([batches.voxels(0, index) for index in (0, len(batches.sources) - 1)])
    placements = start.resumed.placements if start.resumed else find_placements(config, network, *probe)
    place_attention(config, network, placements)
    if start.weights is not None:
        load_fitting_weights(network.model, start.weights, head)
    return network, placements


def _validation_examples(config: TrainConfig, task: Task, prepared: PreparedSplits[Any]) -> dict[str, Any]:
    examples = {item.name: example for item, example in prepared.examples.items() if item.split == "val"}
    if task.data.dataset.has_labels(prepared, "val"):
        return examples
    if config.train.patience:
        raise UserError("train.patience needs labelled validation data, and there is none.")
    log.warning("There is no labelled validation data, so best.pt will hold the last epoch.")
    return {}
