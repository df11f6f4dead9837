"""The global coordinate manager, which all new tensors share under `SHARE_COORDINATE_MANAGER`."""

from dataclasses import dataclass

from sparse_nonlocal.engine.coordinates.manager import CoordinateManager
from sparse_nonlocal.engine.enums import SparseTensorOperationMode


@dataclass
class _Sharing:
    mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
    manager: CoordinateManager | None = None


_sharing = _Sharing()


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    """Choose whether new tensors get separate coordinate managers, which is the default, or share the global one.

    The global manager keeps every set that it has seen, so call `clear_global_coordinate_manager` after each step.
    """
    _sharing.mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    """Return whether new tensors get separate coordinate managers or share the global one."""
    return _sharing.mode


def global_coordinate_manager() -> CoordinateManager | None:
    """Return the manager that new tensors share, or None if there is none yet."""
    return _sharing.manager


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    """Replace the manager that new tensors share."""
    _sharing.manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    """Drop the global manager, so that the next new tensor starts an empty one."""
    _sharing.manager = None


def manager_for_a_new_tensor(dimension: int) -> CoordinateManager:
    """Return a new manager for `dimension` spatial axes, or the global one if tensors share it."""
    if _sharing.mode == SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    _sharing.manager = _sharing.manager or CoordinateManager(dimension)
    return _sharing.manager
