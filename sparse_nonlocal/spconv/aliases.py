"""Makes this package importable under spconv's import paths."""

from types import ModuleType

from sparse_nonlocal import spconv
from sparse_nonlocal.spconv import constants, core, modules, utils
from sparse_nonlocal.standing_in import VERSIONS, alias

_SUBMODULES = ("constants", "conv", "core", "functional", "modules", "ops", "pool", "tables", "utils")


def modules_by_path() -> dict[str, ModuleType]:
    """Build a module for each import path. They share this package's objects, so each class exists only once."""
    submodules = {name: getattr(spconv, name) for name in _SUBMODULES} | {"identity": modules, "spatial": modules}
    public = {name: value for name, value in vars(spconv).items() if callable(value) and name != "stand_in"}
    pytorch = alias("spconv.pytorch", public | submodules, is_package=True)
    parts = {"constants": constants, "core": core, "pytorch": pytorch, "utils": utils}
    top = alias("spconv", parts | {"ConvAlgo": core.ConvAlgo, "__version__": VERSIONS["spconv"]}, is_package=True)
    # Projects import cumm only to give their points to spconv.
    views = alias("cumm.tensorview", {"Tensor": utils.ArrayView, "from_numpy": utils.ArrayView})
    return {
        "spconv": top,
        **{f"spconv.{name}": part for name, part in parts.items()},
        **{f"spconv.pytorch.{name}": part for name, part in submodules.items()},
        "cumm": alias("cumm", {"tensorview": views}, is_package=True),
        "cumm.tensorview": views,
    }
