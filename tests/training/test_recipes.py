"""The published recipes, against the settings and the torch classes that their sources use."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import SGD, AdamW
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

from sparse_nonlocal.api import _request
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.runtime.building import build_model
from sparse_nonlocal.tasks.batches import TrainingBatches, sampling_of
from sparse_nonlocal.training.guard import step_if
from sparse_nonlocal.training.optim import build_optimizer
from sparse_nonlocal.training.schedule import Schedule
from tests.toy_data import task_on

STEPS = 300


def choy(model):
    optimizer = SGD(model.parameters(), 0.1, momentum=0.9, dampening=0.1, weight_decay=1e-4)
    return optimizer, LambdaLR(optimizer, lambda step: (1 - step / STEPS) ** 0.9)


def tang(model):
    optimizer = SGD(model.parameters(), 0.24, momentum=0.9, nesterov=True, weight_decay=1e-4)
    rise = 2  # the share of the steps that their 125 are
    shares = np.r_[np.linspace(0, 1, rise + 1)[1:], np.cos(np.linspace(0, np.pi / 2, STEPS - rise + 1)) ** 2]
    return optimizer, LambdaLR(optimizer, shares.__getitem__)


def wu(model, lr, decay, rise):
    groups = [{"params": model["head"].parameters()}, {"params": model["stem"].parameters()}]
    optimizer = AdamW(groups, weight_decay=decay)
    return optimizer, OneCycleLR(optimizer, [lr, lr / 10], STEPS, pct_start=rise, div_factor=10, final_div_factor=1000)


# For each recipe, its source's optimizer and schedule, and its BatchNorms' momentum and epsilon.
SOURCES = {
    "minkunet_scannet": (choy, (0.02, 1e-5)),
    "minkunet_s3dis": (choy, (0.02, 1e-5)),
    "minkunet_semantickitti": (tang, (0.1, 1e-5)),
    "ptv3_scannet": (partial(wu, lr=0.006, decay=0.05, rise=0.05), (0.01, 1e-3)),
    "ptv3_s3dis": (partial(wu, lr=0.006, decay=0.05, rise=0.05), (0.01, 1e-3)),
    "ptv3_semantickitti": (partial(wu, lr=0.002, decay=0.005, rise=0.04), (0.01, 1e-3)),
}
each_recipe = pytest.mark.parametrize("recipe", SOURCES)


def config_of(recipe, *words):
    with _request("train", (f"config={recipe}", *words), {}) as request:
        return request.resolve(TrainConfig)


def small_model():
    torch.manual_seed(0)
    blocks = nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3))
    return nn.ModuleDict({"stem": nn.ModuleDict({"blocks": blocks}), "head": nn.Linear(3, 2)}).double()


def set_gradients(model, step):
    random = np.random.default_rng(step)
    for parameter in model.parameters():
        parameter.grad = torch.from_numpy(random.normal(size=parameter.shape))


@pytest.mark.slow
@each_recipe
def test_a_recipe_moves_the_weights_as_its_sources_optimizer_does_though_it_is_resumed(recipe):
    settings, ours, theirs, state = config_of(recipe).optim, small_model(), small_model(), None
    for steps in np.array_split(np.arange(STEPS), 2):
        optimizer = build_optimizer(ours, settings, state)
        schedule = Schedule(optimizer, settings, STEPS)
        for step in steps.tolist():
            set_gradients(ours, step)
            schedule.set_rates(step)
            step_if(torch.tensor(True), optimizer)
        state = optimizer.state_dict()

    optimizer, scheduler = SOURCES[recipe][0](theirs)
    for step in range(STEPS):
        set_gradients(theirs, step)
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-9, atol=1e-9)


@pytest.mark.slow
@each_recipe
def test_a_recipe_has_its_sources_batch_norms(recipe):
    config = config_of(recipe, "model.widths=[16,16,16,16]", "model.decoder_widths=[16,16,16,16]")
    model = build_model(config, config, torch.device("cpu"), channels=4, outputs=3)
    norms = {(module.momentum, module.eps) for module in model.modules() if isinstance(module, nn.BatchNorm1d)}
    assert norms == {SOURCES[recipe][1]}


def batches_of(recipe, root, scans, rows, *words):
    """The recipe's sampling, on flat scans in which each point has a voxel to itself."""
    points = np.mgrid[: rows // 100, :100, :1].reshape(3, -1).T * 0.1
    (root / "train").mkdir()
    for scan in range(scans):
        np.savez(root / f"train/{scan}", points=points, code=np.full(rows, scan))
    data = [f"data.root={root}", "data.layout=folders", "data.label_field=code", "data.classes=null", "data.ignore=[]"]
    plain = ["data.features=[]", "data.augment=[]", "data.splits=null", "data.val_fraction=0", "data.jobs=1"]
    config = config_of(recipe, *data, *plain, *words)
    dataset = dataset_for(config.data)
    return TrainingBatches(task_on(dataset), dataset.prepare(["train"]).split("train"), sampling_of(config, {}))


@pytest.mark.slow
@each_recipe
def test_an_epoch_takes_one_sample_of_each_scene_however_large(recipe, tmp_path):
    batches = batches_of(recipe, tmp_path, 4, 1000, "train.batch_size=2", "data.max_voxels=600")
    assert batches.steps_per_epoch == 2
    assert sorted(label for step in range(2) for label in batches[step][0].targets.unique().tolist()) == [0, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["minkunet_semantickitti", "ptv3_semantickitti"])
def test_street_scans_of_the_real_size_are_taken_whole_even_when_mixed(recipe, tmp_path):
    batches = batches_of(recipe, tmp_path, 2, 100_000, *(["data.mix=1"] if "ptv3" in recipe else []))
    (batch,) = batches[0]
    assert (batches.steps_per_epoch, batch.targets.bincount().tolist()) == (1, [100_000, 100_000])
    assert len(batch.coordinates[:, 0].unique()) == (1 if "ptv3" in recipe else 2)
