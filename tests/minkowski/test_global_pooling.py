"""A user's network on the real MinkowskiEngine, against dense torch on one sample at a time."""

import numpy as np
import pytest
import torch
from torch import nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski.global_pooling import keep_samples_in_order
from sparse_nonlocal.predict import Predictor
from tests.commands import curve, metrics, on_objects, own_network, snl

REDUCTIONS = {"Avg": torch.mean, "Sum": torch.sum, "Max": torch.amax}


class Calls(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def assert_per_sample(ME, network, dense, samples=12, voxels=30):
    clouds = [torch.randint(-9, 9, (voxels, 3)).unique(dim=0) for _ in range(samples)]
    coordinates = ME.utils.batched_coordinates(clouds)
    features = torch.randn(len(coordinates), 4, dtype=torch.float64, requires_grad=True)
    for _ in range(2):  # as for a live model's second run
        keep_samples_in_order(network, ME)
    found = network(ME.SparseTensor(features, coordinates)).F
    expected = torch.cat([dense(rows) for rows in features.split([len(cloud) for cloud in clouds])])
    torch.testing.assert_close(found, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad((out * weights).sum(), features) for out in (found, expected)))


@pytest.mark.parametrize("kind", REDUCTIONS)
@pytest.mark.parametrize(("samples", "voxels"), [(12, 30), (1, 30), (9, 1)])
def test_pooled_rows_and_gradients_follow_the_batch(minkowski, kind, samples, voxels):
    layer = getattr(minkowski, f"MinkowskiGlobal{kind}Pooling")()
    assert_per_sample(minkowski, layer, lambda rows: REDUCTIONS[kind](rows, 0, keepdim=True), samples, voxels)


@pytest.mark.parametrize("kind", REDUCTIONS)
def test_so_does_a_pooling_that_forward_makes(minkowski, kind):
    network = Calls(lambda x: getattr(minkowski, f"MinkowskiGlobal{kind}Pooling")()(x))
    assert_per_sample(minkowski, network, lambda rows: REDUCTIONS[kind](rows, 0, keepdim=True))


@pytest.mark.parametrize("voxelizes", [False, True])
def test_so_does_that_of_a_field_with_a_manager_of_its_own(minkowski, voxelizes):
    def forward(x, pooling):
        field = minkowski.TensorField(x.F.flip(0), x.C.flip(0).float())
        return pooling(field.sparse() if voxelizes else field)

    network = Calls(forward, minkowski.MinkowskiGlobalMaxPooling())
    assert_per_sample(minkowski, network, lambda rows: rows.amax(0, keepdim=True))


@pytest.mark.parametrize(
    ("name", "dense"),
    [
        ("Multiplication", lambda rows: rows * rows.mean(0)),
        ("Concatenation", lambda rows: torch.cat([rows, rows.mean(0).expand_as(rows)], 1)),
    ],
)
def test_a_broadcast_returns_each_sample_its_own_row(minkowski, name, dense):
    layers = minkowski.MinkowskiGlobalAvgPooling(), getattr(minkowski, f"MinkowskiBroadcast{name}")()
    assert_per_sample(minkowski, Calls(lambda x, pooling, broadcast: broadcast(x, pooling(x)), *layers), dense)


def test_samples_that_are_out_of_order_already_are_refused(minkowski):
    def forward(x, pooling):
        apart = minkowski.SparseTensor(x.F, x.C)
        apart.coordinate_manager.origin()
        return pooling(apart)

    with pytest.raises(UserError, match=r"mix up the samples.*engine=builtin"):
        assert_per_sample(minkowski, Calls(forward, minkowski.MinkowskiGlobalAvgPooling()), None)


def test_so_is_a_batch_that_has_lost_a_sample(minkowski):
    layers = minkowski.MinkowskiPruning(), minkowski.MinkowskiGlobalAvgPooling()
    network = Calls(lambda x, prune, pooling: pooling(prune(x, x.C[:, 0] != 3)), *layers)
    with pytest.raises(UserError, match="dropped a sample"):
        assert_per_sample(minkowski, network, None)


@pytest.mark.slow
def test_a_run_learns_scores_and_predicts_as_on_the_builtin_engine(minkowski, objects, tmp_path):
    words = [*own_network(on_objects(objects))[1:], "model._target_=tests.minkowski.networks.Classifier"]
    words += ["train.batch_size=12", "train.epochs=3", "train.log_every=1"]
    engines = "builtin", "minkowski"
    for engine in engines:
        snl("train", *words, f"engine={engine}", f"output={tmp_path / engine}")
    np.testing.assert_allclose(*(curve(tmp_path / engine, "train/loss") for engine in engines), rtol=1e-3)

    best, path = tmp_path / "builtin/best.pt", next(objects.glob("*/test/*"))
    for engine in engines:
        output = f"output={tmp_path / engine / 'scores'}"
        snl("eval", f"checkpoint={best}", "split=train", "trust_code=true", f"engine={engine}", output)
    assert len({metrics(tmp_path / engine / "scores")["accuracy"] for engine in engines}) == 1
    ours, theirs = (Predictor(best, engine=engine, trust_code=True).classify(path) for engine in engines)
    assert theirs == pytest.approx(ours, abs=1e-5)
