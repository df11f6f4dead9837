from copy import deepcopy
from functools import partial

import pytest
import torch
import yaml
from torch import nn

from sparse_nonlocal import engine
from sparse_nonlocal.attention import NonLocal
from sparse_nonlocal.config.automatic import with_placeholders
from sparse_nonlocal.config.presets import DEFAULTS
from sparse_nonlocal.config.training import TrainSettings
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.models import ResNet
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks import DataInfo
from sparse_nonlocal.tasks.batches import Batch
from sparse_nonlocal.tasks.classification import Classification
from sparse_nonlocal.tasks.losses import Criterion, cross_entropy
from sparse_nonlocal.training.trainer import Trainer
from tests.toy_data import optim_settings

WEIGHTS = torch.tensor([1.0, 3.0])
LOSS = Criterion(WEIGHTS, [(1, partial(cross_entropy, smoothing=0.1))])
SHAPE = {"stem_width": 8, "widths": [16], "depths": [1], "attention_stages": [1], "dropout": 0}


def make_trainer(head_width=0, network=None, loss=LOSS, optim=None, **changes):
    settings = TrainSettings(
        **with_placeholders(yaml.safe_load((DEFAULTS / "train.yaml").read_text()))["train"] | changes
    )
    optim = optim or optim_settings("sgd", lr=0.1, momentum=0, weight_decay=0, warmup=0)
    network = network or Network(
        ResNet(engine, 2, 2, attention=NonLocal, head_width=head_width, **SHAPE), engine.SparseTensor
    )
    task = Classification(DataInfo(Classes(["a", "b"], [0, 1]), {}, None, None), loss)
    return Trainer(network, task, settings, optim, total_steps=100, seed=0, world=World())


def make_batch(*labels, rows=20):
    coordinates = engine.utils.batched_coordinates([torch.randint(6, (rows, 3)).unique(dim=0) for _ in labels])
    return Batch(coordinates, torch.randn(len(coordinates), 2), torch.arange(len(labels)), torch.tensor(labels))


def step(trainer, batches):
    trainer.train_step(batches)
    return next(iter(trainer.read_results()), None)


def weights(trainer):
    return deepcopy(trainer.network.state_dict())


def test_accumulated_parts_give_one_step_on_the_weighted_mean_loss():
    trainer, parts = make_trainer(freeze_norm=True), [make_batch(0, 0, 1), make_batch(1)]
    expected = deepcopy(trainer.network).eval()
    logits = torch.cat([expected(part.coordinates, part.features) for part in parts])
    labels = torch.tensor([0, 0, 1, 1])
    loss = nn.functional.cross_entropy(logits, labels, WEIGHTS, label_smoothing=0.1)
    loss.backward()
    torch.optim.SGD(expected.parameters(), 0.1).step()
    result = step(trainer, parts)
    assert result.loss == pytest.approx(loss.item())
    assert result.metrics == {"accuracy": pytest.approx((logits.argmax(1) == labels).float().mean().item())}
    torch.testing.assert_close(weights(trainer), expected.state_dict())


def test_a_batch_of_one_voxel_is_learned_from():
    trainer = make_trainer()
    before = weights(trainer)
    assert step(trainer, [make_batch(1, rows=1)]).loss > 0
    assert not torch.equal(before["model.head.weight"], weights(trainer)["model.head.weight"])


def test_only_the_norm_that_sees_one_row_uses_its_stored_statistics():
    trainer, batch = make_trainer(head_width=12), make_batch(1)
    expected = ResNet(engine, 2, 2, attention=NonLocal, head_width=12, **SHAPE)
    expected.load_state_dict(trainer.network.model.state_dict())
    expected.hidden.eval()
    logits = expected(engine.SparseTensor(batch.features, batch.coordinates))
    loss = nn.functional.cross_entropy(logits, batch.targets, WEIGHTS, label_smoothing=0.1)
    assert step(trainer, [batch]).loss == pytest.approx(loss.item())
    torch.testing.assert_close(dict(trainer.network.model.named_buffers()), dict(expected.named_buffers()))

    step(trainer, [make_batch(1), make_batch(0, 1)])
    assert trainer.network.model.hidden[1].num_batches_tracked == 1


def test_a_batch_without_labels_is_counted_and_changes_nothing():
    trainer = make_trainer()
    before = weights(trainer)
    assert step(trainer, [make_batch(-1, -1)]) is None
    assert trainer.counters.unlabelled_steps == 1
    torch.testing.assert_close(weights(trainer), before)


def test_a_micro_batch_without_labels_adds_nothing():
    trainer, batch = make_trainer(freeze_norm=True), make_batch(0, 1)
    alone = make_trainer(network=deepcopy(trainer.network), freeze_norm=True)
    assert step(trainer, [make_batch(-1), batch])[:3] == step(alone, [batch])[:3]
    torch.testing.assert_close(weights(trainer), weights(alone))


@pytest.mark.parametrize("fault", ["loss", "gradient"])
def test_what_is_not_finite_never_reaches_the_weights_or_statistics(fault):
    trainer, batch = make_trainer(), make_batch(0, 1)
    if fault == "loss":
        batch.features[0] = torch.nan
    else:
        trainer.network.model.head.bias.register_hook(lambda gradient: gradient * torch.inf)
    before = weights(trainer)
    assert [step(trainer, [batch]) for _ in range(19)] == [None] * 19
    with pytest.raises(UserError, match=r"lower optim\.lr"):
        step(trainer, [batch])
    assert trainer.counters.non_finite_steps == 20
    torch.testing.assert_close(weights(trainer), before, rtol=0, atol=0)


def test_the_average_follows_the_weights():
    trainer, biases = make_trainer(average_decay=0.75), []
    for _ in range(2):
        step(trainer, [make_batch(0, 1)])
        biases.append(weights(trainer)["model.head.bias"])
    torch.testing.assert_close(trainer.eval_model.model.head.bias, 0.75 * biases[0] + 0.25 * biases[1])


def test_synced_norms_reach_the_attention_blocks():
    network = make_trainer().network
    network.sync_norms()
    assert sum(isinstance(module, nn.SyncBatchNorm) for module in network.attention_blocks()["stage1"].modules()) == 4
    assert not any(isinstance(module, nn.BatchNorm1d) for module in network.modules())
    trained = make_trainer().network.eval()
    network.load_state_dict(trained.state_dict())
    batch = make_batch(0, 1)
    torch.testing.assert_close(network.eval()(*batch[:2]), trained(*batch[:2]))


@pytest.mark.parametrize("name", ["sgd", "adamw", "muon"])
@pytest.mark.parametrize("spoiled", [0, 1])
def test_a_skipped_step_leaves_no_trace_in_the_optimizer_or_the_average(name, spoiled):
    optim = optim_settings(name, lr=0.1, momentum=0.9, weight_decay=0.1, warmup=0)
    trainer, batches = make_trainer(optim=optim, average_decay=0.5), [make_batch(0, 1) for _ in range(2)]
    clean = make_trainer(network=deepcopy(trainer.network), optim=optim, average_decay=0.5)
    for number, batch in enumerate(batches):
        if number == spoiled:
            trainer.train_step([batch._replace(features=batch.features * torch.inf)])
            clean.counters.steps += 1
        trainer.train_step([batch])
        clean.train_step([batch])
    assert trainer.read_results() == clean.read_results()
    assert trainer.counters.non_finite_steps == 1
    for part in (lambda t: t.eval_model.state_dict()), weights, lambda t: t.optimizer.state_dict()["state"]:
        torch.testing.assert_close(part(trainer), part(clean), rtol=0, atol=0)


class OddBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.resnet = ResNet(engine, 2, 2, **SHAPE)
        self.mean, self.history = nn.Buffer(torch.zeros(2)), nn.Buffer(torch.zeros(1))
        self.mask, self.expanded = nn.Buffer(torch.tensor([0, -torch.inf])), nn.Buffer(torch.ones(1).expand(3))

    def forward(self, x):
        self.mean = 0.5 * self.mean + x.F.mean(0)
        self.history.data = torch.zeros(len(self.history) + 1)
        return self.resnet(x)


def test_buffers_that_are_replaced_resized_infinite_or_expanded():
    trainer = make_trainer(network=Network(OddBuffers(), engine.SparseTensor), average_decay=0.5)
    batch = make_batch(0, 1)
    assert step(trainer, [batch])
    assert step(trainer, [batch._replace(features=batch.features * torch.nan)]) is None
    for model in trainer.network.model, trainer.eval_model.model:
        torch.testing.assert_close(model.mean, batch.features.mean(0))
        assert (model.mask.tolist(), len(model.history)) == ([0, -torch.inf], 3)
