"""Each loss against its definition, written out with loops."""

import math
from functools import partial

import pytest
import torch
from torch import nn

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.losses import Criterion, as_summed, cross_entropy, dice, focal, lovasz

WEIGHTS = torch.tensor([1.0, 3.0, 0.5, 2.0], dtype=torch.float64)
LABELS = torch.tensor([0, 1, -1, 1, 3, 0, -1, 3, 1])  # class 2 is absent


@pytest.fixture
def logits():
    return torch.randn(9, 4, dtype=torch.float64, requires_grad=True)


def mean(term, logits, labels=LABELS):
    return Criterion(WEIGHTS, [(1, term)])(logits[labels >= 0], labels[labels >= 0])


def rows(logits):
    return [(p, label) for p, label in zip(logits.softmax(1).tolist(), LABELS.tolist(), strict=True) if label >= 0]


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal(logits, gamma):
    terms = [(-((1 - p[y]) ** gamma) * math.log(p[y]), WEIGHTS[y].item()) for p, y in rows(logits)]
    expected = sum(loss * weight for loss, weight in terms) / sum(weight for _, weight in terms)
    assert mean(partial(focal, gamma=gamma), logits).item() == pytest.approx(expected)


def test_lovasz_is_the_integral_of_the_jaccard_loss_over_thresholds(logits):
    def extension(c):
        errors = [1 - p[c] if y == c else p[c] for p, y in rows(logits)]
        members, total = {i for i, (_, y) in enumerate(rows(logits)) if y == c}, 0
        for low, high in zip([0, *sorted(errors)], sorted(errors), strict=False):
            predicted = members ^ {i for i, error in enumerate(errors) if error >= high}
            total += (high - low) * (1 - len(predicted & members) / len(predicted | members))
        return total

    assert mean(as_summed(lovasz), logits).item() == pytest.approx(sum(map(extension, (0, 1, 3))) / 3)


def test_dice(logits):
    def coefficient(c):
        shared = sum(p[c] for p, y in rows(logits) if y == c)
        return (2 * shared + 0.5) / (sum(p[c] ** 2 + (y == c) for p, y in rows(logits)) + 0.5)

    expected = 1 - sum(map(coefficient, (0, 1, 3))) / 3
    assert mean(as_summed(partial(dice, smooth=0.5)), logits).item() == pytest.approx(expected)


TERMS = {
    "focal": partial(focal, gamma=0.5),
    "lovasz": as_summed(lovasz),
    "dice": as_summed(partial(dice, smooth=0)),
}


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_gradients_are_right_and_finite_when_the_network_is_sure_or_has_no_label(logits, term):
    assert torch.autograd.gradcheck(partial(mean, term), logits)
    sure = (200.0 * nn.functional.one_hot(LABELS.clamp(min=0), 4)).double().requires_grad_()
    assert mean(term, sure).item() == pytest.approx(0, abs=1e-9)
    assert torch.autograd.grad(mean(term, sure), sure)[0].isfinite().all()


def test_parts_add_up_by_rows_or_are_averaged_by_their_weight(logits):
    def in_two_parts(criterion):
        parts = [[0, 1, 3], [4, 5, 7, 8]]
        weights = [criterion.weight(LABELS[part]) for part in parts]
        return sum(criterion(logits[p], LABELS[p]) * w for p, w in zip(parts, weights, strict=True)) / sum(weights)

    by_rows = Criterion(WEIGHTS, [(1, partial(cross_entropy, smoothing=0)), (0.5, TERMS["focal"])])
    whole = nn.functional.cross_entropy(logits, LABELS, WEIGHTS, ignore_index=-1) + 0.5 * mean(TERMS["focal"], logits)
    torch.testing.assert_close(in_two_parts(by_rows), whole)
    first, second = lovasz(logits[[0, 1, 3]], LABELS[[0, 1, 3]]), lovasz(logits[[4, 5, 7, 8]], LABELS[[4, 5, 7, 8]])
    torch.testing.assert_close(in_two_parts(Criterion(WEIGHTS, [(1, TERMS["lovasz"])])), (7 * first + 8 * second) / 15)


def test_a_loss_for_each_row_is_refused(logits):
    with pytest.raises(UserError, match=r"one number.*not \[7\]"):
        mean(as_summed(nn.CrossEntropyLoss(reduction="none")), logits)
