"""The statistics of the training data, with which inputs are compared."""

from dataclasses import dataclass

from sparse_nonlocal.data.input_stats import Extremes

UNRECORDED = 1.5  # Tolerances are this much wider for a checkpoint that recorded no input statistics.
INSISTING_KEYS = ("up_axis", "unit", "z_unit", "field_scale", "leave_out")


@dataclass(frozen=True)
class Reference:
    """What a checkpoint records about its training data.

    Args:
        ranges: The lowest and the highest value of each input statistic among the training files. It may be empty.
        statistics: The mean and the standard deviation of each field, over all training points.
        given: The keys among `INSISTING_KEYS` that the user has set, which no automatic correction overrides.
    """

    ranges: Extremes
    statistics: dict[str, list[float]]
    given: tuple[str, ...] = ()
