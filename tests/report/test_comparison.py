"""Rows and baselines, for made-up scores."""

from pathlib import Path

import pytest

from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.comparison import Run, compare


def runs(scores):
    composers = [Composer("train", words.split(), migrate_config) for words in scores]
    configs = [composer.compose()[1].resolve(TrainConfig) for composer in composers]
    return [Run(Path(), config, score) for config, score in zip(configs, scores.values(), strict=True)]


def rows(comparison):
    return {variant.label: variant.differences for variant in comparison.variants}


def test_a_sweep_of_rates_is_named_by_the_rate():
    sweep = runs({"optim.lr=0.01": 5, "optim.lr=1e-4": 1, "optim.lr=0.001": 2})
    assert compare(sweep)[1:] == ("settings", "optim.lr=0.0001")
    assert rows(compare(sweep)) == {"optim.lr=0.0001": [], "optim.lr=0.001": [1], "optim.lr=0.01": [4]}
    assert rows(compare(sweep, "optim.lr=1e-2")) == {
        "optim.lr=0.0001": [-4],
        "optim.lr=0.001": [-3],
        "optim.lr=0.01": [],
    }
    with pytest.raises(UserError, match=r"no run has optim.lr=3.*\n  optim.lr=0.0001"):
        compare(sweep, "optim.lr=3")


def test_each_row_of_a_grid_meets_the_baseline_that_is_otherwise_like_it():
    grid = runs({f"attention={a} model=resnet{m}": m + len(a) for a in ("nonlocal", "none") for m in (14, 18)})
    plain, attending = ([f"{kind} model=resnet{m}" for m in (14, 18)] for kind in ("none", "nonlocal"))
    assert rows(compare(grid)) == dict(zip(plain + attending, [[], [], [4], [4]], strict=True))
    assert list(rows(compare(grid, "model=resnet18")).values()) == [[-4], [], [-4], []]
    assert list(rows(compare(grid, "nonlocal model=resnet18")).values()) == [[-8], [-4], [-4], []]


def test_losses_and_a_users_options_name_rows_too():
    assert set(rows(compare(runs({"loss=focal": 1, "loss=[dice,lovasz]": 2})))) == {"loss=focal", "loss=dice+lovasz"}
    own = runs({f"model._target_=a.Net model.width={width}": width for width in (16, 8)})
    assert rows(compare(own)) == {"model.width=8": [], "model.width=16": [8]}
