import functools
import hashlib
import http.server
import shutil
import sys
import threading
from pathlib import Path

import pytest

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski import build

SETUP = """
import pathlib, sys
run_command("pip", "uninstall", "MinkowskiEngine", "-y")
from MinkowskiEngine import one, two
assert one.Sequence is two.Sequence and two.namedtuple
print("[1/2] c++ a.cpp", "[2/2] c++ b.cpp", sep="\\n")
pathlib.Path("dist").mkdir()
pathlib.Path("dist/built.whl").write_text(" ".join(sys.argv[1:]))
"""


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A tiny source package with the real one's faults, which builds only once they are mended."""
    package = tmp_path / "MinkowskiEngine-0.5.4" / "MinkowskiEngine"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "one.py").write_text("from collections import Sequence\n")
    (package / "two.py").write_text("from collections import Sequence, namedtuple\n")
    (package.parent / "setup.py").write_text(SETUP)
    path = Path(shutil.make_archive(package.parent, "gztar", tmp_path, package.parent.name))
    monkeypatch.setattr(build, "SOURCE_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(build, "check_toolchain", lambda: None)
    return path


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The folder that a package index on the loopback interface lists for MinkowskiEngine."""
    (folder := tmp_path / "index" / "minkowskiengine").mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_downloads_mends_and_builds_with_progress(archive, index, capsys):
    shutil.copy(archive, index)
    wheel = build.cached_wheel()
    assert wheel.read_text() == "bdist_wheel --cpu_only --blas=openblas"
    assert "2/2" in capsys.readouterr().err
    assert not any(path.is_dir() for path in wheel.parent.iterdir())


def test_an_index_without_the_package_points_to_source(archive, index):
    with pytest.raises(UserError, match=r"Cannot download.*--source"):
        build.cached_wheel()


def test_the_wheel_is_kept_until_a_rebuild(archive):
    build.cached_wheel(archive).write_text("kept")
    assert build.cached_wheel(archive).read_text() == "kept"
    assert build.cached_wheel(archive, rebuild=True).read_text() != "kept"


def test_another_torch_gets_another_wheel(archive, monkeypatch):
    first = build.cached_wheel(archive)
    monkeypatch.setattr(build, "version", lambda name: "9.9")
    assert build.cached_wheel(archive) != first


def test_other_bytes_are_refused_and_the_old_wheel_survives(archive):
    wheel = build.cached_wheel(archive)
    archive.write_bytes(archive.read_bytes() + b"\0")
    with pytest.raises(UserError, match="SHA-256"):
        build.cached_wheel(archive, rebuild=True)
    assert wheel.exists()


def test_a_failed_build_names_its_log(archive, monkeypatch):
    monkeypatch.setattr(build, "modernize", lambda source: None)
    with pytest.raises(UserError, match=r"did not compile.*build\.log"):
        build.cached_wheel(archive)
    assert "NameError" in (build.wheel_folder() / "build.log").read_text()


@pytest.mark.parametrize(("compiler", "advice"), [("no-such-compiler", r"Install g\+\+"), ("false", "libopenblas-dev")])
def test_a_missing_tool_is_named(monkeypatch, tmp_path, compiler, advice):
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(build.sysconfig, "get_path", lambda name: tmp_path)
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(UserError, match=advice):
        build.check_toolchain()


def test_missing_python_headers_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(build.sysconfig, "get_path", lambda name: tmp_path)
    monkeypatch.setenv("CXX", "true")
    with pytest.raises(UserError, match="python3-dev"):
        build.check_toolchain()


def test_missing_python_packages_are_named(monkeypatch):
    for name in ("ninja", "unearth"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(UserError, match=r"pip install ninja unearth$"):
        build.cached_wheel()
