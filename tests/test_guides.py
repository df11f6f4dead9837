"""The guides to the tasks, and to a user's own network, loss and data. Each block runs as it stands."""

import csv
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.utils.spreadsheet import write_csv
from tests.commands import TINY, metrics, predict, snl, stored, table
from tests.toy_data import ROOF, toy_scene, write_boxes, write_las

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = pytest.mark.slow


def blocks(page, language):
    """Those that start with a file's name are saved under it, and the others returned."""
    others = []
    for block in re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        if name := re.match(r"# (\w+\.\w+)\n", block):
            Path(name[1]).write_text(block)
        else:
            others.append(block)
    return others


def test_from_a_networks_own_file_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    python, _, (shell,) = (blocks("own-network.md", language) for language in ("python", "yaml", "sh"))
    subprocess.run(["sh", "-ec", shell], check=True)
    subprocess.run([sys.executable, "-c", "\n".join(python)], check=True)

    plain, attending = csv.DictReader(Path("runs/sweep/report_val/report.csv").read_text().splitlines())
    assert [(row["variant"], row["seeds"]) for row in (plain, attending)] == [("none", "2"), ("nonlocal", "2")]
    assert int(attending["parameters"]) > int(plain["parameters"])
    assert float(attending["difference"]) == pytest.approx(float(attending["mean"]) - float(plain["mean"]))
    assert metrics(Path("runs/live/eval_test"))["count"] == 180


def test_the_settings_for_losses_optimizers_and_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert blocks("extending.md", "python") == []
    *losses, optim, data = blocks("extending.md", "yaml")
    for number, loss in enumerate(losses):
        Path("all.yaml").write_text(loss + optim + data)
        snl("train", "config=all.yaml", *TINY, "train.epochs=2", f"output={number}")
        assert list(metrics(Path(str(number)))["per_class"]) == ["ball", "rod"]


def test_pretraining_on_masked_features_and_fine_tuning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert blocks("custom-tasks.md", "python") == blocks("custom-tasks.md", "yaml") == []
    assert len(Path("masked.py").read_text().splitlines()) < 60
    random = np.random.default_rng(0)
    for name in ("train/a", "train/b", "val/c", "test/d"):
        points, codes = toy_scene(random)
        fields = {"intensity": np.where(codes == ROOF, 900, 100), "return_number": 1 + (codes != ROOF)}
        write_las(Path(f"tiles/{name}.laz"), points, codes, **fields)
        write_las(Path(f"unlabelled_tiles/{name}.laz"), points, 0 * codes, **fields)

    (shell,) = blocks("custom-tasks.md", "sh")
    pretraining, tuning = (line.split()[1:] for line in shell.splitlines())
    small = [*TINY, "data.voxel_size=0.5", "data.max_voxels=1500", "optim.lr=0.02"]
    snl("train", *pretraining, *small, "train.epochs=20", "train.validate_every=10")
    assert metrics(Path("runs/pretrained"))["loss"] < 0.2  # the fields' means would give 2/3
    predict(Path("runs/pretrained"), "tiles/test", "out", "trust_code=true")
    assert "predicted_intensity" in read_cloud("out/d.laz").fields

    snl("train", *tuning, "train.epochs=30", "train.validate_every=30", "optim.lr=0.02", "optim.frozen=[encoder.stem]")
    before, after = (stored(f"runs/{name}/best.pt")["model"] for name in ("pretrained", "fine_tuned"))
    assert all(torch.equal(before[key], after[key]) for key in before if key.startswith("encoder.stem"))
    assert "newly initialized: head" in capsys.readouterr().out
    assert metrics(Path("runs/fine_tuned"))["miou"] > 0.9


def run_guide(page, small):
    """Run a guide's commands, with a small network and few steps."""
    for line in "".join(blocks(page, "sh")).splitlines():
        command, *words = line.removeprefix("snl-").split()
        snl(command, *words, *([*TINY, *small] if command == "train" else []))


def test_instance_segmentation(domes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(domes, "bins")
    Path("new_bins").mkdir()
    shutil.copy("bins/test/5.laz", "new_bins/first.laz")
    run_guide("instances.md", ["train.steps=40", "train.validate_every=99", "data.max_voxels=3000", "optim.lr=0.02"])
    exec(*blocks("instances.md", "python"))
    assert f"There are {len(table(Path('found/instances.csv')))} objects." in capsys.readouterr().out
    assert metrics(Path("runs/bins/eval_test"))["true_instances"] == 16
    assert list(metrics(Path("runs/panoptic"))["per_class"]) == ["2", "6"]
    assert Path("first.html").exists()


def test_regression(domes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(domes, "plots")
    shutil.copytree(domes / "test", "new_plots")
    header = blocks("regression.md", "text")[0].splitlines()[0].split(",")
    write_csv(Path("stones/values.csv"), [header, *write_boxes(Path("stones"), 20)])
    write_boxes(Path("new_stones"), 2)
    assert blocks("regression.md", "yaml") == []
    run_guide("regression.md", ["train.steps=3", "config=turning.yaml"])
    assert read_cloud("predicted/5.laz").fields["predicted_depth"].mean() == pytest.approx(5100, abs=200)
    assert list(table(Path("weighed/predictions.csv"))[0]) == ["file", "predicted_volume", "predicted_mass"]
    assert metrics(Path("runs/stones/eval_test"))["count"] == 2
