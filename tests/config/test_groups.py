"""The `task` group, and the registration of models."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import sparse_nonlocal.models
from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.checkpoint.start import find_start
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.config.live import LiveObjects
from sparse_nonlocal.config.model import NETWORKS, Registration
from sparse_nonlocal.config.paths import paths_of
from sparse_nonlocal.config.targets import resolve
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.building import build_model
from sparse_nonlocal.tasks.registry import task_class
from tests.commands import refusal, snl, stored

CHECKPOINT = Path(__file__).parents[1] / "release/runs_cfcfb88/objects/last.pt"
CUSTOM_TASK = {"_target_": "my.Task", "ratio": 0.5}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config_of(*words, **options):
    _, request = Composer("train", words, migrate_config, **options).compose()
    return find_start(paths_of(request)).resolve(request)


@pytest.mark.parametrize(("data", "task"), [("folder", "classification"), ("s3dis", "semantic_segmentation")])
def test_the_default_task_follows_from_the_data_and_is_stored_by_name(data, task):
    assert config_of(f"data={data}").model_dump()["task"] == {"name": task}


def test_a_custom_task_is_given_on_the_command_line_in_a_file_or_as_a_live_class():
    Path("my.yaml").write_text(f"task: {CUSTOM_TASK}")
    for words in ["task._target_=my.Task", "task.ratio=0.5"], ["config=my.yaml"]:
        assert config_of(*words).task.target == CUSTOM_TASK

    class Local:
        pass

    with (live := LiveObjects()).supplied():
        task = config_of("task.ratio=0.5", keywords={"task": live.as_setting("task", Local)}).task
        assert (resolve(task.target), task.ratio) == (Local, 0.5)


def test_a_task_is_inherited_on_resume_with_trust_and_not_by_fine_tuning():
    content = stored(CHECKPOINT)
    content["config"]["task"] = CUSTOM_TASK
    torch.save(content, "custom.pt")
    with pytest.raises(UserError, match=r"my\.Task.*trust_code=true"):
        config_of("resume=custom.pt")
    assert config_of("resume=custom.pt", "trust_code=true").task.target == CUSTOM_TASK
    assert config_of("init_from=custom.pt").task.label == "classification"


@pytest.mark.parametrize(
    ("words", "advice"), [("data=scenes data.root=. model=resnet14", "model=unet"), ("model=unet", "model=resnet14")]
)
def test_a_network_that_does_not_fit_the_task_is_refused(words, advice):
    with pytest.raises(UserError, match=f"Use {advice}"):
        task_class(config_of(*words.split()))


class Linear(nn.Linear):
    def __init__(self, engine, in_channels, num_classes, *, bias: bool = True):
        super().__init__(in_channels, num_classes, bias)


def test_a_model_takes_a_class_a_yaml_file_and_one_registration(monkeypatch, capsys):
    monkeypatch.setattr(sparse_nonlocal.models, "Linear", Linear, raising=False)
    monkeypatch.setitem(NETWORKS, "linear", Registration("Linear", per_point=False))
    Path("model").mkdir()
    Path("model/linear.yaml").write_text("name: linear\nnetwork: linear\nbias: true")

    config = config_of("model=linear", "model.bias=false", "attention=none", config_dir=".")
    model = build_model(config, config, torch.device("cpu"), 3, 5)
    assert (model.weight.shape, model.bias) == ((5, 3), None)
    assert "model.bias='maybe'" in refusal("train", "-cd", ".", "model=linear", "model.bias=maybe")
    snl("train", "-cd", ".", "--help")
    assert "linear, minkunet" in capsys.readouterr().out


@pytest.mark.slow
def test_the_predictor_runs_without_hydra():
    code = "import sys; sys.modules['hydra'] = None; from sparse_nonlocal.predict import Predictor\n"
    subprocess.run([sys.executable, "-c", f"{code}Predictor({str(CHECKPOINT)!r})"], check=True)


def test_a_key_of_scenes_names_the_option_that_has_it():
    with pytest.raises(UserError, match=r"data\.label_field is for scenes.*Add data=scenes"):
        config_of("data.label_field=classification")
