"""torch's tools on the tuned float32 kernels. The independent answer is dense torch, or the tool left out."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import sparse_nonlocal.engine as ME
from sparse_nonlocal.attention import GlobalContext, NonLocal
from sparse_nonlocal.engine.ops import batch_norm, convolution, keys, links
from sparse_nonlocal.kernels.operator import Operator

LINE = nn.functional.pad(torch.arange(12)[:, None], (1, 0))


class Network(nn.Module):
    """On a full line of voxels, where torch's dense layers compute the same."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            ME.MinkowskiConvolution(3, 4, 3, dimension=1),
            ME.MinkowskiBatchNorm(4),
            ME.MinkowskiTanh(),
            ME.MinkowskiAvgPooling(2, 2, dimension=1),
            ME.MinkowskiConvolutionTranspose(4, 4, 2, 2, dimension=1),
        )
        self.last = ME.MinkowskiBatchNorm(4)

    def forward(self, features):
        x = self.layers(ME.SparseTensor(features, LINE))
        return self.last(x, shortcut=x, relu=True).F

    def dense(self, features):
        def normalize(x, bn):
            stored = (None, None) if self.training else (bn.running_mean, bn.running_var)
            return nn.functional.batch_norm(x, *stored, bn.weight, bn.bias, self.training)

        x = normalize(
            torch.conv1d(features.T[None], self.layers[0].kernel.permute(2, 1, 0), padding=1), self.layers[1].bn
        )
        x = torch.conv_transpose1d(torch.avg_pool1d(x.tanh(), 2), self.layers[4].kernel.permute(1, 2, 0), stride=2)
        return (normalize(x, self.last.bn) + x).relu()[0].T


@pytest.fixture
def network():
    return Network()


@pytest.fixture
def features():
    return torch.randn(12, 3, requires_grad=True)


def with_gradients(function, features, network):
    out = function(features)
    return out, torch.autograd.grad(out.sin().sum(), [features, *network.parameters()])


@pytest.mark.parametrize("training", [True, False])
def test_a_gradient_penalty(network, features, training):
    def penalized(function):
        def slope(features):
            return torch.autograd.grad(function(features).square().sum(), features, create_graph=True)[0]

        return with_gradients(slope, features, network)

    network.train(training)
    assert_close(penalized(network), penalized(network.dense), rtol=1e-3, atol=1e-3)


def tangent(function):
    def push(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent

    return push


TRANSFORMS = {
    "forward mode": tangent,
    "jacrev": torch.func.jacrev,
    "jacfwd": torch.func.jacfwd,
    "hessian": lambda f: torch.func.hessian(lambda x: f(x).square().sum()),
    "jacfwd twice": lambda f: torch.func.jacfwd(torch.func.jacfwd(lambda x: f(x).square().sum())),
    "vmap": lambda f: lambda x: torch.func.vmap(f)(torch.stack([x, -x])),
    "vectorized jacobian": lambda f: lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True),
    "checkpoint": lambda f: lambda x: torch.autograd.grad(checkpoint(f, x, use_reentrant=False).square().sum(), x),
    "inference": torch.inference_mode(),
    "negative view": lambda f: lambda x: f(torch.complex(x, x).conj().imag),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(network, features, name):
    network.eval()
    assert_close(TRANSFORMS[name](network)(features), TRANSFORMS[name](network.dense)(features), rtol=1e-4, atol=1e-4)


def test_a_gradient_without_storage(network, features):
    for layers in (network.layers[:1], network.layers[:2], network.layers[:4]):
        layers(ME.SparseTensor(features, LINE)).F.sgn().sum().backward()
    assert not features.grad.any()
    assert not network.layers[0].kernel.grad.any()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiling(cloud, backend):
    torch.compiler.reset()
    network = nn.Sequential(
        *(ME.MinkowskiConvolution(3, 4, 3, dimension=3), ME.MinkowskiBatchNorm(4), ME.MinkowskiReLU()),
        *(ME.MinkowskiMaxPooling(2, 2, dimension=3), ME.MinkowskiConvolutionTranspose(4, 2, 2, 2, dimension=3)),
        *(ME.MinkowskiChannelwiseConvolution(2, 3, dimension=3), ME.MinkowskiGlobalAvgPooling()),
    )
    for rows in (40, 70, 55):
        features, coordinates = cloud(rows=rows)
        features = features.detach().float().requires_grad_()

        def run(features, coordinates=coordinates):
            x = ME.SparseTensor(features, coordinates)
            return network(x * x.C[:, :1]).F

        compiled = torch.compile(run, backend=backend)
        assert_close(with_gradients(compiled, features, network), with_gradients(run, features, network))


@pytest.mark.slow
def test_compiling_attention_blocks(cloud):
    torch.compiler.reset()
    blocks = nn.Sequential(GlobalContext(8), NonLocal(8, 2, key_stride=2)).double()
    for block in blocks:
        nn.init.ones_(block.gamma)
    for rows in (40, 70):
        features, coordinates = cloud(channels=8, rows=rows)

        def run(features, coordinates=coordinates):
            return blocks(ME.SparseTensor(features, coordinates)).F

        compiled = torch.compile(run, backend="eager")
        assert_close(with_gradients(compiled, features, blocks), with_gradients(run, features, blocks))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("built_inside", [True, False])
def test_tracing_is_refused(network, features, built_inside):
    x, network = ME.SparseTensor(features.detach(), LINE), network.requires_grad_(False)
    function = network if built_inside else lambda features: network.layers(x * features).F
    with pytest.raises(RuntimeError, match="exporting"):
        torch.jit.trace(function, features)


def test_flops_are_those_of_the_pairs(features):
    with FlopCounterMode(display=False) as counter:
        out = ME.MinkowskiConvolution(3, 7, 3, dimension=1)(ME.SparseTensor(features, LINE))
        forward = counter.get_total_flops()
        out.F.sum().backward()
    assert forward == 2 * 3 * 7 * (11 + 12 + 11)
    assert counter.get_total_flops() == 3 * forward


def test_copies_compute_the_same(network, features):
    network.activation = ME.MinkowskiFunctional.relu
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert torch.equal(twin(features), network(features))
    x = ME.SparseTensor(features.detach(), LINE)
    assert torch.equal(network.layers(x).F, network.layers(pickle.loads(pickle.dumps(x))).F)


def calls():
    def floats(*shape):
        return torch.randn(*shape, requires_grad=True)

    table, rows = torch.tensor([[2, -1, 0, 1], [-1, 1, -1, 4]], dtype=torch.int32), torch.tensor([0, 2, 2, 1])
    x, column, running = floats(5, 3), floats(3), (torch.rand(3), torch.rand(3) + 1, torch.tensor(0))
    return [
        (convolution.convolve, (x, floats(2, 3, 6), table, 5, False, [], False)),
        (convolution.convolve, (floats(4, 3), floats(2, 6, 3).mT, table, 5, False, [], True)),
        (convolution.outer_products, (x, floats(4, 2), table, 5, False, [])),
        (
            convolution.convolve_folded,
            (x.detach(), torch.randn(2, 3, 6), table, 5, False, [], False, *torch.rand(4, 6), None, 0.1, True),
        ),
        (links.gather_scatter, (x, rows, floats(3, 1), rows.flip(0), rows + 1, 6)),
        (links.gather_scatter, (x, rows, floats(3, 3), rows.flip(0), rows + 1, 6)),
        (links.largest_sources, (x.detach(), rows, rows.flip(0), 4)),
        (batch_norm.batch_norm, (x, column, floats(3), floats(5, 3), *running, 0.1, True, 1e-5, True)),
        (batch_norm.batch_norm, (x, column, floats(3), None, *running, None, False, 1e-5, False)),
        (
            batch_norm.batch_norm_gradients,
            (*torch.randn(2, 5, 3), *torch.rand(3, 3), torch.randn(5, 3), 0.1, True, True),
        ),
        (batch_norm.batch_norm_gradients, (*torch.randn(2, 5, 3), *torch.rand(3, 3), None, 0.1, False, False)),
        (keys.pack_keys, (table, [-1] * 4, [1, 10, 100, 1000])),
        (keys.sort_keys, (rows,)),
        (keys.sort_keys, (rows.sort().values,)),
        (
            keys.find_neighbours,
            (torch.arange(4), torch.arange(4), torch.arange(3), torch.arange(3), torch.tensor([-1, 2])),
        ),
    ]


def test_the_profiler_and_unusual_tensors_still_reach_the_operator():
    table, weight = torch.tensor([[1, -1]], dtype=torch.int32), torch.ones(1, 1, 1)

    def convolve(features):
        return convolution.convolve(
            features, weight.to(features.device), table.to(features.device), 2, False, [], False
        )

    features = torch.tensor([[2.0], [3.0]])
    with torch.profiler.profile() as profile:
        assert convolve(features).tolist() == [[3], [0]]
    assert "sparse_nonlocal::convolve" in {event.name for event in profile.events()}
    assert convolve(torch._neg_view(features)).tolist() == [[-3], [0]]
    assert convolve(features.to("meta")).shape == (2, 1)


@pytest.mark.slow
def test_every_operator_passes_opcheck():
    for operator, arguments in calls():
        assert set(torch.library.opcheck(operator.overload, arguments).values()) == {"SUCCESS"}
    modules = (batch_norm, convolution, keys, links)
    operators = {value for module in modules for value in vars(module).values() if isinstance(value, Operator)}
    assert operators == {operator for operator, _ in calls()}
