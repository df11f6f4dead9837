"""Prefetching, padding and compiling. Each is compared with the plain network."""

import copy
from contextlib import ExitStack
from functools import partial

import pytest
import torch
from torch import Tensor, nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from sparse_nonlocal import batch as per_sample
from sparse_nonlocal import engine as ME
from sparse_nonlocal.attention import GlobalContext, MultiHead, NonLocal, Serialized, SqueezeExcite
from sparse_nonlocal.experimental.masked_layers import takes_padding
from sparse_nonlocal.experimental.padding import Capacities
from sparse_nonlocal.experimental.passes import PrefetchingPasses
from sparse_nonlocal.export.probes import random_batch
from sparse_nonlocal.kernels import cpu
from sparse_nonlocal.models import MinkUNet, PTv3, ResNet, UNet
from sparse_nonlocal.runtime.logits import Expected
from sparse_nonlocal.runtime.network import Network
from sparse_nonlocal.tasks.batches import Batch
from sparse_nonlocal.tasks.losses import Criterion, as_summed, dice, focal, lovasz
from tests.commands import on_objects, refusal
from tests.training.test_trainer import LOSS, WEIGHTS, make_trainer

SMALL = {"stem_width": 8, "widths": [8, 16], "depths": [1, 1], "attention_stages": [1]}
DECODER = {"decoder_widths": [8, 8], "decoder_depths": [1, 1], "stem_kernel": 3}
BLOCKS = {
    "nonlocal": partial(NonLocal, latent=2),
    "gaussian": partial(NonLocal, latent=2, pairwise="gaussian"),
    "dot_product": partial(NonLocal, latent=2, pairwise="dot_product"),
    "concatenation": partial(NonLocal, latent=2, pairwise="concatenation"),
    "multihead": MultiHead,
    "serialized": partial(Serialized, patch_size=16),
    "global_context": GlobalContext,
    "squeeze_excite": SqueezeExcite,
}


class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            *(ME.MinkowskiConvolution(2, 4, 3, dimension=3), ME.MinkowskiInstanceNorm(4), ME.MinkowskiReLU()),
            *(ME.MinkowskiMaxPooling(2, 2, dimension=3), ME.MinkowskiChannelwiseConvolution(4, 3, dimension=3)),
        )
        self.last = nn.Sequential(ME.MinkowskiGlobalAvgPooling(), ME.MinkowskiLinear(4, 2))

    def forward(self, x):
        x = self.first(x)
        return self.last(per_sample.attend(x, x, x))


PADDED = {
    **{name: partial(ResNet, ME, 2, 2, attention=b, head_width=4, dropout=0, **SMALL) for name, b in BLOCKS.items()},
    "unet": partial(UNet, ME, 2, 2, attention=BLOCKS["nonlocal"], **SMALL),
    "minkunet": partial(MinkUNet, ME, 2, 2, **SMALL, **DECODER),
}
MODELS = PADDED | {
    "key_stride": partial(ResNet, ME, 2, 2, attention=partial(NonLocal, key_stride=2), dropout=0, **SMALL),
    "ptv3": partial(PTv3, ME, 2, 2, stem_depth=1, channels_per_head=8, patch_size=16, drop_path=0, **SMALL, **DECODER),
    "custom": Custom,
}


def network_of(name):
    model = MODELS[name]()
    for path, parameter in model.named_parameters():
        if path.endswith("gamma"):
            parameter.data.fill_(0.7)
    return Network(model, ME.SparseTensor, expected=Expected(2, per_voxel=False) if name == "custom" else None)


def batches():
    random = torch.Generator().manual_seed(0)
    return [random_batch(sizes, 2, 3, random) for sizes in [(90, 60, 99), (70, 9, 130), (80, 120, 60), (200, 5, 150)]]


def results(network, logits, rows):
    torch.manual_seed(0)
    out = logits()[:rows]
    return out, torch.autograd.grad(out.sin().sum(), list(network.parameters())), list(network.buffers())


def assert_as_plain(passes, plain, **tolerances):
    for coordinates, features in batches():
        features = features.to(next(plain.parameters()).dtype)
        expected = results(plain, partial(plain, coordinates, features), None)
        x = passes.prepare(coordinates, features)
        assert_close(results(passes.network, partial(passes, x), len(expected[0])), expected, **tolerances)
    return x, features


class Reads(TorchDispatchMode):
    """Notes each operation for which the host would wait on a GPU. The engine's own are opaque to it."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        is_read = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        if "aten.index." in str(function) or "index_put" in str(function):
            is_read = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if is_read or "find_neighbours" in str(function):
            self.found.append(str(function))
        return function(*arguments, **options or {})


class Conversions(TorchFunctionMode):
    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in (Tensor.tolist, Tensor.numpy):
            self.found.append(function.__name__)
        return function(*arguments, **options or {})


def reads_after_the_geometry(trainer, batch):
    found, prepare = [], trainer.passes.prepare
    with ExitStack() as watching, pytest.MonkeyPatch.context() as patch:

        def prepare_and_watch(*arguments):
            x = prepare(*arguments)
            watching.enter_context(Reads(found))
            watching.enter_context(Conversions(found))
            return x

        patch.setattr(trainer.passes, "prepare", prepare_and_watch)
        trainer.train_step([batch])
    return found


@pytest.mark.parametrize("name", MODELS)
def test_after_the_geometry_a_step_reads_nothing_back(name):
    terms = [*LOSS.terms, (1, partial(focal, gamma=2)), (1, as_summed(lovasz))]
    loss = Criterion(WEIGHTS, [*terms, (1, as_summed(partial(dice, smooth=1)))])
    trainer = make_trainer(network=network_of(name), loss=loss, average_decay=0.9, clip_norm=1, overlap=True)
    first, second = (Batch(*batch, torch.arange(3), torch.tensor([0, -1, 1])) for batch in batches()[:2])
    assert reads_after_the_geometry(trainer, first), "the first step has no plan, so the watch must notice it"
    assert reads_after_the_geometry(trainer, second) == []
    assert [result.step for result in trainer.read_results()] == [0, 1]


@pytest.mark.parametrize("name", MODELS)
def test_prefetching_changes_no_bit(name):
    network = network_of(name)
    x, _ = assert_as_plain(PrefetchingPasses(copy.deepcopy(network)), network, rtol=0, atol=0)
    assert x.coordinate_manager.prefetched


class Deviating(nn.Module):
    """It leaves the plan in its second pass. Where its transposed convolution lands depends on the sets before."""

    def __init__(self, way):
        super().__init__()
        self.halve, self.quarter = (ME.MinkowskiConvolution(2, 2, n, n, dimension=3) for n in (2, 4))
        self.wide = ME.MinkowskiConvolution(2, 2, 3, dimension=3)
        self.up = ME.MinkowskiConvolutionTranspose(2, 2, 2, 2, dimension=3)
        self.way, self.passes = way, 0

    def forward(self, x):
        self.passes += 1
        way, unused = self.way if self.passes > 1 else None, 0 * self.quarter.kernel.sum() + 0 * self.halve.kernel.sum()
        for dilation in 1, 2:
            self.wide.kernel_generator.kernel_dilation[:] = [dilation] * 3
            x = self.wide(x)
        if way == "prunes":
            x = ME.MinkowskiPruning()(x, x.C[:, 1] > 0)
        if way == "strides by hand":
            x.coordinate_manager.stride(x.coordinate_map_key, 2)
        skips = way in ("skips a stride", "strides by hand") or self.way == "always skips"
        return torch.cat([self.up(self.quarter(x) if skips else self.halve(self.halve(x))).F, self.halve(x).F]) + unused


@pytest.mark.parametrize("way", [None, "prunes", "skips a stride", "always skips", "strides by hand"])
def test_a_pass_that_leaves_the_plan_gets_what_it_would_without_one(way):
    network = Network(Deviating(way), ME.SparseTensor)
    assert_as_plain(PrefetchingPasses(copy.deepcopy(network)), network, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", PADDED)
def test_padding_changes_no_result(name):
    network = network_of(name).to(torch.float64)
    assert all(map(takes_padding, (network.model, *network.attention_blocks().values())))
    x, features = assert_as_plain(PrefetchingPasses(copy.deepcopy(network), pads=True), network)
    assert len(x.F) > len(features)


def test_padding_leaves_the_modules_as_they_were():
    passes = PrefetchingPasses(network_of("nonlocal"), pads=True)
    before = list(map(type, passes.modules()))
    for batch in batches()[:3]:
        passes(passes.prepare(*batch))
    assert list(map(type, passes.modules())) == before


def test_a_model_that_shares_the_global_manager_keeps_it():
    passes = PrefetchingPasses(network_of("unet"))
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        assert passes.prepare(*batches()[0]).coordinate_manager is ME.global_coordinate_manager()
    finally:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER)
        ME.clear_global_coordinate_manager()


def test_what_might_sum_over_padding_is_not_padded():
    class Mine(GlobalContext):
        pass

    assert not any(map(takes_padding, [Custom(), Mine(8), NonLocal(8, key_stride=2), MODELS["ptv3"]()]))


def test_few_capacities_serve_an_epoch():
    capacities, sizes = Capacities(), (23_000 + 1_500 * torch.randn(300)).int().tolist()
    rooms = [capacities.capacity("set", "rows", size) for size in sizes]
    assert all(size <= room <= 1.2 * max(sizes) for size, room in zip(sizes, rooms, strict=True))
    assert len(set(rooms)) <= 4
    assert {capacities.capacity("set", "samples", 32) for _ in sizes} == {32}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pads", "backend"),
    [
        *((name, True, "eager") for name in PADDED),
        *((name, False, "eager") for name in ("nonlocal", "key_stride", "ptv3", "custom")),
        ("squeeze_excite", True, "inductor"),
    ],
)
def test_the_compiled_network_is_one_graph_for_all_batches(monkeypatch, name, pads, backend):
    torch.compiler.reset()
    if backend == "inductor":  # as on a GPU, the operators get precomputed tensors, which the CPU's kernels ignore
        monkeypatch.setattr(
            cpu, "arrange", lambda found: setattr(found, "precomputed", [found.table + 1]), raising=False
        )
    counter, network = CompileCounterWithBackend(backend), network_of(name)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, fullgraph=True, backend=counter))
    assert_as_plain(PrefetchingPasses(copy.deepcopy(network), compiles=True, pads=pads), network, rtol=2e-3, atol=2e-3)
    assert counter.frame_count == 1


def test_compiling_without_a_compiler_is_refused_at_once(objects, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "no-such-compiler" in refusal("train", *on_objects(objects), "train.compile=true", f"output={tmp_path}")
