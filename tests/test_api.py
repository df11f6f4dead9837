"""`train` and `evaluate`, with live objects. The independent answer is the command, on the same clouds as files."""

import logging
import signal
import sys

import numpy as np
import pytest
import torch
from torch import nn

import sparse_nonlocal.engine as ME
from sparse_nonlocal import evaluate, train
from sparse_nonlocal.config.live import LiveObjects
from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import (
    TINY,
    assert_same_weights,
    curve,
    metrics,
    on_objects,
    on_scenes,
    own_network,
    refusal,
    snl,
    stored,
)
from tests.toy_data import toy_scene

slow = pytest.mark.slow


def without_data(words):
    return [word for word in words if not word.startswith(("data.root", "data.label_field"))]


def small_network(classes=2):
    layers = ME.MinkowskiConvolution(7, 8, 3, 2, dimension=3), ME.MinkowskiReLU(), ME.MinkowskiGlobalAvgPooling()
    return nn.Sequential(*layers, ME.MinkowskiLinear(8, classes))


def rods_and_balls(count=6):
    random = np.random.default_rng(0)
    return [(random.normal(size=(80, 3)) * [1, 1, 1 + 8 * (i % 2)], i % 2) for i in range(2 * count)]


def state_of_the_process():
    loggers = [logging.getLogger(name) for name in ("", "sparse_nonlocal", "hydra_plugins")]
    logs = [(log.level, log.propagate, list(log.handlers)) for log in loggers]
    return logs, [signal.getsignal(n) for n in (2, 15)], list(sys.argv), torch.get_rng_state().tolist()


@slow
def test_keywords_give_the_commands_run_and_leave_the_process_as_it_was(objects, tmp_path):
    words = [*on_objects(objects), "train.epochs=2"]
    before = state_of_the_process()
    run = train(
        *words, attention={"name": "multihead", "block": {"heads": 2}}, loss="focal", seed=3, output=tmp_path / "a"
    )
    scored = evaluate(run, split="val")
    assert state_of_the_process() == before
    snl(
        "train",
        *words,
        "attention=multihead",
        "attention.block.heads=2",
        "loss=focal",
        "seed=3",
        f"output={tmp_path / 'b'}",
    )
    assert_same_weights(run.folder, tmp_path / "b")
    assert run.score == scored.score == scored.scores["accuracy"] == metrics(tmp_path / "b")["accuracy"]
    assert "Epoch 2/2" in (run.folder / "train.log").read_text()


@slow
def test_live_scenes_give_what_their_files_give(scenes, tmp_path):
    def pairs(split):
        clouds = [read_cloud(path) for path in sorted((scenes / split).iterdir())]
        return [(cloud, cloud.fields["classification"]) for cloud in clouds]

    words, live = [*on_scenes(scenes), "train.epochs=2"], {split: pairs(split) for split in ("train", "val", "test")}
    points = live["train"][0][0].points.copy()
    from_files, from_memory = (
        train(*words, output=tmp_path / "a"),
        train(*without_data(words), data=live, output=tmp_path / "b"),
    )
    assert_same_weights(from_files.folder, from_memory.folder)
    np.testing.assert_array_equal(live["train"][0][0].points, points)
    expected = evaluate(from_files).scores["per_class"]
    assert evaluate(from_files, data={"test": live["test"]}).scores["per_class"] == expected
    back_to_files = {"_target_": False, "root": scenes, "label_field": "classification"}
    assert evaluate(from_memory, data=back_to_files).scores["per_class"] == expected
    assert "live object" in refusal("eval", f"checkpoint={from_memory.checkpoint}")


@slow
def test_a_live_model_is_trained_in_place_again_and_again(tmp_path):
    network, seen = small_network(), []

    def loss(logits, labels):
        seen.append(len(labels))
        return nn.functional.cross_entropy(logits, labels)

    settings = {"model": network, "data": rods_and_balls(), "loss": [loss, "dice"], "optim": {"lr": 0.05}}
    for kind in ("nonlocal", "multihead", "none"):
        run = train("train.epochs=12", attention={"name": kind, "after": 1}, output=tmp_path / kind, **settings)
        torch.testing.assert_close(dict(network.state_dict()), stored(run.checkpoint)["model"], rtol=0, atol=0)
        assert sum(name.endswith("gamma") for name in network.state_dict()) == (kind != "none")
    assert run.score == 1
    assert len(seen) == 3 * (1 + 12 * 2)  # the trial step, and a step and a validation in each epoch
    with pytest.raises(UserError, match=r"Sequential.* live object"):
        Predictor(run.checkpoint)
    assert (
        next(
            iter(
                Predictor(tmp_path / "nonlocal/best.pt", model=small_network()).classify(Cloud(rods_and_balls()[1][0]))
            )
        )
        == "1"
    )


@slow
def test_a_run_stops_once_its_score_has_not_risen_and_can_go_on(tmp_path):
    settings = {"data": rods_and_balls(), "optim": {"lr": 1e-12}, "output": tmp_path, "resume": "auto"}
    for patience, epochs in (2, 3), (2, 3), (4, 5):
        run = train("train.epochs=9", f"train.patience={patience}", model=small_network(), **settings)
        assert len(curve(tmp_path, "val/accuracy")) == run.scores["training"]["steps"] == epochs
        assert run.scores["risen_at"] == 1


@slow
def test_a_class_keeps_its_name_and_a_sequence_names_its_classes(tmp_path):
    named = type("Named", (list,), {"classes": ["sphere", "rod"]})(rods_and_balls())
    run = train(
        *own_network([]),
        "train.epochs=1",
        data={"train": torch.utils.data.Subset(named, range(8)), "val": rods_and_balls(1)},
        optim={"_target_": torch.optim.Adamax},
        output=tmp_path,
    )
    assert list(run.scores["per_class"]) == ["sphere", "rod"]
    assert stored(run.checkpoint)["config"]["optim"]["_target_"] == "torch.optim.adamax.Adamax"


@slow
def test_a_live_model_keeps_its_blocks_but_not_its_frozen_parts(tmp_path):
    network = small_network()
    settings = {"model": network, "data": rods_and_balls(), "attention": {"after": 1, "block": {"latent": 1}}}
    train(
        "train.epochs=3",
        "train.average_decay=0.5",
        "train.validate_every=3",
        optim={"frozen": ["0"]},
        output=tmp_path / "a",
        **settings,
    )
    before = {name: value.item() for name, value in network.named_parameters() if name.endswith("gamma")}
    assert [value != 0 for value in before.values()] == [True]
    assert all(parameter.requires_grad for parameter in network.parameters())
    run = train("train.epochs=1", optim={"lr": 1e-12}, output=tmp_path / "b", **settings)
    assert {
        name: Predictor(run, model=small_network()).network.get_parameter(name).item() for name in before
    } == pytest.approx(before)


@slow
def test_scenes_take_their_classes_names_and_leave_out_torchs_ignored_label(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    scenes = type("Named", (list,), {"classes": ["roof", "floor"]})([(points, np.where(codes == 7, -100, codes == 2))])
    run = train(*TINY, "data=scenes", "train.epochs=1", data={"train": scenes, "val": scenes}, output=tmp_path)
    assert (list(run.scores["per_class"]), run.scores["count"]) == (["roof", "floor"], len(points) - 10)


def test_live_losses_that_differ_get_different_names():
    def names(*losses):
        return [LiveObjects().as_setting("loss", loss)["_target_"] for loss in losses]

    assert len(set(names(*(nn.CrossEntropyLoss(label_smoothing=share) for share in (0.1, 0.9, 0.1))))) == 2
    assert len(set(names(lambda x, y: x.mean(), lambda x, y: x.sum(), lambda x, y: 2 * x.sum()))) == 3


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        ([], {"model": {"_target_": small_network, "act": nn.ReLU}}, "act cannot be a type"),
        (["--help"], {}, "not a setting"),
        (["seed=0,1"], {}, "loop over"),
        ([], {"model": "resnet15"}, "choose among"),
        ([], {"train": {"epoch": 1}}, "Did you mean train.epochs"),
        ([], {"loss": ["dice", "hinge"]}, "a name among cross_entropy, dice, focal, lovasz"),
        ([], {"loss": nn.Linear(1, 1)}, "has parameters"),
        ([], {"data": iter([])}, "must give a sequence"),
        ([], {"data": [np.zeros((9, 3))]}, "must be a pair"),
        ([], {"data": [(np.zeros((9, 3)), np.zeros(9))]}, "add data=scenes"),
        (["data=scenes"], {"data": rods_and_balls(1)}, "train/0: A scene needs a number for each of its 80 points"),
        ([], {"data": [(np.zeros((9, 2)), 0)]}, r"train/0: .*\[rows, 3\]"),
    ],
)
def test_mistakes_are_user_errors(tmp_path, words, settings, message):
    with pytest.raises(UserError, match=message):
        train(*words, output=tmp_path, **settings)
