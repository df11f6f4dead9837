"""Gradients, memory, precision and bad input; and the right values where MinkowskiEngine gives wrong ones."""

import copy
import pickle

import pytest
import torch
from torch import nn

import sparse_nonlocal.engine as ME

WINDOWED = {
    "convolution": lambda: ME.MinkowskiConvolution(3, 2, 3, bias=True, dimension=2),
    "strided": lambda: ME.MinkowskiConvolution(3, 2, 2, stride=2, dilation=2, dimension=2),
    "pointwise": lambda: ME.MinkowskiConvolution(3, 2, 1, dimension=2),
    "transposed": lambda: nn.Sequential(
        ME.MinkowskiSumPooling(2, 2, dimension=2), ME.MinkowskiConvolutionTranspose(3, 2, 3, 2, bias=True, dimension=2)
    ),
    "sum": lambda: ME.MinkowskiSumPooling(3, dimension=2),
    "average": lambda: ME.MinkowskiAvgPooling(3, 2, dimension=2),
    "max": lambda: ME.MinkowskiMaxPooling(3, dimension=2),
}


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def points_near(x):
    return x.C + torch.tensor([0, 0.25, -0.5], dtype=x.dtype)


def as_field(x, mode="UNWEIGHTED_AVERAGE"):
    points = x.C / torch.tensor([1, 2, 4], dtype=x.dtype)
    return ME.TensorField(x.F, points, quantization_mode=ME.SparseTensorQuantizationMode[mode])


LAYERS = WINDOWED | {
    "generative": lambda: ME.MinkowskiGenerativeConvolutionTranspose(3, 2, 2, dimension=2),
    "channelwise": lambda: ME.MinkowskiChannelwiseConvolution(3, 3, bias=True, dimension=2),
    "unpooling": lambda: ME.MinkowskiPoolingTranspose(3, 1, dimension=2),
    "union of a part": lambda: Applies(lambda x: ME.MinkowskiUnion()(ME.MinkowskiPruning()(x, x.C[:, 1] < 0), x)),
    "broadcast": lambda: Applies(lambda x: ME.MinkowskiBroadcastMultiplication()(x, ME.MinkowskiGlobalPooling()(x))),
    "interpolation": lambda: Applies(lambda x: x.interpolate(ME.TensorField(x.F, points_near(x)))),
    "splat": lambda: Applies(lambda x: as_field(x).splat()),
    "average and slice": lambda: Applies(lambda x: (field := as_field(x)).sparse().cat_slice(field)),
    "max of points": lambda: Applies(lambda x: as_field(x, "MAX_POOL").sparse()),
    "global sum": ME.MinkowskiGlobalSumPooling,
    "global average": ME.MinkowskiGlobalAvgPooling,
    "global max": ME.MinkowskiGlobalMaxPooling,
    "batch norm": lambda: ME.MinkowskiBatchNorm(3),
    "instance norm": lambda: ME.MinkowskiInstanceNorm(3),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LAYERS)
def test_gradcheck(cloud, name):
    features, coordinates = cloud(2, samples=2, rows=14, low=-2, high=2)
    layer = LAYERS[name]().double()
    names, parameters = [name for name, _ in layer.named_parameters()], list(layer.parameters())

    def run(features, *parameters):
        weights = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(layer, weights, ME.SparseTensor(features, coordinates)).F

    assert torch.autograd.gradcheck(run, (features, *parameters))
    assert torch.autograd.gradcheck(run, (features, *parameters), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(run, (features, *parameters), check_fwd_over_rev=True, fast_mode=True)


def saved_for_backward(layer, x):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        layer(x)
    return saved


@pytest.mark.parametrize("kind", [ME.MinkowskiConvolution, ME.MinkowskiConvolutionTranspose])
def test_convolution_saves_only_its_own_inputs(cloud, kind):
    x, layer = ME.SparseTensor(*cloud(rows=400)), kind(3, 8, 3, dimension=3).double()
    assert {tensor.data_ptr() for tensor in saved_for_backward(layer, x)} == {x.F.data_ptr(), layer.kernel.data_ptr()}


@pytest.mark.parametrize("name", ["sum", "average", "max"])
def test_pooling_saves_no_more_than_its_input(cloud, name):
    x = ME.SparseTensor(*cloud(2, rows=400))
    assert sum(tensor.numel() for tensor in saved_for_backward(LAYERS[name](), x)) <= x.F.numel()


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("autocast", "tolerance"), [(False, 1e-5), (True, 0.02)], ids=["float32", "bfloat16"])
def test_lower_precisions_stay_near_float64(cloud, name, autocast, tolerance):
    features, coordinates = cloud(2, rows=200)
    features = features.detach().bfloat16()  # so that rounding cannot change which voxel is the largest
    layer, results = LAYERS[name](), []
    for dtype in (torch.float32, torch.float64):
        leaf, module = features.to(dtype).requires_grad_(), copy.deepcopy(layer).to(dtype)
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            y = module(ME.SparseTensor(leaf, coordinates)).F
        if autocast and dtype == torch.float32 and "Convolution" in str(layer) and name != "channelwise":
            assert y.dtype == torch.bfloat16
        weights = torch.linspace(0, 1, y.numel()).view_as(y)
        results.append([y, *torch.autograd.grad((y * weights).sum(), [leaf, *module.parameters()])])
    for actual, expected in zip(*results, strict=True):
        assert (actual - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("name", LAYERS)
def test_an_empty_tensor_passes_through(name):
    features = torch.zeros(0, 3, requires_grad=True)
    layer = LAYERS[name]().eval()
    y = layer(ME.SparseTensor(features, torch.zeros(0, 3, dtype=torch.int32)))
    y.F.sum().backward()
    assert len(y.F) == len(y.C) == 0
    assert not any(parameter.grad.any() for parameter in layer.parameters())


@pytest.mark.parametrize(("kind", "reduce"), [("Sum", torch.sum), ("Avg", torch.mean), ("Max", torch.amax)])
@pytest.mark.parametrize(("samples", "rows"), [(8, 200), (1, 30), (8, 8)], ids=["eight", "one", "one voxel each"])
def test_global_pooling_is_per_sample_in_ascending_order(
    cloud, assert_same_with_gradients, kind, reduce, samples, rows
):
    features, coordinates = cloud(samples=samples, rows=rows)
    coordinates[:, 0] *= 3  # gaps
    y = getattr(ME, f"MinkowskiGlobal{kind}Pooling")()(ME.SparseTensor(features, coordinates))
    assert y.C.tolist() == [[3 * sample, 0, 0, 0] for sample in range(samples)]
    expected = torch.stack([reduce(features[coordinates[:, 0] == 3 * sample], 0) for sample in range(samples)])
    assert_same_with_gradients(y.F, features, expected, features)


def test_instance_norm_treats_each_of_eight_samples_alone(cloud):
    features, coordinates = cloud(samples=8, rows=200)
    layer = ME.MinkowskiInstanceNorm(3).double()
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    y = layer(ME.SparseTensor(features, coordinates))
    for sample in range(8):
        rows = coordinates[:, 0] == sample
        expected = nn.functional.instance_norm(
            features[rows].T[None], weight=layer.weight[0], bias=layer.bias[0], eps=1e-8
        )
        torch.testing.assert_close(y.F[rows], expected[0].T)


def test_half_precision_counts_many_voxels():
    coordinates = nn.functional.pad(torch.arange(5000)[:, None], (1, 0))
    x = ME.SparseTensor(torch.full((5000, 1), 100, dtype=torch.float16), coordinates)
    assert ME.MinkowskiGlobalAvgPooling()(x).F.item() == 100
    assert not ME.MinkowskiInstanceNorm(1)(x).F.any()


def test_an_empty_max_window_gives_the_lowest_value_and_no_gradient():
    features = torch.tensor([[-7.0], [2.0]], requires_grad=True)
    y = ME.MinkowskiMaxPooling(1, 2, dimension=1)(ME.SparseTensor(features, torch.tensor([[0, 0], [0, 3]])))
    y.F.backward(torch.ones(2, 1))
    assert y.F.flatten().tolist() == [-7, torch.finfo().min]
    assert features.grad.flatten().tolist() == [1, 0]


@pytest.mark.parametrize(("size", "expected"), [(1, [0, 2]), (3, [0, 3])])
def test_output_coordinates_may_be_given(size, expected):
    layer = ME.MinkowskiConvolution(1, 1, size, dimension=1)
    nn.init.ones_(layer.kernel)
    x = ME.SparseTensor(torch.tensor([[1.0], [2.0]]), torch.tensor([[0, 0], [0, 1]]))
    y = layer(x, torch.tensor([[0, 9], [0, 1]]))
    assert (y.C.tolist(), y.F.flatten().tolist(), y.tensor_stride) == ([[0, 9], [0, 1]], expected, [1])
    assert torch.equal(layer(x, y.coordinate_map_key).F, y.F)


def test_given_coordinates_have_the_layers_output_stride():
    layer = ME.MinkowskiConvolutionTranspose(1, 1, 2, 2, dimension=1)
    layer.kernel.data = torch.tensor([1.0, 10.0]).view(2, 1, 1)
    x = ME.SparseTensor(torch.tensor([[1.0], [2.0]]), torch.tensor([[0, 0], [0, 4]]), tensor_stride=4)
    y = layer(x, torch.tensor([[0, 6], [0, 0], [0, 8]]))
    assert (y.F.flatten().tolist(), y.tensor_stride) == ([20, 1, 0], [2])


def test_arguments_that_tune_minkowski_engine_change_nothing(cloud):
    features, coordinates = cloud()
    tuning = {"allocator_type": ME.GPUMemoryAllocatorType.CUDA, "minkowski_algorithm": ME.MinkowskiAlgorithm(2)}
    plain = ME.MinkowskiConvolution(3, 2, 3, dimension=3).double()
    tuned = ME.MinkowskiConvolution(3, 2, 3, convolution_mode=ME.ConvolutionMode.COPY_GEMM, dimension=3).double()
    tuned.load_state_dict(plain.state_dict())
    x, y = plain(ME.SparseTensor(features, coordinates)), tuned(ME.SparseTensor(features, coordinates, **tuning))
    pooled = ME.MinkowskiGlobalPooling(ME.PoolingMode.GLOBAL_SUM_POOLING_KERNEL)(y)
    assert torch.equal(ME.MinkowskiGlobalSumPooling()(x).F, pooled.F)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kernel_size", -1),
        ("kernel_size", (3, 3)),
        ("stride", 0),
        ("dilation", 1.5),
        ("dimension", 0),
        ("dimension", None),
    ],
)
def test_a_bad_window_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        ME.MinkowskiConvolution(1, 1, **{"kernel_size": 3, "dimension": 3, name: value})


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (ME.MinkowskiConvolution(4, 1, 3, dimension=3), "takes 4 channels, but its input has 3"),
        (ME.MinkowskiConvolution(3, 1, 3, dimension=2), "dimension 2, but its input has 3"),
        (ME.MinkowskiConvolution(3, 1, 3, dimension=3), "float64.*float32"),
        (ME.MinkowskiConvolutionTranspose(3, 1, 2, 2, dimension=3), "Cannot upsample"),
    ],
    ids=["channels", "dimension", "dtype", "stride"],
)
def test_an_input_that_does_not_fit_is_explained(cloud, layer, message):
    with pytest.raises(ValueError, match=message):
        layer(ME.SparseTensor(*cloud()))


def test_a_dense_input_is_refused():
    with pytest.raises(TypeError, match="SparseTensor"):
        LAYERS["convolution"]()(torch.zeros(4, 3))


@pytest.mark.parametrize("name", [name for name in ME.__all__ if hasattr(getattr(ME, name), "MODULE")])
def test_a_nonlinearity_is_named_after_its_torch_module_and_can_be_pickled(name):
    layer = getattr(ME, name)
    assert name == layer.__name__ == f"Minkowski{layer.MODULE.__name__}"
    assert pickle.loads(pickle.dumps(layer)) is layer
