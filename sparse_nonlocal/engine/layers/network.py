"""The base classes from which projects written for MinkowskiEngine derive their layers and networks."""

import logging
from functools import cache
from typing import Any

from torch import nn

from sparse_nonlocal.engine.coordinates.crosses import RECORDED, cross_of_weights, has_cross, is_being_loaded
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)


class MinkowskiModuleBase(nn.Module):
    """The base class of layers. If a layer's `kernel_generator` is a cross, its state dict records the kind."""

    kernel_generator: Any

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if has_cross(self) and hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]][RECORDED] = self.kernel_generator._cross

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *others: Any, **options: Any
    ) -> None:
        if has_cross(self) and is_being_loaded(self, state_dict, prefix):
            if (kind := cross_of_weights(local_metadata)) is None:
                raise UserError(
                    f"Layer {prefix[:-1] or type(self).__name__} has a HYPER_CROSS kernel, on which MinkowskiEngine's "
                    "two versions 0.5.4 disagree, and these weights do not say which trained them. Set the environment "
                    "variable SNL_CROSS=pypi for the one from PyPI, or SNL_CROSS=git for the one from Git and for "
                    "this engine's default."
                )
            _log_once(f"HYPER_CROSS kernels are loaded as with SNL_CROSS={kind}.")
            self.kernel_generator = self.kernel_generator._with_cross(kind)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *others, **options)


@cache
def _log_once(message: str) -> None:
    log.info(message)


class MinkowskiNetwork(nn.Module):
    """The base class of networks, which stores `D`, the number of spatial axes. A subclass defines `forward`."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D

    def forward(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")


class Function:
    """The base class of the `*Function`s, which are called through `apply` as MinkowskiEngine's are.

    They need no `backward`, since the operators that they call are differentiable.
    """

    forward: Any

    @classmethod
    def apply(cls, *arguments: Any) -> Any:
        """Call `forward` with these arguments, which leave out its `ctx`."""
        return cls.forward(None, *arguments)
