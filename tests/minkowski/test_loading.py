import pytest
import torch

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.minkowski import load, supports_cuda

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_returns_the_real_module(minkowski):
    assert load(CPU) is minkowski


def test_an_absent_engine_names_the_installer(absent):
    with pytest.raises(UserError, match=r"not installed\. Run snl-install-minkowski"):
        load(CPU)


def test_a_broken_engine_gives_the_cause(stand_in):
    stand_in("raise ImportError('undefined symbol: _ZN2at')")
    with pytest.raises(UserError, match=r"undefined symbol: _ZN2at.*snl-install-minkowski"):
        load(CPU)


def test_a_cpu_build_refuses_cuda(stand_in):
    stand_in("def is_cuda_available(): return False")
    assert not supports_cuda()
    with pytest.raises(UserError, match=r"without CUDA\. Use device=cpu"):
        load(CUDA)


def test_a_cuda_build_serves_both_devices(stand_in):
    stand_in("def is_cuda_available(): return True")
    assert supports_cuda()
    assert load(CUDA) is load(CPU)


@pytest.mark.parametrize(
    ("device", "precision", "cause"),
    [(CPU, "bf16", "bf16"), (CUDA, "fp16", "fp16"), (torch.device("mps"), "fp32", "mps")],
)
def test_what_no_build_offers_is_refused(device, precision, cause):
    with pytest.raises(UserError, match=f"{cause}.*engine=builtin"):
        load(device, precision)
