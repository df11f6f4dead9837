"""Each block learns to carry a label farther than the convolutions reach, on synthetic rods."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from sparse_nonlocal import attention, engine
from sparse_nonlocal.models import UNet

BLOCKS = {name: getattr(attention, name) for name in attention.__all__} | {
    "NonLocal": partial(attention.NonLocal, latent=2),
    **{
        f"NonLocal-{form}": partial(attention.NonLocal, latent=2, pairwise=form)
        for form in ("gaussian", "dot_product", "concatenation")
    },
    "NonLocal-pooled": partial(attention.NonLocal, latent=2, key_stride=2),
}
CLASSES, LENGTH, MARKED, FAR = 4, 32, 8, 16  # the convolutions reach 4 voxels beyond the marks
STEPS = 100


def rods(rounds):
    """Rods of noise, whose first voxels alone show their class. Each round has the same noise once for each class."""
    labels = torch.arange(CLASSES).repeat(rounds)
    features = 0.2 * torch.randn(rounds, LENGTH, CLASSES).repeat_interleave(CLASSES, 0)
    features[:, :MARKED] += 2 * F.one_hot(labels)[:, None]
    coordinates = F.pad(torch.cartesian_prod(torch.arange(len(labels)), torch.arange(LENGTH)), (0, 2)).int()
    return engine.SparseTensor(features.flatten(0, 1), coordinates), labels.repeat_interleave(LENGTH)


def accuracies_after_training(block):
    """On new rods: at their marks, and in their far halves."""
    model = UNet(
        engine, CLASSES, CLASSES, stem_width=16, widths=[16], depths=[0], attention=block, attention_stages=[1]
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        x, labels = rods(rounds=2)
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
    x, labels = rods(rounds=16)
    right = (model.eval()(x).argmax(1) == labels).view(-1, LENGTH).float()
    return right[:, :MARKED].mean(), right[:, FAR:].mean()


def test_without_a_block_the_far_voxels_stay_at_chance():
    at_the_marks, far = accuracies_after_training(None)
    assert at_the_marks > 0.95
    assert far == 1 / CLASSES


@pytest.mark.slow
@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_learns_to_carry_the_class_to_the_far_voxels(block):
    assert accuracies_after_training(BLOCKS[block])[1] > 0.9
