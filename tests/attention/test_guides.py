"""Runs the code in docs/porting.md and docs/attention.md, and holds NonLocal to the dense block there."""

import sys
import types

import pytest
import torch
import torch.nn.functional as F
import yaml
from hydra.utils import instantiate
from torch import nn
from torch.testing import assert_close

from sparse_nonlocal.attention import NonLocal


@pytest.fixture
def guide(code_in_docs, engine):
    module = types.ModuleType("porting")
    exec(
        code_in_docs("porting.md", "python").replace("import MinkowskiEngine", f"import {engine.__name__}"),
        vars(module),
    )
    assert module.ME is engine
    return module


@pytest.fixture
def dense(guide, trained):
    return trained(guide.DenseNonLocal(16, latent=4))


@pytest.fixture(params=["port", "NonLocal"])
def block(request, guide, dense):
    if request.param == "NonLocal":
        return NonLocal.from_dense(dense)
    port = guide.PortedNonLocal(16, latent=4).double()
    for ours, theirs in zip(port.state_dict().values(), dense.state_dict().values(), strict=True):
        ours.copy_(theirs.view_as(ours))
    return port


def flat(tensors):
    return [tensor.flatten() for tensor in tensors]


def test_training_matches_the_dense_block(block, dense, sparse):
    x = sparse(sizes=[12] * 8)
    rows = x.C[:, 0].argsort().view(8, 12)
    got, expected = block(x).F[rows], dense(x.F[rows].mT).mT
    assert_close(got, expected)
    upstream = torch.randn_like(got)
    assert_close(
        flat(torch.autograd.grad(got, [x.F, *block.parameters()], upstream)),
        flat(torch.autograd.grad(expected, [x.F, *dense.parameters()], upstream)),
    )
    assert_close(flat(block.buffers()), flat(dense.buffers()))


def test_evaluation_of_unequal_samples_matches_the_dense_block(block, dense, sparse):
    x = sparse()
    got = block.eval()(x).F
    assert (got - x.F).abs().max() > 0.01
    for index in x.C[:, 0].unique():
        rows = x.C[:, 0] == index
        assert_close(got[rows], dense.eval()(x.F[rows].T[None])[0].T)


@pytest.mark.parametrize("training", [False, True])
def test_from_dense_keeps_biases_norm_settings_and_mode(guide, trained, sparse, training):
    guide.dense_projection = lambda i, o: nn.Sequential(nn.Conv1d(i, o, 1), nn.BatchNorm1d(o, eps=0.1), nn.ReLU())
    dense = trained(guide.DenseNonLocal(16, latent=3)).train(training)
    block, x = NonLocal.from_dense(dense), sparse(sizes=[20])
    assert_close(block(x).F, dense(x.F.T[None])[0].T)
    assert_close(block.eval()(x).F, dense.eval()(x.F.T[None])[0].T)
    assert not {p.data_ptr() for p in block.parameters()} & {p.data_ptr() for p in dense.parameters()}
    NonLocal(16, latent=3).load_state_dict(block.state_dict())


def test_from_dense_refuses_another_structure(dense):
    dense.cov2[0] = nn.Conv1d(16, 4, 3)
    with pytest.raises(ValueError, match="`cov2`"):
        NonLocal.from_dense(dense)


def test_torchs_converter_reaches_both_kinds_of_norm(engine):
    network = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(engine.MinkowskiBatchNorm(16), NonLocal(16)))
    assert sum(isinstance(module, nn.SyncBatchNorm) for module in network.modules()) == 5


def test_a_users_own_block(code_in_docs, monkeypatch, trained, sparse):
    module = types.ModuleType("my_blocks")
    exec(code_in_docs("attention.md", "python"), vars(module))
    monkeypatch.setitem(sys.modules, "my_blocks", module)
    config = yaml.safe_load(code_in_docs("attention.md", "yaml"))["attention"]["block"]
    x = sparse()
    got = trained(instantiate(config, 16))(x).F
    for index in x.C[:, 0].unique():
        own = x.F[x.C[:, 0] == index]
        weights = (F.cosine_similarity(own[:, :, None], own[:, None], dim=0) / 0.5).softmax(1)
        assert_close(got[x.C[:, 0] == index], own + 0.7 * own @ weights.T)
