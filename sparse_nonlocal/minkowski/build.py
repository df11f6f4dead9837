"""Build a CPU wheel of MinkowskiEngine from its source package."""

import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from tqdm import tqdm

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils import locks
from sparse_nonlocal.utils.cache_folder import cache_folder

REQUIREMENT = "MinkowskiEngine==0.5.4"
SOURCE_SHA256 = "b1879c00d0b0b1d30ba622cce239886a7e3c78ee9da1064cdfe2f64c2ab15f94"
BLAS_PROGRAM = "#include <cblas.h>\nint main() { float x = 1; return cblas_sdot(0, &x, 1, &x, 1); }"


def wheel_folder() -> Path:
    """Return the cache folder for this Python and torch. A wheel serves no other, as it links to torch's ABI."""
    return cache_folder("minkowski") / f"{sys.implementation.cache_tag}-{platform.machine()}-torch{version('torch')}"


def cached_wheel(archive: Path | None = None, rebuild: bool = False) -> Path:
    """Return the wheel for this environment. If needed, build it from `archive` or from a download."""
    folder = wheel_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with locks.acquire(folder / "build.lock"):
        if not rebuild and (wheel := next(folder.glob("*.whl"), None)):
            return wheel
        check_toolchain()
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source = unpack(archive or download(Path(scratch)), Path(scratch))
            modernize(source)
            wheel = compile_wheel(source, log=folder / "build.log")
            return wheel.replace(folder / wheel.name)


def check_toolchain() -> None:
    """Raise a `UserError` that names any missing build tool, so that the build does not fail minutes later."""
    if missing := [name for name in ("ninja", "setuptools", "unearth") if not importlib.util.find_spec(name)]:
        raise UserError(f"The build needs more Python packages. Run: pip install {' '.join(missing)}")
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(compiler[0]):
        raise UserError(f"No C++ compiler named {compiler[0]}. Install g++ (Debian: apt install g++), or set CXX.")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise UserError("Python's headers are missing. Install them (Debian: apt install python3-dev).")
    flags = shlex.split(f"{os.environ.get('CFLAGS', '')} {os.environ.get('LDFLAGS', '')}")
    with tempfile.TemporaryDirectory() as scratch:
        command = [*compiler, "-x", "c++", "-", *flags, "-lopenblas", "-o", f"{scratch}/blas"]
        if subprocess.run(command, input=BLAS_PROGRAM, text=True, capture_output=True).returncode:
            raise UserError(
                "Cannot compile against OpenBLAS. Install it (Debian: apt install libopenblas-dev), "
                "or point CFLAGS and LDFLAGS at it."
            )


def download(folder: Path) -> Path:
    """Fetch the source package without pip, which would run its `setup.py` before any check."""
    import unearth

    index = os.environ.get("PIP_INDEX_URL")
    finder = unearth.PackageFinder(index_urls=[index] if index else [], no_binary=[":all:"])
    try:
        package = finder.find_best_match(REQUIREMENT).best
        if package is None:
            raise LookupError("the package index does not offer it")
        with finder.session.get_stream(package.link.url_without_fragment) as response:
            response.raise_for_status()
            content = b"".join(response.iter_bytes())
    except Exception as error:  # unearth's releases differ in their HTTP client, and so in their errors.
        raise UserError(
            f"Cannot download {REQUIREMENT}: {error}. Fetch its source package yourself and pass it with --source."
        ) from error
    archive = folder / "source.tar.gz"
    archive.write_bytes(content)
    return archive


def unpack(archive: Path, folder: Path) -> Path:
    """Check the source archive's SHA-256, extract it into `folder`, and return the source folder."""
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    if digest != SOURCE_SHA256:
        raise UserError(f"{archive} is not the source of {REQUIREMENT}: its SHA-256 is {digest}, not {SOURCE_SHA256}.")
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)  # Added in Python 3.10.12 and 3.11.4.
        tar.extractall(folder)
    return folder / REQUIREMENT.replace("==", "-")


def modernize(source: Path) -> None:
    """Make the source import on Python 3.10+, and stop `setup.py` from uninstalling anything."""
    sequence = "from collections.abc import Sequence"
    for path in (source / "MinkowskiEngine").rglob("*.py"):
        _substitute(path, r"^from collections import Sequence, (.*)$", rf"{sequence}\nfrom collections import \1")
        _substitute(path, r"^from collections import Sequence$", sequence)
    _substitute(source / "setup.py", r"^run_command\(.*\)$", "")


def _substitute(path: Path, pattern: str, replacement: str) -> None:
    path.write_text(re.sub(pattern, replacement, path.read_text("utf-8"), flags=re.MULTILINE), "utf-8")


def compile_wheel(source: Path, log: Path) -> Path:
    """Compile the source with a progress bar, write the compiler's output to `log`, and return the wheel."""
    environment = os.environ | {
        # ninja is installed beside this Python, whose environment need not be activated.
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", ""),
        # Python's own flags ask for debug symbols, which slow the build.
        "CFLAGS": f"{os.environ.get('CFLAGS', '')} -g0",
        "CXXFLAGS": f"{os.environ.get('CXXFLAGS', '')} -g0 -DNDEBUG",
        "MAX_JOBS": os.environ.get("MAX_JOBS", str(min(os.cpu_count() or 1, 8))),
    }
    command = [sys.executable, "setup.py", "bdist_wheel", "--cpu_only", "--blas=openblas"]
    with (
        log.open("w", encoding="utf-8") as transcript,
        tqdm(desc="Compiling MinkowskiEngine", unit="file") as bar,
        subprocess.Popen(
            command, cwd=source, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as build,
    ):
        for line in build.stdout or ():
            transcript.write(line)
            if step := re.match(r"\[(\d+)/(\d+)\]", line):
                bar.total = int(step[2])
                bar.update(int(step[1]) - bar.n)
    if build.returncode:
        raise UserError(f"MinkowskiEngine did not compile. The compiler's messages are in {log}.")
    return next((source / "dist").glob("*.whl"))
