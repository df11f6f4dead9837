"""What projects do besides running layers, against the real MinkowskiEngine where that can tell."""

import pytest
import torch

import sparse_nonlocal
from sparse_nonlocal import engine as ours
from sparse_nonlocal.errors import UserError
from tests.minkowski.test_standing_in import SNL_RUN, output

COORDINATES = torch.tensor([[0, 0], [0, 1], [0, 5], [1, 0], [1, 2]], dtype=torch.int32)
FEATURES = torch.arange(10.0).view(5, 2)


def test_a_seed_gives_the_same_kernel_and_the_same_later_draws(minkowski):
    def draws(engine):
        torch.manual_seed(0)
        return engine.utils.kaiming_normal_(torch.empty(27, 8, 16), mode="fan_out", nonlinearity="relu"), torch.rand(3)

    torch.testing.assert_close(draws(ours), draws(minkowski), rtol=0, atol=0)


def test_what_minkowski_engine_asserts_can_be_caught_alike(engine):
    for mistake in (
        lambda: engine.SparseTensor(FEATURES[:4], COORDINATES),
        lambda: engine.MinkowskiConvolution(1, 1, 3, dimension=0),
        lambda: engine.cat(*(engine.SparseTensor(FEATURES, COORDINATES) for _ in range(2))),
    ):
        with pytest.raises(AssertionError):
            mistake()


def test_a_sparse_product_takes_its_values_as_a_column():
    rows, columns, values = torch.tensor([0, 1, 1]), torch.tensor([4, 0, 1]), torch.tensor([[2.0], [3], [1]])
    assert ours.MinkowskiSPMMFunction.apply(rows, columns, values, (2, 5), FEATURES).tolist() == [[16, 18], [2, 6]]


def test_pruning_onto_a_key_that_is_set(engine):
    x, mask = engine.SparseTensor(FEATURES, COORDINATES), torch.tensor([True, False, True, True, False])
    pruned = engine.MinkowskiPruning()(x, mask)
    keys = x.coordinate_map_key, pruned.coordinate_map_key
    assert torch.equal(engine.MinkowskiPruningFunction.apply(2 * x.F, mask, *keys, x.coordinate_manager), 2 * pruned.F)


def test_global_pooling_of_a_field_s_key(engine):
    field, key = engine.TensorField(FEATURES, COORDINATES / torch.tensor([1, 2])), engine.CoordinateMapKey(2)
    mode, manager = engine.PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX, field.coordinate_manager
    pooled = engine.MinkowskiGlobalPoolingFunction.apply(field.F, mode, field.coordinate_field_map_key, key, manager)
    assert pooled[manager.get_coordinates(key)[:, 0].argsort()].tolist() == [[4, 5], [8, 9]]


def test_the_depthwise_convolution_is_the_channelwise_one():
    layer = ours.MinkowskiDepthwiseConvolution(2, kernel_size=3, bias=True, dimension=1)
    layer.kernel.data, layer.bias.data = torch.tensor([[1.0, 0], [10, 0], [100, 1]]), torch.ones(1, 2)
    assert layer(ours.SparseTensor(FEATURES, COORDINATES)).F[:2].tolist() == [[201, 4], [21, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ours.SparseTensor(feats=FEATURES, coords=COORDINATES),
            "coordinates= for coords=, features= for feats=",
        ),
        (lambda: ours.SparseTensor(FEATURES, coords_key=None), "coordinate_map_key= for coords_key="),
        (lambda: ours.MinkowskiConvolutionTranspose(1, 1, 3, has_bias=True, dimension=3), "bias= for has_bias="),
        (lambda: ours.utils.sparse_quantize(coords=FEATURES), "coordinates= for coords="),
    ],
)
def test_the_keywords_of_version_0_4_name_their_successors(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.parametrize("read", [lambda x: x["points"], lambda x: x.sparse()])
def test_exporting_a_network_that_takes_something_else_says_to_wrap_it(tmp_path, read):
    network = ours.MinkowskiLinear(2, 2)
    network.register_forward_pre_hook(lambda _, inputs: read(*inputs))
    with pytest.raises(UserError, match="wrap it in a module"):
        sparse_nonlocal.export_onnx(network, tmp_path / "a.onnx", in_channels=2)


@pytest.mark.slow
def test_the_stand_in_wins_over_a_clone_has_a_version_and_lets_another_sitecustomize_run(tmp_path):
    (tmp_path / "MinkowskiEngine").mkdir()
    (tmp_path / "MinkowskiEngine" / "__init__.py").write_text("raise SystemExit('the clone')")
    (tmp_path / "sitecustomize.py").write_text("print('customized', end=' ')")
    (tmp_path / "main.py").write_text(
        "import MinkowskiEngine, importlib.metadata as m; print(m.version('MinkowskiEngine'))"
    )
    assert output(*SNL_RUN, "python", tmp_path / "main.py", PYTHONPATH=str(tmp_path)).split()[-2:] == [
        "customized",
        "0.5.4",
    ]
