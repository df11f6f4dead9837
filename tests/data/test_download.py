import io
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sparse_nonlocal.data.sources import download
from sparse_nonlocal.data.sources.download import download_modelnet
from sparse_nonlocal.errors import UserError

MESHES = {"bed/train/bed_0001.off": "OFF 1", "bed/test/bed_0002.off": "OFF 2", "desk/train/desk_0001.off": "OFF 3"}
LITTER = ["__MACOSX/ModelNet10/bed/train/a.off", "ModelNet10/bed/train/._a.off", "ModelNet10/.DS_Store", "README.txt"]


def archive(*more, meshes=MESHES):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name, text in meshes.items():
            zipped.writestr(f"ModelNet10/{name}", text)
        for name in [*LITTER, *more]:
            zipped.writestr(name, "other")
    return file.getvalue()


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = stat.S_IFLNK << 16
    return member


def files(root):
    return {path.relative_to(root).as_posix(): path.read_text() for path in root.rglob("*") if path.is_file()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        if self.server.missing_bytes is not None:
            self.send_header("Content-Length", str(len(self.server.body) + self.server.missing_bytes))
        self.end_headers()
        self.wfile.write(self.server.body)
        self.server.may_close.wait()

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server that stands in for the official addresses."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.missing_bytes, server.requests = archive(), 200, 0, 0
        server.url = f"http://127.0.0.1:{server.server_port}/a.zip"
        server.may_close = threading.Event()
        server.may_close.set()
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(download, "URLS", dict.fromkeys(download.URLS, server.url))
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.may_close.set()
        server.shutdown()


def assert_refused(tmp_path, cause):
    with pytest.raises(UserError, match=cause):
        download_modelnet("modelnet10", tmp_path / "root")
    assert {path.name for path in tmp_path.iterdir()} <= {".root.lock"}


def test_the_root_gets_the_meshes_alone(tmp_path, server, capsys):
    download_modelnet("modelnet40", tmp_path / "a" / "b", server.url)
    assert files(tmp_path / "a" / "b") == MESHES
    assert "Downloading: 100%" in capsys.readouterr().err


def test_several_callers_download_once(tmp_path, server):
    (tmp_path / "root").mkdir()
    (tmp_path / ".root.partial" / "data").mkdir(parents=True)  # As a killed download leaves it.
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(download_modelnet, ["modelnet10"] * 3, [tmp_path / "root"] * 3))
    assert (files(tmp_path / "root"), server.requests) == (MESHES, 1)
    assert not (tmp_path / ".root.partial").exists()


def test_a_folder_in_use_is_left_alone(tmp_path, server):
    (tmp_path / "root" / "cup").mkdir(parents=True)
    (tmp_path / "root" / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        download_modelnet("modelnet10", tmp_path / "root")
    (tmp_path / "root" / "cup" / "a.ply").write_text("mine")
    download_modelnet("modelnet10", tmp_path / "root")
    assert (files(tmp_path / "root"), server.requests) == ({"notes.txt": "mine", "cup/a.ply": "mine"}, 0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"status": 404}, "404"),
        ({"missing_bytes": 10}, "connection closed after"),
        ({"missing_bytes": 10**12}, "larger than the limit"),
        ({"body": b"<html>Moved</html>"}, "not a zip file"),
        ({"body": archive().replace(b"OFF 3", b"OFF 4")}, "CRC"),
        ({"body": archive(meshes={})}, "holds no class/split"),
        ({"body": archive("copy/bed/train/bed_0001.off")}, "twice"),
        ({"body": archive("../train/a.off")}, "leaves it"),
        ({"body": archive("..\\train\\a.off")}, "leaves it"),
        ({"body": archive("/bed/train/a.off")}, "leaves it"),
        ({"body": archive(link("bed/train/a.off"))}, "a link"),
    ],
)
def test_a_bad_download_leaves_nothing(tmp_path, server, settings, cause):
    vars(server).update(settings)
    assert_refused(tmp_path, cause)


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_UNPACKED_BYTES", "MAX_MEMBERS"])
def test_limits_hold_without_a_stated_length(tmp_path, server, monkeypatch, limit):
    server.missing_bytes = None
    monkeypatch.setattr(download, limit, 5)
    assert_refused(tmp_path, "limit")


def test_a_stalled_server_times_out(tmp_path, server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    server.missing_bytes = 10
    server.may_close.clear()
    assert_refused(tmp_path, "timed out")


def test_an_unknown_name_lists_the_choices(tmp_path):
    with pytest.raises(UserError, match="modelnet10, modelnet40"):
        download_modelnet("shapenet", tmp_path)
