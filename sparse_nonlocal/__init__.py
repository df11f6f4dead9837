"""Sparse-voxel networks with pluggable attention, on MinkowskiEngine or a built-in engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparse_nonlocal.api import Run, evaluate, train
    from sparse_nonlocal.attention.adding import add_attention
    from sparse_nonlocal.export.graph import export_onnx

__version__ = "0.2.0"
__all__ = ["Run", "add_attention", "evaluate", "export_onnx", "train"]
_HOMES = {"add_attention": "attention.adding", "export_onnx": "export.graph"}


def __getattr__(name: str) -> Any:
    """On first use, since the engine alone needs none of what these import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)
