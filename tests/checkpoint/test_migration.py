"""Checkpoints and configs of earlier releases keep their meaning."""

from copy import deepcopy
from pathlib import Path

import pytest
import torch
import yaml

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.checkpoint.migration import migrate_checkpoint, migrate_config, without_added_keys
from sparse_nonlocal.checkpoint.state_dicts import metadata_of
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.errors import UserError
from tests.commands import stored

RELEASES = Path(__file__).parents[1] / "release"
RUNS = sorted(RELEASES.glob("runs_*/*"))
FIRST_SCENES = RELEASES / "runs_f74782a/scenes"


def config_of(*words, **options):
    return Composer("train", words, migrate_config, **options).compose()[1].resolve(TrainConfig)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_released_config_file_means_what_its_checkpoint_does(run):
    assert config_of(f"config={run / 'config.yaml'}") == load_checkpoint(run / "last.pt").config


def test_added_keys_repeat_the_released_run_and_not_todays_defaults():
    config = load_checkpoint(FIRST_SCENES / "last.pt").config
    data = config.data
    assert (data.height_version, data.mix_mode, data.split_by, data.splits) == (1, "overlay", "file", {})
    assert (".laz" in data.suffixes, ".e57" in data.suffixes) == (True, False)
    assert (config.task.name, config.loss.name) == ("semantic_segmentation", "cross_entropy")


def test_a_partial_file_gets_todays_defaults(tmp_path):
    (tmp_path / "my.yaml").write_text("data: {name: scenes, splits: null}")
    assert config_of(f"config={tmp_path / 'my.yaml'}") == config_of("data=scenes")


def test_a_users_option_from_an_earlier_release_still_composes(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.yaml").write_text(yaml.safe_dump(stored(FIRST_SCENES / "last.pt")["config"]["data"]))
    data = config_of("data=mine", "model=unet", config_dir=str(tmp_path)).data
    assert (data.height_version, data.splits) == (1, None)


@pytest.mark.parametrize("line", ["", "data=scenes", "model=minkunet optim=sgd loss=dice", "model=ptv3 optim=muon"])
def test_the_shipped_defaults_need_no_migration(line):
    defaults = Composer("train", line.split(), lambda values, _: values).compose()[1].defaults
    assert migrate_config(defaults, is_stored_run=True) == defaults


def test_a_present_checkpoint_is_left_as_it_is(object_run):
    content = stored(object_run / "best.pt")
    migrated = migrate_checkpoint(content)
    assert migrated.pop("config") == content.pop("config")
    assert all(migrated[key] is content[key] for key in migrated)


def test_the_stored_data_is_not_changed_in_place():
    content = stored(FIRST_SCENES / "last.pt")
    config = deepcopy(content["config"])
    migrated = migrate_checkpoint(content)
    assert content["config"] == config
    assert metadata_of(migrated["model"]).get("any.module") == {"assumed_cross": "git"}
    assert metadata_of(content["model"]).get("any.module") is None


def test_a_digest_sees_an_added_key_only_once_it_is_changed():
    data = {"kind": "scenes", "voxel_size": 0.5, "split_by": "file", "height_version": 1, "mix_mode": "merge"}
    assert list(without_added_keys(data)) == ["kind", "voxel_size", "mix_mode"]
    assert list(without_added_keys(data, since="0.2.0")) == ["kind", "voxel_size", "split_by", "mix_mode"]


@pytest.mark.parametrize("damage", [{"config": None}, {"config": {"data": 3}}, {"training": 3}, {"model": [1]}])
def test_a_damaged_released_checkpoint_is_a_user_error(damage, tmp_path):
    torch.save(stored(FIRST_SCENES / "last.pt") | damage, tmp_path / "damaged.pt")
    with pytest.raises(UserError, match="damaged"):
        load_checkpoint(tmp_path / "damaged.pt")
