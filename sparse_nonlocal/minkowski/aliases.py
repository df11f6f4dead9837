"""Makes the built-in engine importable under every import path of MinkowskiEngine."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from sparse_nonlocal import engine
from sparse_nonlocal.engine import arguments, diagnostics, enums
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelRegion
from sparse_nonlocal.engine.layers import broadcast, convolution, pooling, rowwise, sparse_products, windowed
from sparse_nonlocal.engine.tensors import base
from sparse_nonlocal.standing_in import BACKEND, NAME, VERSIONS, alias

_SUBMODULES = (
    *("Broadcast", "ChannelwiseConvolution", "Common", "Convolution", "CoordinateManager", "Interpolation"),
    *("KernelGenerator", "Network", "Nonlinearity", "Normalization", "Pooling", "Pruning", "SparseTensor", "Tensor"),
    *("TensorField", "Union"),
)
_ONLY_IN_SUBMODULES = (
    arguments.convert_to_int_list,
    base.Tensor,
    broadcast.MinkowskiBroadcastBase,
    convolution.MinkowskiConvolutionBase,
    diagnostics.set_coordinate_map_type,
    pooling.MinkowskiPoolingBase,
    rowwise.MinkowskiNonlinearityBase,
    sparse_products.spmm_average,
    windowed._get_coordinate_map_key,
)
_CONSTANTS = {
    "StrideType": arguments.PerAxis,
    "COORDINATE_KEY_DIFFERENT_ERROR": "The tensors' coordinate keys differ.",
    "COORDINATE_MANAGER_DIFFERENT_ERROR": "The tensors' coordinate managers differ.",
}


@contextmanager
def registered() -> Iterator[None]:
    """Put the aliases into `sys.modules` within the block, hiding the real MinkowskiEngine if it is imported."""
    aliases = modules_by_path()
    hidden = {path: sys.modules[path] for path in aliases if path in sys.modules}
    sys.modules.update(aliases)
    try:
        yield
    finally:
        for path in aliases:
            sys.modules.pop(path, None)
        sys.modules.update(hidden)


def modules_by_path() -> dict[str, ModuleType]:
    """Build a module for each import path. They share the engine's objects, so each class exists only once."""
    public = {name: getattr(engine, name) for name in engine.__all__}
    # ME exports these two names although they are unusable there, so projects may import them.
    public |= {"CoordsManager": engine.CoordinateManager, "KernelRegion": KernelRegion}
    # ME's submodules import many names from each other, so each alias offers all of them.
    everything = public | {value.__name__: value for value in _ONLY_IN_SUBMODULES} | _CONSTANTS
    everything |= dict.fromkeys(("get_minkowski_function", "get_postfix", "save_ctx"), _call_the_backend)
    submodules = {name: alias(f"{NAME}.{name}", everything) for name in (f"Minkowski{part}" for part in _SUBMODULES)}
    submodules["sparse_matrix_functions"] = alias(f"{NAME}.sparse_matrix_functions", everything)
    for name in ("MinkowskiOps", "MinkowskiFunctional"):
        defined = {key: value for key, value in vars(getattr(engine, name)).items() if not key.startswith("__")}
        submodules[name] = alias(f"{NAME}.{name}", everything | defined)
    modules = dict(submodules)  # ME puts its own folder on the path, so projects import these without a prefix.

    submodules |= {"diagnostics": diagnostics, "modules": engine.modules, "utils": engine.utils}
    modules |= {f"{NAME}.{name}": part for name, part in submodules.items()}
    for name in ("modules", "utils"):
        for child in pkgutil.iter_modules(submodules[name].__path__, f"{name}."):
            modules[f"{NAME}.{child.name}"] = importlib.import_module(f"{engine.__name__}.{child.name}")
    functions = {name: submodules[name] for name in ("MinkowskiOps", "MinkowskiFunctional")}
    top = (
        submodules | public | functions | {"sum": engine.sum, "__version__": VERSIONS[NAME], "__all__": engine.__all__}
    )
    modules[NAME] = alias(NAME, top, is_package=True)

    compiled = alias(f"{BACKEND}._C", public | _enums_and_their_members())
    return modules | {BACKEND: alias(BACKEND, {"_C": compiled}, is_package=True), compiled.__name__: compiled}


def _call_the_backend(*arguments: Any, **options: Any) -> None:
    """Stand in for ME's backend helpers, which projects often import without using them."""
    raise NotImplementedError(f"This calls {NAME}'s compiled backend. Use a layer's *Function.apply instead.")


def _enums_and_their_members() -> dict[str, Any]:
    kinds: list[Any] = enums._BackendEnum.__subclasses__()
    members = {member.name: member for kind in kinds for member in kind}
    return members | {kind.__name__: kind for kind in kinds} | {"DEFAULT": enums.ConvolutionMode.DEFAULT}
