"""Mistakes that show before the data set is prepared."""

import numpy as np
import pytest
import torch
from torch import nn

import sparse_nonlocal
from sparse_nonlocal.data.datasets.base import PointDataset
from sparse_nonlocal.errors import UserError
from tests.commands import on_objects, on_scenes, own_network, refusal, snl
from tests.toy_data import toy_scene, write_las


class Prepared(Exception):
    pass


@pytest.fixture(autouse=True)
def stop_at_preparation(monkeypatch):
    def stop(*_):
        raise Prepared

    monkeypatch.setattr(PointDataset, "_cached", stop)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("tiles"), np.random.default_rng(0)
    for number in range(8):
        write_las(root / f"train/{number}.las", *toy_scene(random, 300), gps_time=random.random(300))
    return root


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("data.label_field=kind", "No file has a field `kind`"),
        ("data.label_field=gps_time", "Labels must be whole numbers"),
        ("data.label_field=null", "has no label file"),
        ("data.features=[warmth]", "No file has a field `warmth`"),
    ],
)
def test_wrong_fields(tiles, tmp_path, word, message):
    assert message in refusal("train", *on_scenes(tiles), word, f"output={tmp_path}")


def test_a_network_with_the_wrong_kind_of_output(tiles, tmp_path):
    words = [*own_network(on_scenes(tiles)), "model.gives=pair"]
    assert "It returned a tuple" in refusal("train", *words, f"output={tmp_path}")


def test_a_block_after_a_module_that_does_not_exist(objects, tmp_path):
    words = [*own_network(on_objects(objects)), "attention.after=[dwon]"]
    assert "attention.after" in refusal("train", *words, f"output={tmp_path}")


def train_with(loss, root, output, **data):
    data |= {"name": "scenes", "root": root, "label_field": "classification"}
    sparse_nonlocal.train("model.widths=[8]", "model.depths=[1]", "attention=none", data=data, loss=loss, output=output)


def test_a_loss_that_cannot_be_differentiated(tiles, tmp_path):
    with pytest.raises(RuntimeError, match="inplace"):
        train_with(lambda logits, labels: logits.exp().mul_(2).mean(), tiles, tmp_path)


def test_weights_may_name_a_class_that_one_file_lacks(tiles, tmp_path):
    with pytest.raises(Prepared):
        snl("train", *on_scenes(tiles), "train.class_weights={9:2}", f"output={tmp_path}")


def test_a_loss_for_more_classes_than_one_file_has_is_refused_only_if_all_are_known(tiles, tmp_path):
    with pytest.raises(Prepared):
        train_with(nn.CrossEntropyLoss(torch.ones(9)), tiles, tmp_path)
    with pytest.raises((RuntimeError, UserError), match="weight"):
        train_with(nn.CrossEntropyLoss(torch.ones(9)), tiles, tmp_path, classes={"a": [2], "b": [6]})
