"""Running the commands, in this process or in their own, on tiny networks."""

import csv
import importlib
import json
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MODULES = {"eval": "evaluate", "inspect": "inspection"} | {
    command: command for command in ("train", "predict", "view", "report", "export")
}
TINY = ["device=cpu", "model.stem_width=8", "model.widths=[8,16]", "model.depths=[1,1]", "model.attention_stages=[2]"]


def on_objects(root):
    return [*TINY, "data=folder", f"data.root={root}", "data.voxel_size=0.2", "train.batch_size=5", "optim.lr=0.02"]


def on_scenes(root):
    data = ["data=scenes", f"data.root={root}", "data.label_field=classification", "data.ignore=[7]"]
    sizes = ["data.voxel_size=0.5", "data.max_voxels=1500", "data.tile_overlap=8"]
    return [*TINY, *data, *sizes, "data.features=[offset,height,intensity]", "optim.lr=0.02"]


def on_domes(root):
    sizes = ["data.voxel_size=0.4", "data.max_voxels=3000", "train.batch_size=2", "data.tile_overlap=16"]
    network = [*TINY, "model.stem_width=16", "model.widths=[16,16]", "attention=none"]
    return [*network, "data=scenes", f"data.root={root}", *sizes, "data.features=[offset,height]", "optim.lr=0.02"]


def own_network(words):
    return ["model._target_=tests.own_code.Net", *(word for word in words if not word.startswith("model."))]


def snl(command, *words):
    importlib.import_module(f"sparse_nonlocal.cli.{MODULES[command]}").main(words)


def predict(run, source, output, *words):
    snl("predict", f"checkpoint={run / 'best.pt'}", f"input={source}", f"output={output}", *words)


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def refusal(command, *words):
    """The message that the command exits with."""
    with pytest.raises(SystemExit) as stop:
        snl(command, *words)
    assert str(stop.value.code).startswith("error: ")
    return stop.value.code


def start(command, *words, launcher=(), **options):
    line = [sys.executable, *launcher, "-m", f"sparse_nonlocal.cli.{MODULES[command]}", *words]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process):
    out, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return out


def stored(path):
    return torch.load(path, weights_only=True)


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def curve(folder, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def assert_same_weights(first, second, tolerance=0):
    weights = (stored(folder / "last.pt")["model"] for folder in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=tolerance)
