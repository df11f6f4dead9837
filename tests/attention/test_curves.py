import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparse_nonlocal.attention.curves import CURVES, curve_order

POINTS = st.lists(st.tuples(*[st.integers(0, 2**32 - 1)] * 3), min_size=1, max_size=20, unique=True)


def ordered(positions, curve):
    return positions[curve_order(positions, torch.zeros(len(positions), dtype=torch.long), curve)]


def cube(side, axes):
    return torch.stack(torch.unravel_index(torch.randperm(side**axes), [side] * axes), dim=1)


@pytest.mark.parametrize(("side", "axes"), [(16, 1), (32, 2), (16, 3), (4, 4)])
def test_hilbert_steps_to_a_neighbour_and_fills_each_block_before_the_next(side, axes):
    path = ordered(cube(side, axes), "hilbert")
    assert (path.diff(dim=0).abs().sum(1) == 1).all()
    for block in (2, 4):
        assert len((path // block).unique_consecutive(dim=0)) == (side // block) ** axes


@settings(max_examples=25)
@given(POINTS)
def test_z_order_interleaves_bits(points):
    expected = sorted(points, key=lambda point: list(zip(*(f"{value:032b}" for value in point), strict=True)))
    assert ordered(torch.tensor(points), "z").tolist() == [list(point) for point in expected]


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("axes", [2, 3, 4])
def test_a_larger_sample_leaves_the_order_alone(curve, axes):
    small = cube(4, axes)
    sample = torch.tensor([0] * len(small) + [1])
    for bits in (2, 3, 4, 5, 6, 22, 31):
        both = torch.cat([small, torch.full((1, axes), 2**bits)])
        assert torch.equal(both[curve_order(both, sample, curve)][:-1], ordered(small, curve))
