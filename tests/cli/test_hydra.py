"""Hydra's flags, and its real plugins."""

from pathlib import Path

import pytest
import yaml

from sparse_nonlocal import __version__
from sparse_nonlocal.config.presets import GROUPS, shipped_options
from tests.commands import MODULES, finish, metrics, on_objects, refusal, snl, start, stored

CHECKPOINT = Path(__file__).parents[1] / "release/runs_f74782a/scenes/best.pt"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", MODULES)
def test_the_version_is_ours(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        snl(command, "--version")
    assert capsys.readouterr().out == f"sparse_nonlocal {__version__}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", [*MODULES, *(f"train {group}={name}" for group in GROUPS for name in shipped_options(group))]
)
def test_help_explains_each_key(line, capsys):
    snl(*line.split(), "--help")
    listing = capsys.readouterr().out.partition("\nKeys")[2].partition("\n\n")[2].partition("\nFlags")[0]
    assert ("kind" if line == "inspect" else "device") in yaml.safe_load(listing)
    keys = [line for line in listing.splitlines() if line and not line.lstrip().startswith("- ")]
    assert [key for key in keys if " # " not in key and not key.endswith(":")] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "--config-dir conf model=mine seed=7",
        "seed=7 -cd conf model=mine",
        "--config-dir=conf config=trial",
        "--config-dir conf +experiment=hydra_style",
        "--config-dir conf --config-name whole",
    ],
)
def test_a_folder_of_the_users_configs(words, capsys):
    files = {
        "model/mine": "defaults: [resnet14, _self_]\nname: mine\nstem_width: 5",
        "experiment/trial": "model: mine\nseed: 7",
        "experiment/hydra_style": "# @package _global_\ndefaults:\n  - override /model: mine\nseed: 7",
        "whole": "defaults:\n  - train\n  - override model: mine\n  - _self_\nseed: 7",
    }
    for name, text in files.items():
        Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
        Path("conf", f"{name}.yaml").write_text(text)
    for source in ([], [f"init_from={CHECKPOINT.parents[1]}/objects/best.pt"]):
        snl("train", *words.split(), *source, "--cfg", "job")
        config = yaml.safe_load(capsys.readouterr().out)
        assert (config["model"]["stem_width"], config["model"]["depths"], config["seed"]) == (5, [1, 1, 1, 1], 7)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--cfg=job", "--help"])
def test_a_preview_refuses_what_the_job_would(flag):
    assert "Did you mean train.epochs?" in refusal("train", "train.epoch=1", flag)
    assert "Did you mean model.stem_width?" in refusal("train", "model.stem_widht=8", flag)
    assert "train.epochs='abc'" in refusal("train", "train.epochs=abc", flag)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("config=lidarhd --info defaults", "data/scenes"),
        ("optim=sgd --hydra-help", "hydra/launcher"),
        ("-sc install=bash", "hydra_bash_completion"),
        ("seed=5 hydra.sweep.dir=seed${seed} --cfg all --resolve -p hydra.sweep", "dir: seed5"),
    ],
)
def test_hydras_other_flags_see_the_users_settings(words, shown, capsys):
    snl("train", *words.split())
    assert shown in capsys.readouterr().out


def test_a_key_without_a_value_can_be_shown(capsys):
    snl("train", "--cfg", "job", "-p", "train.epochs")
    assert capsys.readouterr().out == "null\n"


def test_class_names_in_any_script(capsys):
    classes = """{bâtiment:[6], 地面:[2], "cours d'eau":[9], végétation basse:[3]}"""
    snl("train", "data=scenes", f"data.classes={classes}", "data.classes.forêt=[5]", "-c", "job", "-p", "data.classes")
    assert list(yaml.safe_load(capsys.readouterr().out)) == [
        "bâtiment",
        "地面",
        "cours d'eau",
        "végétation basse",
        "forêt",
    ]


@pytest.mark.slow
def test_a_sweep_may_vary_a_key_that_only_the_checkpoint_has(scenes):
    words = [f"init_from={CHECKPOINT}", f"data.root={scenes}", "train.epochs=1"]
    snl("train", "-m", *words, "data.max_voxels=3000,4000", "output=sweep")
    assert stored("sweep/data.max_voxels=4000/last.pt")["config"]["data"]["max_voxels"] == 4000


def test_a_sweep_under_torchrun_is_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "torchrun" in refusal("train", "--multirun", "seed=0,1")


@pytest.mark.slow
def test_optuna_seeks_the_best_validation_score(objects):
    search = {"n_trials": 6, "n_jobs": 1, "sampler": {"seed": 1}, "params": {"optim.lr": "choice(1e-9, 0.02, 1e30)"}}
    Path("search.yaml").write_text(yaml.safe_dump({"hydra": {"mode": "MULTIRUN", "sweeper": search}}))
    words = [word for word in on_objects(objects) if not word.startswith("optim.lr")]
    words += ["config=search.yaml", "hydra/sweeper=optuna", "train.epochs=6", "output=search"]
    assert "Best parameters" in finish(start("train", *words))
    runs = list(Path("search").glob("*_optim.lr=*"))
    scores = {run.name: metrics(run)["accuracy"] for run in runs if (run / "metrics.json").exists()}
    result = yaml.safe_load(Path("search/optimization_results.yaml").read_text())
    assert len(scores) < len(runs) == 6  # the search outlives a trial that diverges
    assert min(scores.values()) < max(scores.values()) == result["best_value"]
    assert result["best_params"] == {"optim.lr": 0.02}
    assert "holds a search already" in refusal("train", *words)


@pytest.mark.slow
def test_optuna_seeks_the_lowest_loss_of_a_task_that_minimizes(objects):
    words = [word for word in on_objects(objects) if not word.startswith("optim.lr")]
    words += ["model=unet", "task._target_=tests.tasks.custom.Denoising", "optim.lr=choice(1e-9,0.02)"]
    search = [f"hydra.sweeper.{setting}" for setting in ("n_trials=4", "n_jobs=1", "sampler.seed=1")]
    snl("train", "-m", *words, "train.epochs=3", "hydra/sweeper=optuna", *search, "output=search")
    losses = [metrics(run)["loss"] for run in Path("search").glob("*_optim.lr=*")]
    result = yaml.safe_load(Path("search/optimization_results.yaml").read_text())
    assert max(losses) > min(losses) == -result["best_value"]


@pytest.mark.slow
def test_submitit_keeps_its_logs_and_carries_a_mistake_back(objects):
    words = ["-m", *on_objects(objects), "hydra/launcher=submitit_local", "train.epochs=1"]
    finish(start("train", *words, "seed=0,1", "output=sweep"))
    assert [stored(f"sweep/seed={seed}/best.pt")["config"]["seed"] for seed in (0, 1)] == [0, 1]
    assert ["Epoch 1/1" in log.read_text() for log in Path("sweep/.submitit").rglob("*.out")] == [True, True]

    errors = start("train", *words, "train.epoch=1", "output=wrong").communicate()[1]
    assert "Did you mean train.epochs?" in errors
    assert "Traceback" not in errors
