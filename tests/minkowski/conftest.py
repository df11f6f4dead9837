import sys

import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SNL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a package with the given source in the place of MinkowskiEngine, here and in subprocesses."""

    def place(source, extension=b""):
        site = tmp_path / "site"
        for name in ("MinkowskiEngine", "MinkowskiEngineBackend"):
            (site / name).mkdir(parents=True)
            (site / name / "__init__.py").write_text(source)
            # Setting first makes the patch undo the stand-in's import too.
            monkeypatch.setitem(sys.modules, name, None)
            del sys.modules[name]
        (site / "MinkowskiEngineBackend" / "_C.cpython.so").write_bytes(extension)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site))

    return place


@pytest.fixture
def absent(monkeypatch):
    for name in ("MinkowskiEngine", "MinkowskiEngineBackend"):
        monkeypatch.setitem(sys.modules, name, None)
