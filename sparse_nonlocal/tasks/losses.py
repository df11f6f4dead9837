"""Loss functions for classification. Each takes `logits` `[rows, classes]` and `labels` `[rows]`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.losses import CustomLoss, DiceSettings, FocalSettings
from sparse_nonlocal.config.section import as_list
from sparse_nonlocal.config.targets import instantiate, options_of, resolve
from sparse_nonlocal.config.training import TrainSettings
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.targets import as_scalar

IMPOSSIBLE = -1e4  # the logit of a probability of 0; unlike -inf, it keeps every loss and gradient finite
SummedLoss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of logits, labels and class weights: a weighted sum over rows


@dataclass(frozen=True)
class Criterion:
    """A weighted sum of losses, as a mean over the rows. No shipped loss makes the host wait for the device.

    `members` has the classes that each label may be, if some labels are partial. Such a row counts as the first class
    of its set, with the summed probability of them all (Jin and Ghahramani, Learning with Multiple Labels, 2002).
    """

    class_weights: Tensor  # [classes]
    terms: Sequence[tuple[float, SummedLoss]]
    members: Sequence[Sequence[int]] = ()

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        weights = self.class_weights.to(logits.device, non_blocking=True)
        logits, labels = self._summed(logits, labels), self._first_members(labels)
        first, *others = (factor * term(logits, labels, weights) for factor, term in self.terms)
        return sum(others, first) / weights[labels].sum()

    def weight(self, labels: Tensor) -> Tensor:
        """The total class weight of `labels`, which the mean divides by."""
        return self.class_weights.to(labels.device, non_blocking=True)[self._first_members(labels)].sum()

    def is_right(self, logits: Tensor, labels: Tensor) -> Tensor:
        """A mask `[rows]` of the rows whose likeliest class is among those of their label."""
        return (
            self._allowed(labels).gather(1, logits.argmax(1, keepdim=True))[:, 0]
            if self._is_partial
            else logits.argmax(1) == labels
        )

    @property
    def _is_partial(self) -> bool:
        return len(self.members) > len(self.class_weights)

    def _allowed(self, labels: Tensor) -> Tensor:
        table = [[label in members for label in range(len(self.class_weights))] for members in self.members]
        return torch.tensor(table).to(labels.device, non_blocking=True)[labels]

    def _first_members(self, labels: Tensor) -> Tensor:
        if not self._is_partial:
            return labels
        return torch.tensor([members[0] for members in self.members]).to(labels.device, non_blocking=True)[labels]

    def _summed(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Logits in which the first class of each row's set has the probability of the set, and the others none."""
        if not self._is_partial:
            return logits
        allowed = self._allowed(labels)
        total = logits.masked_fill(~allowed, -torch.inf).logsumexp(1, keepdim=True)
        return logits.masked_fill(allowed, IMPOSSIBLE).scatter(1, self._first_members(labels)[:, None], total)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy with label smoothing, summed over the rows with the class `weights` `[classes]`."""
    # Smoothing skips the classes whose probability has gone to the first of their set.
    log_p = logits.log_softmax(1).masked_fill(logits == IMPOSSIBLE, 0)
    missed = nn.functional.nll_loss(log_p, labels, weights, reduction="sum")
    return (1 - smoothing) * missed - smoothing / len(weights) * (log_p * weights).sum() if smoothing else missed


def focal(logits: Tensor, labels: Tensor, weights: Tensor, gamma: float) -> Tensor:
    """`-(1 - p)^gamma log p`, for the true class's `p` (Lin et al., Focal Loss for Dense Object Detection, 2017)."""
    log_p = logits.log_softmax(1)
    miss = (-log_p.expm1()).clamp(min=torch.finfo(log_p.dtype).eps)  # at 0, a gamma below 1 has no derivative
    return nn.functional.nll_loss(miss**gamma * log_p, labels, weights, reduction="sum")


def lovasz(logits: Tensor, labels: Tensor) -> Tensor:
    """The Lovász extension of 1 - IoU, over the classes present (Berman et al., The Lovász-Softmax Loss, 2018)."""
    probabilities, truth = _by_class(logits, labels)
    errors, order = (truth - probabilities).abs().sort(dim=1, descending=True, stable=True)
    is_member = truth.gather(1, order).long()
    # If the first i rows are the wrong ones, 1 - IoU is i over the class's size plus the strangers among them.
    wrong = torch.arange(1, len(labels) + 1, device=labels.device)
    lost = wrong / (is_member.sum(1, keepdim=True) + (1 - is_member).cumsum(1)).double()
    return _mean_of_present((errors * lost.diff(prepend=lost.new_zeros(len(lost), 1)).to(errors)).sum(1), truth)


def dice(logits: Tensor, labels: Tensor, smooth: float) -> Tensor:
    """`1 - 2 sum(p g) / (sum(p^2) + sum(g^2))`, over the classes present (Milletari et al., V-Net, 2016)."""
    p, g = _by_class(logits, labels)
    sizes = g.sum(1).clamp(min=1)  # an absent class would divide by 0
    return 1 - _mean_of_present((2 * (p * g).sum(1) + smooth) / (p.square().sum(1) + sizes + smooth), g)


def _by_class(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Probabilities and truth, as `[classes, rows]`."""
    classes = torch.arange(logits.shape[1], device=labels.device)
    return logits.softmax(1).T, (labels == classes[:, None]).to(logits.dtype)


def _mean_of_present(values: Tensor, truth: Tensor) -> Tensor:
    is_present = truth.any(1)
    return (values * is_present).sum() / is_present.sum()


def as_summed(mean: Callable[[Tensor, Tensor], Tensor]) -> SummedLoss:
    """Scale a loss that is not a sum over rows, such as Dice, by the total class weight of its batch."""

    def total(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        if isinstance(mean, nn.Module):
            mean.to(logits.device)  # validation adds its loss up on the CPU
        return as_scalar(mean(logits, labels), "A loss") * weights[labels].sum()

    return total


def loss_terms(config: TrainConfig) -> list[tuple[float, SummedLoss]]:
    """Each loss of the config, with its factor."""
    return [(loss.weight, _term(loss, config.train)) for loss in as_list(config.loss)]


def class_weights(counts: np.ndarray, classes: list[str], settings: TrainSettings) -> Tensor:
    """The weights `[classes]` that `train.class_balance` and `train.class_weights` give classes of these `counts`."""
    # A class that never occurs gets no extra weight, or label smoothing would teach it everywhere.
    weights = (counts.max() / np.where(counts, counts, counts.max())) ** settings.class_balance
    for name, factor in (settings.class_weights or {}).items():
        if str(name) not in classes:
            raise UserError(f"train.class_weights: {name!r} is not among the classes {classes}.")
        weights[classes.index(str(name))] *= factor
    return torch.from_numpy(weights).float()


def _term(loss: Any, settings: TrainSettings) -> SummedLoss:
    if isinstance(loss, CustomLoss):
        return as_summed(_custom(loss))
    if isinstance(loss, FocalSettings):
        return partial(focal, gamma=loss.gamma)
    if isinstance(loss, DiceSettings):
        return as_summed(partial(dice, smooth=loss.smooth))
    return as_summed(lovasz) if loss.name == "lovasz" else partial(cross_entropy, smoothing=settings.label_smoothing)


def _custom(loss: CustomLoss) -> Callable[[Tensor, Tensor], Tensor]:
    named, options = resolve(loss.target), options_of(loss.target)
    function = instantiate(loss.target) if inspect.isclass(named) else partial(named, **options) if options else named
    if isinstance(function, nn.Module) and any(parameter.requires_grad for parameter in function.parameters()):
        raise UserError(
            f"{loss.label} has parameters, which would be neither trained nor saved. Put them in the model."
        )
    return function
