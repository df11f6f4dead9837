"""A state dict's metadata, which torch holds in an attribute that `dict()` and pydantic drop.

It has an entry for each module, in which a layer with a `HYPER_CROSS` kernel records its kind.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import WrapValidator
from torch import Tensor

Weights = dict[str, Tensor]


def metadata_of(weights: Any) -> Mapping[str, Any]:
    """Return a state dict's metadata by module name, or an empty mapping if it has none."""
    metadata = getattr(weights, "_metadata", None)
    return metadata if isinstance(metadata, dict) else {}


def with_metadata(weights: Weights, metadata: Mapping[str, Any]) -> Weights:
    """Return a state dict of the same tensors that carries `metadata`."""
    state_dict: Any = OrderedDict(weights)
    state_dict._metadata = metadata
    return state_dict


def _keeping_metadata(weights: Any, validate: Callable[[Any], Weights]) -> Weights:
    return with_metadata(validate(weights), metadata_of(weights))


StateDict = Annotated[Weights, WrapValidator(_keeping_metadata)]
