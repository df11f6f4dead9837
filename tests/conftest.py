import importlib.util
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party test data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def minkowski():
    if not os.environ.get("CI") and importlib.util.find_spec("MinkowskiEngine") is None:
        pytest.skip("MinkowskiEngine is not installed: run snl-install-minkowski")
    return importlib.import_module("MinkowskiEngine")


@pytest.fixture(scope="session", params=["builtin", "minkowski"])
def engine(request):
    if request.param == "minkowski":
        return request.getfixturevalue("minkowski")
    return importlib.import_module("sparse_nonlocal.engine")
