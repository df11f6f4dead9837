"""Whether Triton and torch's compiler, which build Python extensions as they run, can do so on this machine."""

import importlib
import importlib.util
import os
import shutil
import subprocess
import sysconfig
from functools import cache


@cache
def why_triton_cannot_start() -> str | None:
    """Return what keeps Triton from building and launching kernels on this machine, or None if nothing does."""
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    if not (compiler := os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):  # as Triton chooses
        return "Triton needs a C compiler: install gcc or clang, or set CC"
    # Triton's driver may come from its cache, so starting it does not show that the next build will work.
    if need := what_extensions_need(compiler):
        return f"Triton needs {need}"
    try:
        importlib.import_module("triton.runtime").driver.active.get_current_target()
    except Exception as error:  # such as an AssertionError for a libcuda.so that it cannot find
        return f"Triton cannot start ({' '.join(str(error).split())})"
    return None


def what_extensions_need(compiler: str) -> str | None:
    """Return what `compiler` lacks to build a Python extension, or None. It is run, since CPATH may matter."""
    headers = sysconfig.get_path("include", "posix_prefix")  # Debian's own scheme names a folder without them
    command = [compiler, "-E", "-x", "c", f"-I{headers}", "-o", os.devnull, "-"]
    try:
        result = subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True)
    except OSError as error:
        return f"a compiler, and {compiler} does not run ({error.strerror})"
    if result.returncode:
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"Python's headers, and {compiler} cannot read Python.h: install {package} (on Red Hat, {package}el)"
    return None
