"""spconv's containers, and its layers that work row by row."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from sparse_nonlocal.engine.layers.fused_norm import normalize
from sparse_nonlocal.spconv.core import SparseConvTensor


class SparseModule(nn.Module):
    """The base class of modules that take a whole `SparseConvTensor`. `name` is a label."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name, self._sparse_unique_name = name, ""


def is_spconv_module(module: nn.Module) -> bool:
    """Return whether `module` takes a whole sparse tensor, as the attention blocks do too, and not its features."""
    kinds = SparseModule, SparseBatchNorm, SparseReLU
    return isinstance(module, kinds) or getattr(module, "takes_sparse_tensors", False)


def is_sparse_conv(module: nn.Module) -> bool:
    """Return whether `module` is a sparse convolution."""
    return isinstance(module, SparseModule) and hasattr(module, "conv1x1")


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Record in each `SparseModule` its name within `module`."""
    for name, part in module.named_modules():
        if isinstance(part, SparseModule):
            part._sparse_unique_name = name


class SparseSequential(SparseModule):
    """Runs modules in turn. A plain torch module gets a sparse tensor's features, `[rows, channels]`.

    The modules are given by position, by keyword or as one `OrderedDict`.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in [*(args[0].items() if is_named else enumerate(args)), *kwargs.items()]:
            self.add(module, str(name))

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a module, by default under its number."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"There is already a module named {name}")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in (module for module in self._modules.values() if module is not None):
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif len(input.indices):  # A batch norm would refuse no rows.
                is_norm = type(module) is nn.BatchNorm1d
                input = input.replace_feature(normalize(module, input.features) if is_norm else module(input.features))
        return input


class _OnFeatures(nn.Module):
    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    """`BatchNorm1d`, for a sparse tensor too."""


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    """`SyncBatchNorm`, for a sparse tensor too."""


class SparseReLU(_OnFeatures, nn.ReLU):
    """`ReLU`, for a sparse tensor too."""


class SparseIdentity(nn.Identity):
    """Returns its input."""


class Identity(nn.Identity):
    """Returns its input."""

    def input_spatial_size(self, out_size: Any) -> Any:
        """Return the size of the input that gives an output of `out_size`."""
        return out_size


class ToDense(SparseModule):
    """Converts a sparse tensor to `[batch, channels, *spatial_shape]`."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    """Drops the tensor's `grid`, which is not used here."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = Tensor()
        return x
