"""A checkpoint keeps its kind of `HYPER_CROSS`. The independent answer is PyPI's MinkowskiEngine."""

from collections import OrderedDict

import pytest
import torch

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import on_objects, own_network, refusal, snl, stored

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.delenv("SNL_CROSS", raising=False)


@pytest.fixture
def words(objects):
    model = ["model._target_=tests.minkowski.networks.Classifier", "model.region=HYPER_CROSS"]
    return [*own_network(on_objects(objects))[1:], *model, "train.epochs=1"]


@pytest.fixture
def answer(objects):
    path = min(objects.glob("*/test/*"))
    return lambda checkpoint, engine="builtin": Predictor(checkpoint, engine=engine, trust_code=True).classify(path)


def test_the_real_engines_kind_survives_checkpoints_resuming_and_fine_tuning(minkowski, words, answer, tmp_path):
    snl("train", *words, "engine=minkowski", f"output={tmp_path / 'real'}")
    snl(
        "train",
        *words,
        f"init_from={tmp_path / 'real/best.pt'}",
        "train.average_decay=0.5",
        f"output={tmp_path / 'tuned'}",
    )
    snl("train", "resume=auto", "trust_code=true", "train.epochs=2", f"output={tmp_path / 'tuned'}")
    for checkpoint in tmp_path / "real/best.pt", tmp_path / "tuned/last.pt":
        assert answer(checkpoint) == pytest.approx(answer(checkpoint, "minkowski"), abs=1e-5)


def test_a_plain_state_dict_needs_a_record_or_the_variable(minkowski, words, answer, tmp_path, monkeypatch):
    snl("train", *words, "engine=minkowski", f"output={tmp_path / 'real'}")
    network = Predictor(tmp_path / "real/best.pt", trust_code=True).network
    torch.save({"state_dict": torch.nn.ModuleDict({"module": network}).state_dict()}, tmp_path / "recorded.pth")
    torch.save(dict(network.state_dict()), tmp_path / "bare.pth")

    snl("train", *words, f"init_from={tmp_path / 'recorded.pth'}", f"output={tmp_path / 'recorded'}")
    bare = [*words, f"init_from={tmp_path / 'bare.pth'}", f"output={tmp_path / 'bare'}"]
    assert "SNL_CROSS=pypi" in refusal("train", *bare)
    with monkeypatch.context() as patch:
        patch.setenv("SNL_CROSS", "pypi")
        snl("train", *bare)
    for checkpoint in tmp_path / "recorded/best.pt", tmp_path / "bare/best.pt":
        assert answer(checkpoint) == pytest.approx(answer(checkpoint, "minkowski"), abs=1e-5)


def test_the_real_engine_refuses_the_kind_that_it_lacks(minkowski, words, answer, tmp_path):
    snl("train", *words, f"output={tmp_path}")
    with pytest.raises(UserError, match=r"SNL_CROSS=git.*engine=builtin"):
        answer(tmp_path / "best.pt", "minkowski")


def drop_the_record(path):
    """As release 0.1.0 stored it."""
    content = stored(path)
    if "unaveraged" in content["training"]:
        content["training"]["unaveraged"] = OrderedDict(content["training"]["unaveraged"])
    torch.save(content | {"model": dict(content["model"])}, path)


@pytest.mark.parametrize("choice", ["", "pypi"])
def test_a_checkpoint_from_before_the_record_opens_as_it_did(words, answer, tmp_path, monkeypatch, choice):
    monkeypatch.setenv("SNL_CROSS", choice)
    snl("train", *words, "train.average_decay=0.5", f"output={tmp_path / 'run'}")
    expected = answer(last := tmp_path / "run/last.pt")
    drop_the_record(last)
    load_checkpoint(last).save(tmp_path / "copy.pt")
    assert answer(last) == answer(tmp_path / "copy.pt") == expected
    snl("train", *words, f"init_from={last}", f"output={tmp_path / 'tuned'}")
    snl("train", "resume=auto", "trust_code=true", "train.epochs=2", f"output={tmp_path / 'run'}")


def test_one_that_the_real_engine_trained_needs_that_engine_or_the_variable(
    minkowski, words, answer, tmp_path, monkeypatch
):
    snl("train", *words, "engine=minkowski", f"output={tmp_path}")
    drop_the_record(best := tmp_path / "best.pt")
    expected = answer(best, "minkowski")
    with pytest.raises(UserError, match="SNL_CROSS=pypi"):
        answer(best)
    monkeypatch.setenv("SNL_CROSS", "pypi")
    assert answer(best) == pytest.approx(expected, abs=1e-5)
