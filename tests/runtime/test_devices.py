"""The choice of a GPU, on machines that are described to torch.cuda."""

from types import SimpleNamespace

import pytest
import torch

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime import devices

# As the CUDA runtime words cudaErrorNoKernelImageForDevice.
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def choose(monkeypatch):
    for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK", "SLURM_LOCALID"):
        monkeypatch.delenv(name, raising=False)

    def on_machine(device="auto", gpus=4, capability=(9, 0), launch_error=None, triton_fault=None, **environment):
        def launch(*_, device):
            if launch_error:
                raise RuntimeError(launch_error)

        current = []
        for name, value in environment.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "set_device", current.append)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
        monkeypatch.setattr(torch, "ones", launch)
        monkeypatch.setattr(devices, "why_triton_cannot_start", lambda: triton_fault)
        chosen = devices.choose_device(SimpleNamespace(device=device, engine="builtin"))
        assert current == [chosen] * (chosen.type == "cuda")
        return str(chosen)

    return on_machine


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (4, ["cuda:0", "cuda:1", "cuda:2", "cuda:3"]),
        (2, ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]),
        (1, ["cuda:0"] * 4),  # as with --gpus-per-task=1, where each task sees another GPU
        (0, ["cpu"] * 4),
    ],
)
def test_the_tasks_of_srun_share_out_the_gpus_that_they_see(choose, gpus, expected):
    assert [choose(gpus=gpus, SLURM_LOCALID=task) for task in range(4)] == expected


def test_a_named_gpu_and_torchruns_rank_come_before_slurms(choose):
    assert choose("cuda", SLURM_LOCALID=2) == "cuda:2"
    assert choose("cuda:1") == "cuda:1"
    assert choose(WORLD_SIZE=8, RANK=6) == "cuda:2"  # a job script may form the group without torchrun
    assert choose(LOCAL_RANK=0) == "cuda:0"
    with pytest.raises(UserError, match=r"cuda:3 was asked for, but torch .* sees 2"):  # NCCL cannot share a GPU
        choose(gpus=2, LOCAL_RANK=3)


@pytest.mark.parametrize(
    ("capability", "remedy"),
    [((7, 0), "cu126"), ((6, 1), "cu126"), ((12, 0), "cu130"), ((3, 7), "No build")],
    ids=["V100", "GTX 1080", "RTX 5090", "K80"],
)
def test_a_gpu_that_torch_has_no_kernels_for_is_refused_with_the_build_to_install(choose, capability, remedy):
    with pytest.raises(UserError, match=rf"Tesla \(compute capability {capability[0]}\.\d\).*{remedy}.*device=cpu"):
        choose(capability=capability, launch_error=NO_IMAGE)
    assert choose("cpu", capability=capability, launch_error=NO_IMAGE) == "cpu"


def test_another_error_of_the_first_launch_is_not_blamed_on_the_build(choose):
    with pytest.raises(RuntimeError, match=r"^CUDA error: out of memory$"):
        choose(launch_error="CUDA error: out of memory")


def test_torchs_own_operators_do_without_a_triton_that_cannot_start(choose):
    triton = pytest.importorskip("torch.backends.python_native").triton
    try:
        choose()
        assert triton.enabled
        choose(triton_fault="Triton needs Python's headers")
        assert not triton.enabled
    finally:
        triton.enabled = True
