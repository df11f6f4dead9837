"""Dense code on a `PerSample` gives what it gives on each sample as a dense batch of one."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from sparse_nonlocal.batch import PerSample

RANDOM = torch.Generator().manual_seed(0)
WEIGHT, SAMPLES = torch.randn(5, 4, generator=RANDOM), [torch.randn(4, n, generator=RANDOM) for n in (3, 7, 4)]
OPERATIONS = {
    "attention": lambda x: x @ (x.transpose(1, 2) @ x / 2).softmax(-1).mT,
    "weights": lambda x: torch.matmul((WEIGHT @ x).mT, WEIGHT) + WEIGHT[None, :4].matmul(x).mT,
    "heads": lambda x: (heads := x.view(len(x), 2, 2, -1)).transpose(-1, -2) @ heads,
    "einsum": lambda x: torch.einsum("bcn,bnm->bcm", x, torch.einsum("b c n, b c m -> b n m", [x, x])),
    "einsum with a weight": lambda x: (
        torch.einsum("oc,bcn->bon", WEIGHT, x) + torch.einsum("oc,...cn->...on", WEIGHT, x)
    ),
    "activations": lambda x: torch.relu(x) + F.relu(x) + nn.GELU()(x) + x.sigmoid() + F.leaky_relu(x, 0.3),
    "cat": lambda x: torch.cat([x, x * 2], dim=1) + torch.cat((x, -x), -2) + torch.stack([x, x], 1).flatten(1, 2),
    "sum": lambda x: x / x.abs().sum(2, keepdim=True) + torch.sum(x, dim=(1, 2), keepdim=True),
    "mean": lambda x: x - x.mean(-1).unsqueeze(-1) + torch.mean(x, 1, True) + x.var(dim=1, keepdim=True),
    "max": lambda x: x.max(dim=2).values @ WEIGHT.T + F.linear(torch.min(x, 2)[0], WEIGHT),
    "chunk": lambda x: torch.mul(*x.chunk(2, dim=1)) + torch.chunk(x, 2, 1)[1] + x.split([2, 2], 1)[0] + x[:, :2],
    "power": lambda x: x**2 + 2**x + torch.pow(x, 3) + x.pow(2) + WEIGHT[0, :, None].abs() ** x,
    "norms": lambda x: F.layer_norm(x.mT, [4]).mT + F.normalize(x) + x.norm(dim=1, keepdim=True) + F.log_softmax(x, 2),
    "NumPy's keywords": lambda x: torch.cat([x - x.mean(axis=-1, keepdims=True), x.cumsum(axis=1)], axis=1),
    "comparisons": lambda x: (
        (x + 1) * (x.relu() != 0) + x * (x.relu() == 0) + x * ((x > 0) & ~(x >= 1) | (WEIGHT[0, 0] > x))
    ),
    "masks": lambda x: x.masked_fill(x < 0, 5.0) + torch.where(x <= 0, x, 2) + torch.max(x, -x) + torch.ones_like(x),
    "operands by keyword": lambda x: (
        x.masked_fill(mask=WEIGHT[None, 0, :, None] > 0, value=5.0) + torch.add(x, other=x.exp(), alpha=2)
    ),
    "expansion": lambda x: (
        torch.max(x, -1, keepdim=True)[0].expand_as(x) - x.double().type_as(x) + F.prelu(x, WEIGHT[0])
    ),
    "division by the voxel count": lambda x: x @ x.mT / x.size(-1),
    "convolution": lambda x: F.conv1d(x, WEIGHT[..., None], WEIGHT[:, 0]).double()[..., 1:],
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_sample_gets_the_dense_result_and_its_gradient(name):
    samples = [sample.clone().requires_grad_() for sample in SAMPLES]
    found, expected = OPERATIONS[name](PerSample(samples)), [OPERATIONS[name](sample[None])[0] for sample in samples]
    torch.testing.assert_close(list(found), expected)
    gradients = (torch.autograd.grad(sum(t.square().sum() for t in results), samples) for results in (found, expected))
    torch.testing.assert_close(*gradients)


def test_a_plain_batch_is_shared_out_and_a_total_is_over_all_samples():
    x, plain = PerSample(SAMPLES), torch.randn(3, 2, 4)
    for found in plain @ x, torch.einsum("boc,bcn->bon", plain, x):
        torch.testing.assert_close(
            list(found), [matrix @ sample for matrix, sample in zip(plain, SAMPLES, strict=True)]
        )
    torch.testing.assert_close(x.mean(), torch.cat(SAMPLES, 1).mean())


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (torch.fft.fft, r"\.map\(function\)"),
        (lambda x: x.sort(), r"\.map\(function\)"),
        (nn.BatchNorm1d(4), "with_features"),
        (lambda x: x.mean(axis=0), "other than the batch"),
        (lambda x: bool(x == 0), "neither true nor false"),
        (lambda x: x.sum(0), "other than the batch"),
        (lambda x: x.mean(dim=(-3, 1)), "other than the batch"),
        (lambda x: x.chunk(2), "other than the batch"),
        (lambda x: torch.cat([x, x]), "other than the batch"),
        (lambda x: x.split(3, 2), "different numbers of parts"),
        (lambda x: torch.einsum("bcn,bcm->nm", x, x), "batch's letter"),
        (lambda x: torch.ones(3, 3) @ x.sum(2), "mix the samples"),
        (nn.Conv1d(4, 4, 3), "kernel_size=1"),
    ],
)
def test_what_would_mix_samples_or_is_unknown_is_refused(operation, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        operation(PerSample(SAMPLES))
