import errno
import re
import shutil

import pytest
import torch
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from sparse_nonlocal.kernels import cpu
from sparse_nonlocal.kernels.cpu.bfloat16 import uses_bf16
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.runtime.network import Network
from tests.commands import assert_same_weights, metrics, on_objects, on_scenes, refusal, snl, stored
from tests.toy_data import write_objects


def test_a_run_leaves_its_files_and_keeps_its_best_epoch(object_run):
    assert {"config.yaml", "last.pt", "best.pt", "metrics.json"} <= {path.name for path in object_run.iterdir()}
    board = EventAccumulator(str(object_run)).Reload()
    accuracies = [event.value for event in board.Scalars("val/accuracy")]
    assert len(accuracies) == 15
    assert metrics(object_run)["accuracy"] == pytest.approx(max(accuracies)) == 1
    assert {"train/loss", "train/learning_rate", "train/voxels_per_second"} <= set(board.Tags()["scalars"])
    assert board.Scalars("gamma/stage2")[-1].value != 0
    assert set(board.Tags()["images"]) == {"val/confusion", "attention/stage2"}
    assert board.PluginTagToContent("hparams")
    checkpoint = stored(object_run / "best.pt")
    assert (checkpoint["format_version"], checkpoint["classes"]) == (1, ["cube", "plate", "pole"])


def test_scenes_are_drawn_beside_their_truth(scene_run):
    events = EventAccumulator(str(scene_run)).Reload()
    assert "val/truth_and_prediction" in events.Tags()["images"]
    for tag in ("val/truth", "val/prediction"):
        vertices, colours = (
            make_ndarray(events.Tensors(f"{tag}_{part}")[-1].tensor_proto) for part in ("VERTEX", "COLOR")
        )
        is_roof = (colours[0] == (0xD8, 0x41, 0x2F)).all(1)
        assert (is_roof == (vertices[0, :, 1] > 0)).mean() > 0.95  # The roof is above the mean, and y is up.


@pytest.mark.slow
def test_training_never_opens_the_test_split(tmp_path):
    root = write_objects(tmp_path / "data")
    for path in root.glob("*/test/*"):
        path.write_text("damaged")
    snl("train", *on_objects(root), "train.epochs=1", f"output={tmp_path / 'run'}")
    assert "All 9 files have the same problem" in refusal("eval", f"checkpoint={tmp_path / 'run/best.pt'}")


@pytest.mark.slow
def test_runs_without_output_get_folders_of_their_own_and_say_what_to_type(objects, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        snl("train", *on_objects(objects), "train.epochs=1")
    printed = capsys.readouterr()
    next_words = re.findall(r"snl-eval (\S+)", printed.out)
    assert len(set(next_words)) == 2
    assert "Voxels in a sample" in printed.out
    snl("eval", next_words[0])


def test_a_block_that_sees_a_handful_of_voxels_is_warned_of(objects, tmp_path, capsys):
    shifted = "data.augment=[{_target_:sparse_nonlocal.data.transforms.Shift,distance:9}]"  # off the cells' corner
    snl("train", *on_objects(objects), "data.voxel_size=1", shifted, "train.epochs=1", f"output={tmp_path}")
    assert "The block at stage2 sees only" in capsys.readouterr().err


def test_a_folder_with_a_run_in_it_is_refused(objects, object_run, tmp_path):
    assert "holds a run already" in refusal("train", *on_objects(objects), f"output={object_run}")
    with FileLock(tmp_path / ".lock"):
        assert "Another run is using" in refusal("train", *on_objects(objects), f"output={tmp_path}")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["objects", "scenes"])
def test_both_engines_learn_the_same_and_read_each_others_weights(task, request, minkowski, tmp_path):
    root = request.getfixturevalue(task)
    words = (on_objects if task == "objects" else on_scenes)(root)
    snl("train", *words, "train.epochs=1", "optim=sgd", "optim.lr=0.001", f"output={tmp_path / 'start'}")
    for engine in ("builtin", "minkowski"):
        steps = ["train.epochs=1", "optim=sgd", "optim.lr=0.001", f"init_from={tmp_path / 'start/last.pt'}"]
        snl("train", *words, *steps, f"engine={engine}", f"output={tmp_path / engine}")
        snl("eval", f"checkpoint={tmp_path / 'start/best.pt'}", f"engine={engine}", f"output={tmp_path / engine}_eval")
    assert_same_weights(tmp_path / "builtin", tmp_path / "minkowski", 1e-3)
    assert metrics(tmp_path / "builtin_eval") == metrics(tmp_path / "minkowski_eval")


@pytest.mark.slow
def test_bf16_learns_and_serves_both_passes(objects, tmp_path, monkeypatch):
    answers = []
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", True)
    monkeypatch.setattr(cpu.convolution, "uses_bf16", lambda width: answers.append(uses_bf16(16)) or uses_bf16(width))
    words = "train.epochs=15", "model.stem_width=16", "precision=bf16"
    snl("train", *on_objects(objects), *words, f"output={tmp_path}")
    assert metrics(tmp_path)["accuracy"] == 1
    assert set(answers[len(answers) // 10 :]) == {True}  # after the trial step, whose backward pass is plain


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_cpu_computes_in_fp32_where_half_precision_is_slower(objects, tmp_path, monkeypatch, precision):
    monkeypatch.setattr(cpu.bfloat16, "IS_FAST", False)
    for name in "fp32", precision:
        words = "train.epochs=1", "model.stem_width=16", f"precision={name}"
        snl("train", *on_objects(objects), *words, f"output={tmp_path / name}")
    assert_same_weights(tmp_path / "fp32", tmp_path / precision, 0)
    assert f"Computing in fp32 instead of precision={precision}" in (tmp_path / precision / "train.log").read_text()


@pytest.mark.slow
def test_meshes_train(shared_data, tmp_path):
    snl("train", *on_objects(shared_data / "modelnet10_sample"), "train.epochs=1", f"output={tmp_path}")
    snl("eval", f"checkpoint={tmp_path / 'best.pt'}")
    assert metrics(tmp_path / "eval_test")["count"] == len(list(shared_data.glob("modelnet10_sample/*/test/*.off")))


def test_other_classes_get_a_new_head_even_if_they_are_as_many(object_run, tmp_path, capsys):
    root = write_objects(tmp_path / "data")
    (root / "cube").rename(root / "zigzag")
    source = object_run / "best.pt"
    words = [f"init_from={source}", f"data.root={root}", "train.epochs=1", "optim.lr=1e-12"]
    snl("train", *words, f"output={tmp_path / 'run'}")
    printed = capsys.readouterr()
    assert "newly initialized: head\n" in printed.out
    assert "another shape" not in printed.err
    before, after = stored(source)["model"], stored(tmp_path / "run/last.pt")["model"]
    assert not torch.allclose(before["head.weight"], after["head.weight"], atol=0.01)
    torch.testing.assert_close(before["encoder.stem.0.kernel"], after["encoder.stem.0.kernel"])


def test_a_first_layer_for_other_features_is_warned_of(object_run, tmp_path, capsys):
    source = object_run / "best.pt"
    snl("train", f"init_from={source}", "data.features=[offset]", "train.epochs=1", f"output={tmp_path}")
    offsets, channels, width = stored(source)["model"]["encoder.stem.0.kernel"].shape
    assert f"kernel is {[offsets, channels, width]} there and {[offsets, 4, width]} here" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nonlocal", "multihead", "serialized", "global_context", "squeeze_excite"])
def test_attention_added_to_a_backbone_starts_with_its_predictions(kind, objects, tmp_path, capsys):
    snl("train", *on_objects(objects), "attention=none", "train.epochs=1", f"output={tmp_path / 'plain'}")
    still = ["train.epochs=1", "optim.lr=1e-12", "train.freeze_norm=true"]
    snl("train", f"init_from={tmp_path / 'plain/best.pt'}", f"attention={kind}", *still, f"output={tmp_path / 'more'}")
    assert "newly initialized: encoder.attention.stage2" in capsys.readouterr().out
    plain, more = (Predictor(tmp_path / n / "best.pt").classify(objects / "cube/test/0.xyz") for n in ("plain", "more"))
    assert more == pytest.approx(plain, abs=1e-6)


def test_a_full_disk_leaves_the_last_checkpoint(object_run, tmp_path, monkeypatch):
    def fill(content, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run = shutil.copytree(object_run, tmp_path / "run")
    monkeypatch.setattr(torch, "save", fill)
    assert "No space left" in refusal("train", "resume=auto", f"output={run}", "train.epochs=16")
    assert (run / "last.pt").read_bytes() == (object_run / "last.pt").read_bytes()
    assert not list(run.glob(".*partial"))


@pytest.mark.slow
def test_running_out_of_memory_names_the_setting(objects, object_run, tmp_path, monkeypatch):
    monkeypatch.setattr(Network, "forward", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "train.batch_size" in refusal("train", *on_objects(objects), f"output={tmp_path}")
    assert "Lower batch_size" in refusal("eval", f"checkpoint={object_run / 'best.pt'}")
