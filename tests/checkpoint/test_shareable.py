import shutil

import numpy as np
import pytest

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.checkpoint.sharing import write_shareable
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import metrics, refusal, snl, stored


@pytest.fixture(scope="module")
def shared(scene_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("shared") / "model.pt"
    snl("export", f"checkpoint={scene_run}/best.pt", f"output={path}")
    return path


def test_it_names_no_file_and_has_no_optimizer(shared, scene_run, scenes):
    private = [str(scenes).encode(), b"a.laz", b"exp_avg"]
    assert all(text in (scene_run / "best.pt").read_bytes() for text in private)
    assert not any(text in shared.read_bytes() for text in [*private, str(scenes.parent).encode()])


def test_it_predicts_and_scores_like_the_original(shared, scene_run, scenes, tmp_path):
    predictions = (Predictor(path).prediction(scenes / "test/d.laz") for path in (shared, scene_run / "best.pt"))
    np.testing.assert_array_equal(*(prediction.probabilities for prediction in predictions))
    snl("eval", f"checkpoint={shared}", f"data.root={scenes}", "split=val", f"output={tmp_path}/val")
    assert metrics(tmp_path / "val")["miou"] == metrics(scene_run)["miou"]


def test_data_without_splits_is_scored_whole(shared, scenes, tmp_path):
    snl("eval", f"checkpoint={shared}", f"data.root={scenes}/train", f"output={tmp_path}")
    assert (metrics(tmp_path)["split"], metrics(tmp_path)["count"]) == ("all", 2 * 2990)


def test_it_is_fine_tuned_but_not_resumed(shared, scenes, tmp_path):
    words = f"data.root={scenes}", f"output={tmp_path}", "train.epochs=1"
    assert "init_from" in refusal("train", f"resume={shared}", *words[:2])
    snl("train", f"init_from={shared}", *words, "optim.lr=1e-5")
    assert metrics(tmp_path)["miou"] > 0.9


@pytest.mark.parametrize("name", ["best.pt", "last.pt"])
def test_it_never_replaces_a_runs_checkpoint(scene_run, tmp_path, name):
    run = shutil.copytree(scene_run, tmp_path / "run")
    assert "would replace" in refusal("export", f"checkpoint={run}/best.pt", f"output={run / name}", "overwrite=true")
    assert stored(run / name)["training"]


def test_a_path_that_cannot_be_dropped_is_refused(scene_run, tmp_path):
    checkpoint = load_checkpoint(scene_run / "best.pt")
    data = checkpoint.config.data.model_copy(update={"augment": [{"_target_": "mine.Paste", "bank": "/home/me/cars"}]})
    with pytest.raises(UserError, match=r"data\.augment\.0\.bank"):
        write_shareable(
            checkpoint.model_copy(update={"config": checkpoint.config.model_copy(update={"data": data})}),
            tmp_path / "a.pt",
        )
