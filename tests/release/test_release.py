"""What each release documented, and what users stored with it. The files beside this one are never regenerated.

Each release's own code wrote them. Their paths were then made neutral, cfcfb88's pictures were left out, and the lists
of names were cut to those that the release's docs show.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from scripts.defaults_study import OLD
from sparse_nonlocal.data import Cloud
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import curve, metrics, snl, stored, table
from tests.release.surface import config_keys, public_names
from tests.toy_data import toy_object

HERE = Path(__file__).parent
CHECKPOINTS = {"f74782a": HERE / "format_1", "cfcfb88": HERE / "checkpoints_cfcfb88"}
RUNS = {release: HERE / f"runs_{release}" for release in CHECKPOINTS}
SURFACES = {release: json.loads((HERE / f"{release}.json").read_text()) for release in CHECKPOINTS}
# Each default that was changed on purpose, as (key, released value, present value). CHANGELOG.md explains them.
CHANGED_DEFAULTS = [
    ("data.split_by", "name", "auto"),
    ("neighbours", False, "auto"),
    ("train.attention_point", 0, None),
    *((key, value, "auto") for old in OLD.values() for key, value in old.items() if "." in key),
    *(("model.attention_stages", stages, "auto") for stages in ([2, 3], [3, 4])),
    *((key, None, "auto") for key in ("data.label_field", "train.batch_size", "optim.rates")),
    *((f"optim.{key}", value, "auto") for key, value in {"lr": 0.003, "warmup": 0.15, "momentum": 0.9}.items()),
    ("optim.name", "adamw", "auto"),
    ("loss.name", "cross_entropy", "auto"),
    ("data.max_voxels", 1_280_000, 2_080_000),  # of config=minkunet_semantickitti, which takes whole scans
]
# Each parameter that was renamed on purpose, by its function. CHANGELOG.md explains these too.
RENAMED_PARAMETERS = {
    "engine.CoordinateManager.get_coordinates": {"key": "coords_key_or_tensor_strides"},
    "engine.CoordinateManager.size": {"key": "coordinate_map_key"},
    "engine.CoordinateManager.stride": {"key": "coordinate_map_key"},
}

each_release = pytest.mark.parametrize("release", CHECKPOINTS)
each_task = pytest.mark.parametrize("task", ["objects", "scenes"])


def accepts_the_same_calls(released, present):
    """Parameters may be added, if they have defaults and move no other."""
    positional = [parameter for parameter in released if not parameter.startswith(("keyword ", "**"))]
    added = [parameter for parameter in present if parameter not in released]
    in_place = present[: len(positional)] == positional
    return in_place and set(released) <= set(present) and all("=" in new or new.startswith("*") for new in added)


@each_release
def test_every_released_name_takes_the_same_arguments(release):
    present = public_names()
    released = {name: parameters for name, parameters in SURFACES[release].items() if not name.startswith("snl ")}
    for name, renamed in RENAMED_PARAMETERS.items():
        released[name] = [renamed.get(parameter, parameter) for parameter in released[name]]
    assert [name for name in released if name not in present] == []
    assert [n for n, old in released.items() if old is not None and not accepts_the_same_calls(old, present[n])] == []
    assert issubclass(UserError, ValueError)


@pytest.mark.parametrize(
    ("present", "accepted"),
    [
        (["a", "b=1", "c=2"], True),
        (["a", "c=2", "b=1"], False),
        (["a", "b=2"], False),
        (["a", "b=1", "keyword c"], False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(present, accepted):
    assert accepts_the_same_calls(["a", "b=1"], present) == accepted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "line"), [(release, name) for release, names in SURFACES.items() for name in names if " " in name]
)
def test_every_released_key_is_there_with_its_default_or_a_deliberate_change(release, line):
    released, present = SURFACES[release][line], config_keys(line.removeprefix("snl "))
    assert [key for key in released if key not in present] == []
    changes = [(key, default, present[key]) for key, default in released.items() if present[key] != default]
    assert [change for change in changes if change not in CHANGED_DEFAULTS] == []


@each_release
def test_a_released_checkpoint_gives_its_predictions(release):
    folder = CHECKPOINTS[release]
    expected = json.loads((folder / "expected.json").read_text())
    found = Predictor(folder / "objects.pt", device="cpu").classify(Cloud(np.array(expected["object"])))
    assert found == pytest.approx(expected["probabilities"], abs=1e-4)
    scene = np.array(expected["scene"])
    cloud = Cloud(scene[:, :3], {"intensity": scene[:, 3]})
    assert Predictor(folder / "scenes.pt", device="cpu").segment(cloud).tolist() == expected["codes"]


@pytest.mark.slow
@each_release
@each_task
def test_a_released_checkpoint_resumes(release, task, request, tmp_path):
    data = f"data.root={request.getfixturevalue(task)}"
    snl("train", f"resume={CHECKPOINTS[release] / task}.pt", data, "train.epochs=21", f"output={tmp_path}")
    assert metrics(tmp_path)["epoch"] == 21


@pytest.mark.slow
@each_release
@each_task
def test_a_released_config_gives_the_released_losses(release, task, request, tmp_path):
    run, root = RUNS[release] / task, request.getfixturevalue(task)
    snl("train", f"config={run / 'config.yaml'}", f"data.root={root}", f"output={tmp_path}")
    before, now = (np.array(curve(folder, "train/loss")) for folder in (run, tmp_path))
    assert len(now) == len(before) >= 20
    np.testing.assert_allclose(now[:10], before[:10], rtol=1e-3)  # another CPU rounds otherwise, and that adds up

    config = yaml.safe_load((run / "config.yaml").read_text())
    config["data"] |= {"root": str(root), "splits": {}}  # which now says that lists of splits are not used
    repeated = yaml.safe_load((tmp_path / "config.yaml").read_text())
    for name, section in config.items():  # later keys come on top
        assert section == (
            {key: repeated[name][key] for key in section} if isinstance(section, dict) else repeated[name]
        )
    assert metrics(tmp_path).keys() >= metrics(run).keys()
    assert stored(tmp_path / "last.pt")["fingerprints"] == stored(run / "last.pt")["fingerprints"]


@pytest.mark.slow
@each_release
@each_task
def test_a_released_run_is_scored_reported_and_continued(release, task, request, tmp_path):
    run, data = shutil.copytree(RUNS[release] / task, tmp_path / "run"), f"data.root={request.getfixturevalue(task)}"
    snl("eval", f"checkpoint={run / 'best.pt'}", data, "split=val")
    assert metrics(run / "eval_val")["miou"] == pytest.approx(metrics(run)["miou"], abs=2e-3)
    snl("report", f"runs={run}", data)
    assert "| nonlocal | 1 |" in (run / "report_val/report.md").read_text()

    before = curve(run, "train/loss")
    snl("train", "resume=auto", f"output={run}", data, "train.epochs=11")
    assert curve(run, "train/loss")[: len(before)] == before
    assert len(curve(run, "train/loss")) == metrics(run)["training"]["steps"] == len(before) * 11 // 10


@each_task
def test_a_released_evaluation_is_repeated(task, request, tmp_path):
    released, root = RUNS["cfcfb88"] / task, request.getfixturevalue(task)
    run = shutil.copytree(released, tmp_path / "run")
    snl("eval", f"checkpoint={run / 'best.pt'}", f"data.root={root}", f"output={tmp_path / 'scores'}")
    before, now = metrics(released / "eval_test"), metrics(tmp_path / "scores")
    assert now.keys() >= before.keys()
    assert (now["count"], now["miou"]) == (before["count"], pytest.approx(before["miou"], abs=2e-3))


def write_drives(root):
    """What drives.pt learned from. Its release drew files, whatever their folder, and passed over the list."""
    random = np.random.default_rng(0)
    for name in ("cube", "pole"):
        for number in range(12):
            (folder := root / name / f"scan_{number // 3}").mkdir(parents=True, exist_ok=True)
            np.savetxt(folder / f"{name}_{number}.xyz", toy_object(name, random))
    (root / "test.txt").write_text("cube_0\npole_0\n")
    return root


@pytest.mark.slow
def test_a_released_run_keeps_its_drawn_splits_and_new_data_gets_its_own(tmp_path):
    released, data = CHECKPOINTS["cfcfb88"] / "drives.pt", f"data.root={write_drives(tmp_path / 'data')}"

    def tested_with(checkpoint):
        snl(
            "eval", f"checkpoint={checkpoint}", data, f"output={(folder := tmp_path / checkpoint.parent.stem / 'eval')}"
        )
        return sorted(Path(row["file"]).stem for row in table(folder / "files.csv"))

    (config := tmp_path / "config.yaml").write_text("data: {splits: null}")  # as in the run's own
    snl("train", f"resume={released}", f"config={config}", data, "train.epochs=2", f"output={tmp_path / 'resumed'}")
    assert stored(tmp_path / "resumed/last.pt")["fingerprints"] == stored(released)["fingerprints"]
    assert tested_with(released) == tested_with(tmp_path / "resumed/last.pt") == ["cube_1", "pole_0"]

    snl("train", f"init_from={released}", data, "device=cpu", "train.epochs=1", f"output={tmp_path / 'tuned'}")
    assert tested_with(tmp_path / "tuned/last.pt") == ["cube_0", "pole_0"]
    assert stored(tmp_path / "tuned/last.pt")["config"]["data"]["split_by"] == "auto"


@pytest.mark.slow
def test_a_released_run_goes_on_without_files_that_its_release_could_not_read(scenes, tmp_path, capsys):
    run, root = (
        shutil.copytree(RUNS["f74782a"] / "scenes", tmp_path / "run"),
        shutil.copytree(scenes, tmp_path / "data"),
    )
    (root / "train/terrain.asc").write_text("ncols 1\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n5\n")
    snl("train", "resume=auto", f"output={run}", f"data.root={root}", "train.epochs=11")
    assert "1 not among data.suffixes: train/terrain.asc" in capsys.readouterr().err
