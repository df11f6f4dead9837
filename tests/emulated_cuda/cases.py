"""The commands on an emulated GPU. pytest collects this file only by name: `pytest tests/emulated_cuda/cases.py`."""

import numpy as np
import pytest
import torch

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.kernels import cuda
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.runtime.network import Network
from tests.commands import metrics, on_objects, on_scenes, own_network, predict, snl
from tests.emulated_cuda import device

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
TOLERANCES = {"fp32": 1e-4, "fp16": 0.01, "bf16": 0.05}  # of a probability
TEST_FILES = {"objects": "cube/test/0.xyz", "scenes": "test/d.laz"}
DECODER = ["model.decoder_widths=[8,8]", "model.decoder_depths=[1,1]", "model.stem_kernel=3"]
NETWORKS = {
    "resnet": ("objects", ["model=resnet14"]),
    "unet": ("scenes", ["model=unet"]),
    "minkunet": ("scenes", ["model=minkunet", "attention=nonlocal", *DECODER]),
    "ptv3": ("scenes", ["model=ptv3_small", "attention=nonlocal", *DECODER, "model.channels_per_head=4"]),
    "own-objects": ("objects", ["attention=nonlocal", "attention.after=[down]"]),
    "own-scenes": ("scenes", ["model.gives=voxels"]),
}
# Between them, these have every other block, optimizer and loss.
OPTIONS = {
    "multihead": ("objects", ["attention=multihead", "optim=sgd", "loss=focal", "train.class_balance=0.5"]),
    "serialized": ("scenes", ["attention=serialized", "optim=muon", "loss=[lovasz,dice]"]),
    "global_context": ("objects", ["attention=global_context", "train.average_decay=0.9", "train.accumulate=2"]),
    "squeeze_excite": ("scenes", ["attention=squeeze_excite", "train.voxelize_on_device=true"]),
    "gaussian": ("objects", ["attention.block.pairwise=gaussian", "attention.block.key_stride=2"]),
    "dot_product": ("objects", ["attention.block.pairwise=dot_product", "train.workers=1", "train.clip_norm=1"]),
    "concatenation": (
        "objects",
        ["attention.block.pairwise=concatenation", "model.bottleneck=true"],
    ),
}


@pytest.fixture(scope="session", autouse=True)
def emulated_gpu(tmp_path_factory):
    device.install(tmp_path_factory.mktemp("shim"))


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch):
    """Drawing them would take a quarter of the time. What they show is still computed."""
    drawn = {"training.tensorboard": ["attention"], "tasks.pictures": ["confusion", "segmentation"]}
    drawn["report.class_evaluation"] = ["confusion"]
    for module, names in drawn.items():
        for name in names:
            monkeypatch.setattr(f"sparse_nonlocal.{module}.{name}_picture", lambda *_: np.zeros((1, 1, 3), np.uint8))


@pytest.fixture
def words_for(objects, scenes):
    """A tiny run of a few steps, on whichever device is the default."""

    def words(task, *more):
        data = [*on_objects(objects), "train.batch_size=11"] if task == "objects" else on_scenes(scenes)
        return [*data, "device=auto", "train.workers=0", "train.epochs=1", *more]

    return words


def progress(run):
    return load_checkpoint(run / "last.pt").training["progress"]


def weights(run):
    return load_checkpoint(run / "last.pt").model


def probabilities(run, source, **runtime):
    predictor = Predictor(run / "best.pt", trust_code=True, **runtime)
    if source.suffix == ".laz":
        return predictor.prediction(source).probabilities
    return [probability for _, probability in sorted(predictor.classify(source).items())]


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("network", NETWORKS)
def test_train_resume_evaluate_and_predict(network, precision, words_for, request, tmp_path):
    task, settings = NETWORKS[network]
    run, runtime = tmp_path / "run", [f"precision={precision}", "trust_code=true"]
    words = [*own_network(words_for(task)), *settings] if network.startswith("own") else words_for(task, *settings)
    device.TRITON_LAUNCHES.clear()
    snl("train", *words, *runtime, f"output={run}")
    steps, before = progress(run)["steps"], weights(run)
    snl("train", *runtime, "device=cuda", "train.epochs=2", "resume=auto", f"output={run}")
    assert {dtype for name, dtype in device.TRITON_LAUNCHES if name == "weight_gradient"} == {DTYPES[precision]}
    assert progress(run)["steps"] == 2 * steps
    assert not all(torch.equal(before[key], value) for key, value in weights(run).items() if key.endswith("kernel"))

    snl("eval", f"checkpoint={run / 'best.pt'}", *runtime, f"output={tmp_path / 'scores'}")
    assert metrics(tmp_path / "scores")["count"] == {"objects": 9, "scenes": 2990}[task]
    source = request.getfixturevalue(task) / TEST_FILES[task]
    on_gpu, on_cpu = probabilities(run, source, precision=precision), probabilities(run, source, device="cpu")
    assert np.isfinite(on_cpu).mean() > 0.99
    np.testing.assert_allclose(on_gpu, on_cpu, atol=TOLERANCES[precision])


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("option", OPTIONS)
def test_the_options_of_training(option, precision, words_for, tmp_path):
    task, settings = OPTIONS[option]
    snl("train", *words_for(task, *settings), f"precision={precision}", f"output={tmp_path}")
    assert progress(tmp_path)["steps"] > progress(tmp_path)["non_finite_steps"]


@pytest.mark.parametrize("optim", ["adamw", "sgd", "muon"])
def test_a_run_that_moves_between_devices_ends_as_one_that_stays(optim, words_for, tmp_path):
    # The stem's central weights on the channel of ones act as a bias before a batch norm. Their gradient is therefore
    # rounding noise, which differs between the devices and which Adam would scale up to whole steps.
    words = words_for("objects", f"optim={optim}", "optim.lr=0.001", "optim.frozen=[encoder.stem.0]", "resume=auto")
    for name, devices in {"moved": ["cpu", "cuda", "cpu"], "stayed": ["cpu"] * 3}.items():
        for epochs, place in enumerate(devices, 1):
            snl("train", *words, f"device={place}", f"train.epochs={epochs}", f"output={tmp_path / name}")
    torch.testing.assert_close(weights(tmp_path / "moved"), weights(tmp_path / "stayed"), rtol=0, atol=1e-4)


@pytest.mark.parametrize("task", ["objects", "scenes"])
def test_votes_attention_embeddings_and_reports(task, words_for, request, tmp_path):
    run, source = tmp_path / "runs/run", request.getfixturevalue(task) / TEST_FILES[task]
    snl("train", *words_for(task), "precision=bf16", f"output={run}")
    predict(run, source, tmp_path / "out", "precision=bf16", "votes=2", "attention_point=20")
    assert list((tmp_path / "out").glob("*.attention_*.ply"))
    on_gpu, on_cpu = (Predictor(run / "best.pt", device=name).embed(source) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)
    snl("report", f"runs={run.parent}", f"output={tmp_path / 'report'}")
    assert any("an emulated GPU" in path.read_text() for path in (tmp_path / "report").glob("*.md"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu, host: gpu + host,
        lambda gpu, host: host.add_(gpu[0]),
        lambda gpu, host: host[gpu.long()],
        lambda gpu, host: gpu.index_select(0, host.long()),
        lambda gpu, host: torch.cat([gpu, host]),
    ],
    ids=["sum", "in place", "index", "index_select", "cat"],
)
def test_the_emulation_refuses_what_cuda_refuses(mistake):
    gpu, host = torch.ones(3, device="cuda"), torch.ones(3)
    assert (gpu[host.long()] * host[0]).tolist() == [1, 1, 1]  # CUDA takes indices and scalars from the host
    with pytest.raises(RuntimeError, match=device.DEVICE_MISMATCH):
        mistake(gpu, host)


def test_a_planted_device_mismatch_passes_on_the_cpu_and_fails_here(words_for, tmp_path, monkeypatch):
    logits = Network.logits
    monkeypatch.setattr(Network, "logits", lambda *args: logits(*args) + torch.zeros(3))
    snl("train", *words_for("objects"), "device=cpu", f"output={tmp_path / 'cpu'}")
    with pytest.raises(RuntimeError, match=device.DEVICE_MISMATCH):
        snl("train", *words_for("objects"), f"output={tmp_path / 'gpu'}")


def test_a_planted_dtype_mismatch_passes_in_fp32_and_fails_in_fp16(words_for, tmp_path, monkeypatch):
    convolve = cuda.convolve
    monkeypatch.setattr(cuda, "convolve", lambda features, weight, pairs: convolve(features, weight.float(), pairs))
    snl("train", *words_for("objects"), f"output={tmp_path / 'fp32'}")
    with pytest.raises(RuntimeError, match=device.DTYPE_MISMATCH):
        snl("train", *words_for("objects"), "precision=fp16", f"output={tmp_path / 'fp16'}")
