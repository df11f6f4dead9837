"""docs/reference.md lists exactly the public names, and each of them is documented in the code."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

REFERENCE = (Path(__file__).parents[2] / "docs/reference.md").read_text()
ROWS = re.findall(r"^\| (?:`([a-z.]+)`|the package itself) \| (.*?) \|", REFERENCE, re.MULTILINE)
NAMES = {f"sparse_nonlocal.{module}".rstrip("."): set(re.findall(r"`(\w+)`", names)) for module, names in ROWS}
ENGINE = "sparse_nonlocal.engine"  # the reference refers to MinkowskiEngine's names, and does not list them
SPCONV = "sparse_nonlocal.spconv"  # and likewise to spconv's


def test_the_reference_lists_the_public_names():
    listed = {module: names for module, names in NAMES.items() if module not in (ENGINE, SPCONV)}
    assert listed.pop("sparse_nonlocal.errors") == {"UserError"}
    modules = {"", "attention", "batch", "data", "data.transforms", "minkowski", "models", "predict"}
    assert set(listed) >= {f"sparse_nonlocal.{module}".rstrip(".") for module in modules}
    assert listed == {module: set(importlib.import_module(module).__all__) for module in listed}


def has_docstring(value):
    """A dataclass or a named tuple without a docstring gets its signature as one."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    return bool(text) and not re.fullmatch(rf"{getattr(value, '__name__', '')}\(.*\)", text)


def public_methods(kind):
    """Those that the class defines itself. One that overrides another is described by the base class's docstring."""
    for name, member in vars(kind).items():
        is_method = inspect.isroutine(member) or isinstance(member, property)
        if is_method and not name.startswith("_") and not any(hasattr(base, name) for base in kind.__mro__[1:]):
            yield name, getattr(kind, name)


@pytest.mark.parametrize("module", NAMES)
def test_every_public_name_has_a_docstring(module):
    imported = importlib.import_module(module)
    values = {name: getattr(imported, name) for name in (imported.__all__ if module == ENGINE else NAMES[module])}
    values = {name: value for name, value in values.items() if callable(value) or inspect.ismodule(value)}
    for name, kind in list(values.items()):
        if inspect.isclass(kind) and module != ENGINE:
            values |= {f"{name}.{method}": member for method, member in public_methods(kind)}
    assert sorted(name for name, value in values.items() if not has_docstring(value)) == []
