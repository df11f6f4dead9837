"""The `loss` section of the config: one loss, or a list whose weighted sum is the loss."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, NonNegativeFloat, PositiveFloat, Tag

from sparse_nonlocal.config.section import Section, WithTarget, names_a_class


class LossSettings(Section):
    name: Literal["cross_entropy", "lovasz"] = "cross_entropy"
    weight: PositiveFloat = 1.0


class FocalSettings(Section):
    name: Literal["focal"]
    weight: PositiveFloat
    gamma: NonNegativeFloat


class DiceSettings(Section):
    name: Literal["dice"]
    weight: PositiveFloat
    smooth: NonNegativeFloat


class CustomLoss(WithTarget):
    weight: PositiveFloat = 1.0


def _kind(values: Any) -> str:
    name = values.get("name") if isinstance(values, dict) else getattr(values, "name", None)
    return "<own>" if names_a_class(values) else f"<{name}>" if name in ("focal", "dice") else "<plain>"


AnyLoss = Annotated[
    Annotated[LossSettings, Tag("<plain>")]
    | Annotated[FocalSettings, Tag("<focal>")]
    | Annotated[DiceSettings, Tag("<dice>")]
    | Annotated[CustomLoss, Tag("<own>")],
    Discriminator(_kind),
]
