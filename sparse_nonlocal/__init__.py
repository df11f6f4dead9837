"""Sparse-voxel networks with pluggable attention, on MinkowskiEngine or a built-in engine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparse_nonlocal.api import Run, evaluate, train
    from sparse_nonlocal.attention.adding import add_attention
    from sparse_nonlocal.export.graph import export_onnx

__version__ = "0.2.0"
__all__ = ["Run", "add_attention", "evaluate", "export_onnx", "train"]
_MODULES = {"add_attention": "attention.adding", "export_onnx": "export.graph"}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since a program that uses only the engine needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)
