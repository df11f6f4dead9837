"""A state dict's metadata, which torch holds in an attribute that `dict()` and pydantic drop.

It has an entry for each module, in which a layer with a `HYPER_CROSS` kernel records its kind.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import WrapValidator
from torch import Tensor

from sparse_nonlocal.runtime.crosses import UNRECORDED_BUILTIN

Weights = dict[str, Tensor]


def metadata_of(weights: Any) -> Mapping[str, Any]:
    metadata = getattr(weights, "_metadata", None)
    return metadata if isinstance(metadata, dict) else {}


def with_metadata(weights: Weights, metadata: Mapping[str, Any]) -> Weights:
    state_dict: Any = OrderedDict(weights)
    state_dict._metadata = metadata
    return state_dict


def _keeping_metadata(weights: Any, validate: Callable[[Any], Weights]) -> Weights:
    return with_metadata(validate(weights), metadata_of(weights))


StateDict = Annotated[Weights, WrapValidator(_keeping_metadata)]


def assume_default_cross(*state_dicts: Any) -> None:
    """For weights that the built-in engine trained before checkpoints had metadata: they load as they did then."""
    for weights in state_dicts:
        if isinstance(weights, OrderedDict):
            vars(weights)["_metadata"] = _Unrecorded()


class _Unrecorded(dict[str, Any]):
    """Answers for every module, since the weights' names do not list those without weights, such as a pooling."""

    def get(self, _module: str, _default: Any = None, /) -> Any:
        return dict(UNRECORDED_BUILTIN)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, ()  # a checkpoint that is saved again must name no class of ours
