"""Blocks added to a network that knows nothing of them. The independent answer calls each block by hand."""

import copy

import pytest
import torch
from torch import nn

import sparse_nonlocal.engine as builtin
from sparse_nonlocal import add_attention
from sparse_nonlocal.attention import GlobalContext
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.patterns import matches, matches_within


def build(engine):
    torch.manual_seed(1)
    inner = nn.Sequential(engine.MinkowskiConvolution(8, 16, 2, 2, dimension=3), engine.MinkowskiBatchNorm(16))
    return nn.Sequential(engine.MinkowskiConvolution(3, 8, 3, dimension=3), inner, engine.MinkowskiLinear(16, 2))


@pytest.fixture
def example(engine):
    coordinates = engine.utils.batched_coordinates([torch.randint(8, (n, 3)).unique(dim=0) for n in (50, 90)])
    return engine.SparseTensor(torch.randn(len(coordinates), 3), coordinates)


def test_nothing_changes_until_the_blocks_learn(engine, example):
    network, plain, random = build(engine), build(engine), torch.get_rng_state()
    blocks = add_attention(network, example, ["0", "1.*"], GlobalContext, reduction=2)
    assert list(blocks) == ["0", "1.0", "1.1"]
    assert torch.equal(torch.get_rng_state(), random)
    assert all(module.training for module in network.modules())
    own = {key: value for key, value in network.state_dict().items() if "added_attention." not in key}
    torch.testing.assert_close(own, dict(plain.state_dict()), rtol=0, atol=0)
    assert torch.equal(network(example).F, plain(example).F)

    for block in blocks.values():
        nn.init.ones_(block.gamma)
    by_hand = nn.Sequential(plain[0], blocks["0"], plain[1][0], blocks["1.0"], plain[1][1], blocks["1.1"], plain[2])
    torch.testing.assert_close(network(example).F, by_hand(example).F)
    assert not torch.allclose(network(example).F, plain(example).F)
    assert len(list(network.parameters())) == len(list(by_hand.parameters()))


@pytest.mark.parametrize("engine", [builtin], ids=["builtin"])  # MinkowskiEngine's layers cannot be copied
def test_a_copy_has_blocks_of_its_own(engine, example):
    (block,) = add_attention(network := build(engine).eval(), example, "1").values()
    twin, before = copy.deepcopy(network), network(example).F
    nn.init.ones_(block.gamma)
    assert torch.equal(twin(example).F, before)
    assert not torch.equal(network(example).F, before)


def test_a_pattern_that_matches_nothing_adds_nothing(engine, example):
    keys = list((network := build(engine)).state_dict())
    with pytest.raises(
        UserError, match=rf"'decoder' matches no.*\n  0 +width 8, stride 1, {len(example.F) // 2} voxels"
    ):
        add_attention(network, example, ["0", "decoder"])
    assert list(network.state_dict()) == keys


@pytest.mark.parametrize(
    ("pattern", "exactly", "within"),
    [("a.b1.c", True, True), ("a.*", False, True), ("a.**", True, True), ("*.b?.c", True, True), ("a.b", False, False)],
)
def test_patterns(pattern, exactly, within):
    assert (matches(pattern, "a.b1.c"), matches_within(pattern, "a.b1.c")) == (exactly, within)
