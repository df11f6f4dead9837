"""Put a working MinkowskiEngine into the current environment."""

import importlib.util
import subprocess
import sys
from pathlib import Path

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski import build
from sparse_nonlocal.standing_in import refuse_the_stand_in


def install(archive: Path | None = None, rebuild: bool = False) -> None:
    """Install our CPU build, unless one works already and `rebuild` is off. A CUDA build is never replaced."""
    refuse_the_stand_in("Run this command")
    if not rebuild and importlib.util.find_spec("MinkowskiEngine"):
        passed, report = self_test()
        if passed:
            print(f"{report} Nothing to do.")
            return
        print(f"The installed MinkowskiEngine does not work: {report}", file=sys.stderr)
    if has_cuda_build():
        raise UserError(
            "Your MinkowskiEngine is a CUDA build, which this command cannot make again, so it was left as it is. "
            "Rebuild it yourself, or run `pip uninstall MinkowskiEngine` and then this command for a CPU build."
        )
    wheel = build.cached_wheel(archive, rebuild)
    print(f"Installing {wheel}", flush=True)
    install_wheel(wheel)
    passed, report = self_test()
    if not passed:
        raise UserError(f"The new MinkowskiEngine does not work: {report}\nTo compile it afresh, pass --rebuild.")
    print(f"{report} Try it: snl-train engine=minkowski")


def self_test() -> tuple[bool, str]:
    """Return whether the installed MinkowskiEngine computes the right answer, and one line about it."""
    # It is run by path instead of with -m, so that nothing in the working folder can shadow the installed package.
    result = _python(str(Path(__file__).with_name("self_test.py")))
    if result.returncode < 0:
        return False, f"it crashed with signal {-result.returncode}"
    output = result.stderr if result.returncode else result.stdout
    return result.returncode == 0, output.strip().rpartition("\n")[2]


def has_cuda_build() -> bool:
    """Return whether the installed extension links against CUDA. A broken build could not be asked."""
    backend = importlib.util.find_spec("MinkowskiEngineBackend")
    folders = (backend and backend.submodule_search_locations) or ()
    binaries = (path.read_bytes() for folder in folders for path in Path(folder).glob("_C*.so"))
    return any(library in binary for binary in binaries for library in (b"libcudart", b"libcusparse", b"libc10_cuda"))


def install_wheel(wheel: Path) -> None:
    """Install a wheel with pip, without touching any other package."""
    result = _python("-m", "pip", "install", "--force-reinstall", "--no-deps", "--no-index", str(wheel))
    if result.returncode:
        raise UserError(
            f"pip could not install the wheel:\n{result.stderr.strip()}\n"
            "Install it with this environment's own installer or, if it is damaged, pass --rebuild."
        )


def _python(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, errors="replace")
