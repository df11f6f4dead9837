"""Every public name, import path and signature of the real MinkowskiEngine, but for those that the docs list."""

import contextlib
import importlib
import inspect
import pkgutil
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from sparse_nonlocal.minkowski.aliases import modules_by_path

PAGE = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()
LISTED = re.findall(r"^\| (`.*?) \| \w.*\|$", PAGE.partition("## What it lacks")[2].partition("\n## ")[0], re.MULTILINE)
EXCUSED = [name for row in LISTED for name in re.findall(r"`(\S+)`", row)]
OPERATORS = ("__call__", "__len__", *(f"__{i}{name}__" for i in ("", "i") for name in ("add", "sub", "mul", "truediv")))


def is_its_own(value):
    return re.search(
        "Minkowski|sparse_matrix|^utils|^diagnostics",
        getattr(value, "__module__", None) or getattr(value, "__name__", ""),
    )


def differences(name, theirs, ours):
    if hasattr(theirs, "__members__"):
        if {k: v.value for k, v in theirs.__members__.items()} != {v.name: v.value for v in ours}:
            yield name
        return
    if not takes_the_same_calls(theirs, ours):
        yield f"{name}()"
    for owner in filter(is_its_own, getattr(theirs, "__mro__", ())):
        for member, value in vars(owner).items():
            if (member[0] != "_" or member in OPERATORS) and not inspect.ismemberdescriptor(value):
                if not hasattr(ours, member):
                    yield f"{name}.{member}"
                elif not takes_the_same_calls(getattr(theirs, member), getattr(ours, member)):
                    yield f"{name}.{member}()"


def takes_the_same_calls(theirs, ours):
    """The same names in the same order, and the same defaults. Ours may be None for an enumeration's."""
    if getattr(theirs, "__name__", "").endswith("Function"):
        return True  # built with no arguments, and called through `apply`
    try:
        wanted = list(inspect.signature(theirs).parameters.values())
    except (TypeError, ValueError):  # no function, or a compiled one
        return True
    offered = list(inspect.signature(ours).parameters.values())
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in wanted):
        return [p.kind for p in wanted] == [p.kind for p in offered]
    return len(offered) >= len(wanted) and all(
        their.name == our.name
        and (their.default in (their.empty, our.default, -1, 0) or is_the_same_choice(their.default, our.default))
        for their, our in zip(wanted, offered, strict=False)
    )


def is_the_same_choice(theirs, ours):
    return hasattr(theirs, "name") and (ours is None or ours.name == theirs.name)


def exports(minkowski):
    """Each module's own names; of a package, those that it imports too."""
    packages = {"MinkowskiEngine": minkowski, "MinkowskiEngine.utils": minkowski.utils}
    packages["MinkowskiEngineBackend._C"] = importlib.import_module("MinkowskiEngineBackend._C")
    before = {path: dict(vars(package)) for path, package in packages.items()}
    found = {path: {n: v for n, v in names.items() if is_its_own(v)} for path, names in before.items()}
    for _, path, _ in pkgutil.walk_packages(minkowski.__path__, "MinkowskiEngine."):
        with contextlib.suppress(ModuleNotFoundError):  # its gradcheck needs an old torch
            found.setdefault(path, {})
            names = vars(importlib.import_module(path))
            found[path] |= {n: v for n, v in names.items() if getattr(v, "__module__", None) == path}
    for path, package in packages.items():
        vars(package).update(before[path])  # importing a submodule hides the class or function of its name
    return found


@pytest.fixture(scope="module")
def lacking(minkowski):
    offered, found = modules_by_path(), set()
    for path, names in exports(minkowski).items():
        if path not in offered:
            found.add(path.removeprefix("MinkowskiEngine."))
            continue
        for name in (name for name in names if name[0] != "_"):
            if not hasattr(offered[path], name):
                found.add(name)
            elif callable(names[name]):
                found.update(differences(name, names[name], getattr(offered[path], name)))
    return found


def test_nothing_is_lacking_but_what_the_docs_list(lacking):
    assert sorted(name for name in lacking if not any(fnmatch(name, excused) for excused in EXCUSED)) == []


def test_the_docs_list_nothing_that_is_there(lacking):
    assert EXCUSED
    assert [excused for excused in EXCUSED if not any(fnmatch(name, excused) for name in lacking)] == []


def test_the_comparison_notices_a_difference():
    def theirs(a, b=2): ...

    assert takes_the_same_calls(theirs, lambda a, b=2, c=3: None)
    assert not any(takes_the_same_calls(theirs, f) for f in (lambda a: 0, lambda b, a=2: 0, lambda a, b=3: 0))
