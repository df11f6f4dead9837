"""What inputs are compared with."""

from dataclasses import dataclass

from sparse_nonlocal.data.input_stats import Extremes

UNRECORDED = 1.5  # a further allowance for a checkpoint without traits
INSISTING_KEYS = ("up_axis", "unit", "z_unit", "field_scale", "leave_out")


@dataclass(frozen=True)
class Reference:
    """What a checkpoint knows of its training data."""

    traits: Extremes
    statistics: dict[str, list[float]]  # each field's mean and deviation
    given: tuple[str, ...] = ()  # those of `INSISTING_KEYS` that the user has set, which no correction overrides
