"""What a run takes from its checkpoint, and what from the user."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml
from torch import nn

from sparse_nonlocal.checkpoint.fine_tuning import head_of, load_fitting_weights
from sparse_nonlocal.checkpoint.migration import migrate_config
from tests.commands import metrics, refusal, snl, stored

RUN = Path(__file__).parents[1] / "release/runs_f74782a/scenes"
SOURCE = f"init_from={RUN / 'best.pt'}"
BEFORE = migrate_config(yaml.safe_load((RUN / "config.yaml").read_text()), is_stored_run=True)


@pytest.fixture
def shown(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def show(*words, file=None):
        if file:
            Path("my.yaml").write_text(file)
        snl("train", *words, *(["config=my.yaml"] if file else []), "--cfg", "job")
        return yaml.safe_load(capsys.readouterr().out)

    return show


@pytest.mark.slow
def test_new_classes_get_a_new_head_and_all_else_stays(scenes, tmp_path):
    words = [SOURCE, f"data.root={scenes}", "data.classes={toit:[6],sol_végétalisé:[2]}", "optim.lr=1e-12"]
    snl("train", *words, "train.epochs=1", "train.class_weights={sol_végétalisé:2}", f"output={tmp_path}")
    before, after = stored(RUN / "best.pt"), stored(tmp_path / "last.pt")
    assert (after["classes"], after["codes"]) == (["toit", "sol_végétalisé"], [6, 2])
    changed = {"root": str(scenes), "classes": {"toit": [6], "sol_végétalisé": [2]}}
    changed |= {"splits": None, "split_by": "auto", "crop_at_labels": True}  # as by default, for another root
    assert after["config"]["data"] == BEFORE["data"] | changed
    assert (after["config"]["model"], after["config"]["attention"]) == (BEFORE["model"], BEFORE["attention"])
    assert not torch.allclose(before["model"]["head.weight"], after["model"]["head.weight"], atol=0.01)
    torch.testing.assert_close(before["model"]["encoder.stem.0.kernel"], after["model"]["encoder.stem.0.kernel"])


@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["data.classes={a:[2],b:[6]}"], None),
        (["+data.classes={a:[2],b:[6]}"], None),
        (["data=scenes", """data.classes={"a": [2], 'b': [6]}"""], None),
        (["~data.classes.ground", "~data.classes.roof", "+data.classes.a=[2]", "data.classes.b=[6]"], None),
        ([], "data: {classes: {a: [2], b: [6]}}"),
        ([], "data: {name: scenes, classes: {a: [2], b: [6]}}"),
        ([], "model: unet\nattention: nonlocal\ndata: {kind: scenes, classes: {a: [2], b: [6]}}"),
    ],
)
def test_only_what_is_named_changes(shown, words, file):
    config = shown(SOURCE, *words, file=file)
    assert config["data"] == BEFORE["data"] | {"classes": {"a": [2], "b": [6]}}
    assert (config["model"], config["attention"]) == (BEFORE["model"], BEFORE["attention"])
    assert config["train"]["class_balance"] == "auto" != BEFORE["train"]["class_balance"]


def test_a_value_counts_as_named_even_if_it_is_the_default(shown):
    config = shown(SOURCE, file="attention: {block: {latent: 8}}\nmodel: {stem_width: 32}")
    assert (config["attention"]["block"]["latent"], config["model"]["stem_width"]) == (8, 32)
    assert config["model"]["widths"] == BEFORE["model"]["widths"]


def test_the_file_may_name_the_checkpoint(shown):
    assert shown(file=f"init_from: {RUN / 'best.pt'}")["data"] == BEFORE["data"]


@pytest.mark.parametrize(("words", "file"), [(["attention=multihead"], None), ([], "attention: {name: multihead}")])
def test_another_option_starts_from_its_own_defaults(shown, words, file):
    assert shown(SOURCE, *words, file=file)["attention"] == shown("attention=multihead")["attention"]


def test_a_mapping_replaces_a_files_unless_it_is_added(shown):
    assert shown("config=lidarhd", "data.classes={ground:[2],building:[6]}")["data"]["classes"].keys() == {
        "ground",
        "building",
    }
    assert len(shown("config=lidarhd", "+data.classes={water:[9]}")["data"]["classes"]) == 7


def test_the_head_of_any_model_is_found():
    def model_for(classes):
        return nn.Sequential(nn.Linear(3, 2), nn.Linear(2, classes))

    old, new = model_for(2), model_for(2)
    load_fitting_weights(new, old.state_dict(), head_of(model_for, 2))
    assert [torch.equal(a, b) for a, b in zip(old.parameters(), new.parameters(), strict=True)] == [1, 1, 0, 0]


@pytest.fixture
def damaged(tmp_path):
    def damage(*names):
        run = shutil.copytree(RUN, tmp_path / "run")
        for name in names:
            (run / name).write_bytes((run / name).read_bytes()[:-100])
        return run

    return damage


@pytest.mark.slow
@pytest.mark.parametrize("name", ["last.pt", "best.pt"])
def test_a_damaged_checkpoint_names_a_command_that_repairs_the_run(damaged, scenes, name):
    run = damaged(name)
    remains = (run / name).read_bytes()
    advice = refusal("train", f"resume={run / name}").splitlines()[-1].split()
    assert advice == refusal("eval", f"checkpoint={run / name}").splitlines()[-1].split()
    snl("train", *advice[1:], f"data.root={scenes}")
    torch.testing.assert_close(stored(run / name)["model"], stored(RUN / name)["model"])
    assert (run / f"{name}.damaged").read_bytes() == remains
    assert metrics(run)["epoch"] == 10


@pytest.mark.slow
def test_best_is_resumed_in_place_only_if_last_is_of_no_use(damaged, scenes):
    run = damaged()
    words = [f"resume={run / 'best.pt'}", f"data.root={scenes}"]
    assert "resume=auto" in refusal("train", *words)
    (run / "last.pt").unlink()
    snl("train", *words)
    assert stored(run / "last.pt")["training"]["progress"] == stored(RUN / "best.pt")["training"]["progress"]


def test_a_run_with_both_damaged_is_not_started_over(damaged):
    run = damaged("last.pt", "best.pt")
    assert "another output" in refusal("train", "resume=auto", f"output={run}")
    assert "resume=auto" not in refusal("train", f"output={run}")
