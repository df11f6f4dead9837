"""Launching a compiled Triton kernel directly, with a mock in place of Triton's dispatch."""

from unittest import mock

import pytest
import torch

from tests.kernels.test_cuda import tiled

tl = pytest.importorskip("triton.language")
GRID = 2, 1, 1


def function(x, optional, row_count, FIRST: tl.constexpr, SECOND: tl.constexpr):
    pass


@pytest.fixture
def launch(monkeypatch):
    """Call a kernel, and return what its compiled form was given, or None if the call went through Triton."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: -1)  # the number of the host's tensors
    kernel, compiled = tiled.launch.Kernel(function), mock.MagicMock()
    kernel._jit = {GRID: lambda *_, **__: compiled}

    def call(*arguments, first=1):
        compiled.reset_mock()
        kernel(GRID, *arguments, SECOND=2, num_warps=8, FIRST=first)
        return compiled[GRID].call_args and compiled[GRID].call_args.args

    return call


def test_a_later_call_gives_addresses_and_constants_in_the_kernels_order(launch):
    assert launch(torch.ones(8), None, 8) is None
    assert launch(x := torch.ones(5), None, 5) == (x.data_ptr(), None, 5, 1, 2)


def test_whatever_triton_compiles_in_goes_through_triton_again(launch, monkeypatch):
    x = torch.ones(8)
    assert launch(x[1:], None, 7) is None  # and must not be kept for aligned tensors
    assert launch(x, None, 8) is None
    assert launch(x[1:], None, 7) is None
    assert launch(x.half(), None, 8) is None
    assert launch(x, x, 8) is None
    assert launch(x, None, 8, first=3) is None
    assert launch(x, None, 8)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    assert launch(x, None, 8) is None
