"""The `loss` section of the config: one loss, or a list whose weighted sum is the loss."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, NonNegativeFloat, PositiveFloat, Tag

from sparse_nonlocal.config.section import Section, WithTarget, names_a_class


class LossSettings(Section):
    """A built-in loss without options of its own."""

    name: Literal["cross_entropy", "lovasz"]
    weight: PositiveFloat


class FocalSettings(Section):
    """The focal loss."""

    name: Literal["focal"]
    weight: PositiveFloat
    gamma: NonNegativeFloat


class DiceSettings(Section):
    """The Dice loss."""

    name: Literal["dice"]
    weight: PositiveFloat
    smooth: NonNegativeFloat


class CustomLoss(WithTarget):
    """A user's loss function or class."""

    weight: PositiveFloat


def _kind(values: Any) -> str:
    name = values.get("name") if isinstance(values, dict) else getattr(values, "name", None)
    return "<custom>" if names_a_class(values) else f"<{name}>" if name in ("focal", "dice") else "<plain>"


AnyLoss = Annotated[
    Annotated[LossSettings, Tag("<plain>")]
    | Annotated[FocalSettings, Tag("<focal>")]
    | Annotated[DiceSettings, Tag("<dice>")]
    | Annotated[CustomLoss, Tag("<custom>")],
    Discriminator(_kind),
]
