from copy import deepcopy

import pytest
import torch
from torch import nn

from sparse_nonlocal.training.muon import orthogonalized
from sparse_nonlocal.training.optim import build_optimizer
from tests.toy_data import optim_settings

SETTINGS = optim_settings("muon", lr=0.01, momentum=0.95, weight_decay=0.5, warmup=0)


def model_on(engine):
    return nn.Sequential(engine.MinkowskiConvolution(4, 8, kernel_size=3, dimension=3), nn.Conv1d(8, 4, 3))


def step(optimizer, parameters, seed):
    random = torch.Generator().manual_seed(seed)
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.numel(), generator=random).view_as(parameter)
    optimizer.step()


@pytest.mark.parametrize(("rows", "columns", "rank"), [(200, 16, 16), (8, 32, 8), (200, 16, 2), (27, 8, 0)])
def test_the_rounds_change_only_the_singular_values(rows, columns, rank):
    matrix = torch.randn(rows, rank) @ torch.randn(rank, columns)
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values[:rank] / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = left[:, :rank] * values @ right[:rank]
    torch.testing.assert_close(orthogonalized(matrix), expected.float(), atol=2e-3, rtol=0)


def test_kernels_follow_torchs_muon_and_the_rest_its_adamw(engine):
    model = model_on(engine)
    start = model[0].kernel.detach().flatten(0, 1).clone()
    kernel, weight, bias = (nn.Parameter(p.detach().clone()) for p in (start, *model[1].parameters()))
    muon = torch.optim.Muon([kernel], 0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW(
        [{"params": [weight]}, {"params": [bias], "weight_decay": 0}], 0.01, (0.9, 0.99), 1e-8, 0.5
    )
    ours = build_optimizer(model, SETTINGS)
    for seed in range(4):
        step(ours, model.parameters(), seed)
        step(muon, [kernel, weight, bias], seed)
        adamw.step()
    torch.testing.assert_close([*model[1].parameters()], [weight, bias])
    # torch orthogonalizes in bfloat16.
    assert (model[0].kernel.flatten(0, 1) - kernel).norm() < 0.03 * (kernel - start).norm()


def test_it_resumes_exactly(engine):
    model, resumed = model_on(engine), model_on(engine)
    optimizer = build_optimizer(model, SETTINGS)
    step(optimizer, model.parameters(), 0)
    resumed.load_state_dict(model.state_dict())
    step(build_optimizer(resumed, SETTINGS, deepcopy(optimizer.state_dict())), resumed.parameters(), 1)
    step(optimizer, model.parameters(), 1)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), atol=0, rtol=0)
