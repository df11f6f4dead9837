"""Python imports this file at start-up if its folder is on the path, as it is under snl-run. It starts the stand-in."""

import importlib.machinery
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path

with suppress(ImportError):  # A command may start another Python, which does not have this package.
    from sparse_nonlocal.standing_in import install_finders

    install_finders()

# This file hides any other of its name, which must run all the same.
_elsewhere = [folder for folder in sys.path if Path(folder).parts[-3:] != Path(__file__).parts[-4:-1]]
if (_spec := importlib.machinery.PathFinder.find_spec("sitecustomize", _elsewhere)) and _spec.loader:
    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
