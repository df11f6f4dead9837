import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from tests.commands import on_domes, on_objects, on_scenes, snl
from tests.toy_data import toy_domes, write_las, write_objects, write_scenes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SNL_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the third-party test data is absent: see data/README.md")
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


@pytest.fixture(scope="session", autouse=True)
def own_cloud_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SNL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    return write_objects(tmp_path_factory.mktemp("objects"))


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def object_run(objects, tmp_path_factory):
    folder = tmp_path_factory.mktemp("object_run")
    snl("train", *on_objects(objects), "train.epochs=15", f"output={folder}")
    return folder


@pytest.fixture(scope="session")
def scene_run(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene_run")
    snl("train", *on_scenes(scenes), "train.epochs=20", "train.validate_every=10", f"output={folder}")
    return folder


@pytest.fixture(scope="session")
def smoothed_run(scenes, tmp_path_factory):
    """Plain cross-entropy with label smoothing, which keeps the confidences away from 1."""
    folder, words = tmp_path_factory.mktemp("smoothed_run"), ["optim=adamw", "loss=cross_entropy", *on_scenes(scenes)]
    words += ["train.label_smoothing=0.1", "train.class_balance=0", "train.epochs=20", "train.validate_every=10"]
    snl("train", *words, f"output={folder}")
    return folder


@pytest.fixture(scope="session")
def domes(tmp_path_factory):
    """Scenes with the instance ids `object`, and the targets `depth` and `speed`, which follow from the heights."""
    root, random = tmp_path_factory.mktemp("domes"), np.random.default_rng(0)
    for number, split in enumerate(["train"] * 4 + ["val", "test", "test"]):
        points, codes, ids = toy_domes(random)
        depth = np.where(random.random(len(ids)) < 0.2, -9999, 5000 + 100 * points[:, 2])
        speed = np.where(random.random(len(ids)) < 0.5, np.nan, -0.001 * (ids > 0))
        place = (600_000 + 5000 * number, 6_000_000, 0)
        write_las(root / split / f"{number}.laz", points, codes, place, object=ids, depth=depth, speed=speed)
    return root


@pytest.fixture(scope="session")
def instance_run(domes, tmp_path_factory):
    folder, fields = (
        tmp_path_factory.mktemp("instance_run"),
        ["data.instance_field=object", "data.label_field=classification"],
    )
    snl("train", *on_domes(domes), *fields, "train.steps=200", "train.validate_every=100", f"output={folder}")
    return folder
