"""Kernel generators. A region's independent answer is the real MinkowskiEngine's cube, with zeros elsewhere."""

import pytest
import torch

import sparse_nonlocal.engine as builtin
from sparse_nonlocal.errors import UserError

CUBE, CROSS, CUSTOM = builtin.RegionType
SHAPES = {
    "cross": (
        {"kernel_size": [5, 3], "region_type": CROSS},
        [(0, 0), (1, 0), (2, 0), (-2, 0), (-1, 0), (0, 1), (0, -1)],
    ),
    "offsets": (
        {"region_type": CUSTOM, "region_offsets": torch.tensor([[1, -2], [0, 0], [-2, 2], [2, 1], [-1, 2]])},
        [(1, -2), (0, 0), (-2, 2), (2, 1), (-1, 2)],
    ),
    "one offset": ({"region_type": CUSTOM, "region_offsets": torch.tensor([[1, 0]])}, [(1, 0)]),
    "hybrid": (
        {"kernel_size": 3, "region_type": CUSTOM, "axis_types": [CUBE, CROSS]},
        [(-1, 0), (0, 0), (1, 0), (0, 1), (0, -1)],
    ),
}


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.delenv("SNL_CROSS", raising=False)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["MinkowskiConvolution", "MinkowskiConvolutionTranspose"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_a_region_is_a_cube_with_zeros_elsewhere(assert_same_program, cloud, shape, name, stride, dilation):
    (options, offsets), (features, coordinates) = SHAPES[shape], cloud(2, rows=150)
    weight = torch.randn(len(offsets), 3, 2, dtype=torch.float64, requires_grad=True)

    def program(ME):
        if ME is builtin:
            kernel, window = weight, ME.KernelGenerator(stride=stride, dilation=dilation, dimension=2, **options)
        else:
            places = torch.tensor([x + 2 + 5 * (y + 2) for x, y in offsets])
            kernel = weight.new_zeros(25, 3, 2).index_copy(0, places, weight)
            window = ME.KernelGenerator(5, stride, dilation, dimension=2)
        x = ME.SparseTensor(features, coordinates)
        x = ME.MinkowskiSumPooling(2, 2, dimension=2)(x)
        layer = getattr(ME, name)(3, 2, kernel_generator=window, dimension=2)
        assert layer.kernel.shape == kernel.shape
        return torch.func.functional_call(layer, {"kernel": kernel}, x)

    assert_same_program(program, features, weight)


@pytest.mark.parametrize("dimension", [2, 3, 4])
@pytest.mark.parametrize("stride", [1, 2])
def test_the_cross_of_the_pypi_release_can_be_chosen(assert_same, cloud, monkeypatch, dimension, stride):
    def build(ME):
        window = ME.KernelGenerator(3, stride, region_type=ME.RegionType.HYPER_CROSS, dimension=dimension)
        return torch.nn.Sequential(
            ME.MinkowskiConvolution(3, 2, kernel_generator=window, dimension=dimension),
            ME.MinkowskiSumPooling(3, kernel_generator=window, dimension=dimension),
        )

    monkeypatch.setenv("SNL_CROSS", "pypi")
    assert_same(build, *cloud(dimension, rows=200, low=-2, high=2))


def with_crosses(ME):
    window = ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, dimension=3)
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 2, kernel_generator=window, dimension=3),
        ME.MinkowskiSumPooling(3, kernel_generator=window, dimension=3),
    ).double()


def test_weights_with_a_cross_are_refused_until_its_kind_is_known_and_then_record_it(
    minkowski, cloud, monkeypatch, tmp_path
):
    theirs, ours, later = with_crosses(minkowski), with_crosses(builtin), with_crosses(builtin)
    with pytest.raises(UserError, match=r"0 has a HYPER_CROSS.*SNL_CROSS=pypi"):
        ours.load_state_dict(theirs.state_dict())
    monkeypatch.setenv("SNL_CROSS", "true")
    with pytest.raises(UserError, match="git or pypi"):
        ours.load_state_dict(theirs.state_dict())
    monkeypatch.setenv("SNL_CROSS", "pypi")
    ours.load_state_dict(theirs.state_dict())
    monkeypatch.delenv("SNL_CROSS")
    torch.save(ours.state_dict(), tmp_path / "weights.pt")

    inputs = cloud(rows=200, low=-2, high=2)
    x, expected = builtin.SparseTensor(*inputs), theirs(minkowski.SparseTensor(*inputs)).F
    later(x)  # so that the manager holds kernel maps of the other kind
    for choice in "", "git":
        monkeypatch.setenv("SNL_CROSS", choice)
        later.load_state_dict(torch.load(tmp_path / "weights.pt", weights_only=True))
        torch.testing.assert_close(later(x).F, expected)
    theirs.load_state_dict(torch.load(tmp_path / "weights.pt", weights_only=True), strict=True)


def test_loading_changes_no_other_layer_of_the_same_generator(monkeypatch):
    window = builtin.KernelGenerator(3, region_type=CROSS, dimension=1)
    loaded, other = (builtin.MinkowskiChannelwiseConvolution(1, kernel_generator=window) for _ in range(2))
    weights = {"kernel": torch.tensor([[1.0], [10], [100]])}
    other.load_state_dict({}, strict=False)  # which gives it no weights to doubt
    other.kernel.data = weights["kernel"]
    with monkeypatch.context() as patch:
        patch.setenv("SNL_CROSS", "pypi")
        loaded.load_state_dict(weights)
    voxel = builtin.SparseTensor(torch.ones(1, 1), torch.zeros(1, 2))
    assert (loaded(voxel).F.item(), other(voxel).F.item()) == (10, 1)


def test_layers_that_share_a_generator_expand_apart():
    window, x = builtin.KernelGenerator(3, dimension=1), builtin.SparseTensor(torch.ones(1, 1), torch.zeros(1, 2))
    plain, expanding = (
        builtin.MinkowskiConvolution(1, 1, kernel_generator=window, expand_coordinates=e) for e in (0, 1)
    )
    assert (len(plain(x)), len(expanding(x))) == (1, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_size": 2, "region_type": CROSS}, "odd"),
        ({"kernel_size": 3, "region_type": CUSTOM}, "needs region_offsets"),
        ({"kernel_size": 3, "axis_types": [CUBE, CROSS]}, "need region_type"),
        ({"kernel_size": 3, "region_offsets": torch.zeros(1, 2).int()}, "need region_type"),
        ({"region_type": CUSTOM, "region_offsets": torch.zeros(2, 3).int()}, r"\[offsets, 2\]"),
    ],
)
def test_a_region_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        builtin.KernelGenerator(dimension=2, **options)


@pytest.mark.parametrize("kind", [0, 1])
def test_the_helpers_that_count_a_region(minkowski, kind):
    def answers(ME):
        size, ones = ME.convert_to_int_tensor([3, 5], 2), ME.convert_to_int_tensor(1, 2)
        region, offsets, volume = ME.convert_region_type(ME.RegionType(kind), ones, size, ones, ones, None, None, 2)
        counted = ME.get_kernel_volume(ME.RegionType(kind), [3, 5], None, None, 2)
        return size.dtype, size.tolist(), str(region), int(region), offsets.tolist(), int(volume), counted

    assert answers(builtin) == answers(minkowski)
