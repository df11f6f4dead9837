"""spconv under MinkowskiEngine's names, as far as our convolutional networks use them."""

import os
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

spconv = import_module(os.environ["SPCONV_MODULE"])  # spconv.pytorch, or another module with its interface
utils = SimpleNamespace(kaiming_normal_=lambda *_, **__: None)  # the weights are loaded
_TOTAL_STRIDE = 16


class SparseTensor:
    """Its key is the tensor stride, and its manager is a spconv tensor that has its coordinates."""

    def __init__(
        self, features: Tensor, coordinates: Any = None, coordinate_map_key: int = 1, coordinate_manager: Any = None
    ) -> None:
        if coordinates is not None:
            samples, *sizes = (coordinates.amax(0) + 1).tolist()
            sizes = [size + -size % _TOTAL_STRIDE for size in sizes]  # or a stride would drop the last voxels
            coordinate_manager = spconv.SparseConvTensor(features, coordinates, sizes, samples)
        self.F, self.C = features, coordinate_manager.indices
        self.coordinate_map_key, self.coordinate_manager = coordinate_map_key, coordinate_manager

    def __len__(self) -> int:
        return len(self.F)

    def __iadd__(self, other: "SparseTensor") -> "SparseTensor":
        self.F += other.F
        return self


class MinkowskiConvolution(nn.Module):
    kernel = None

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int, dimension: int, bias: bool = False
    ) -> None:
        super().__init__()
        self.size, self.stride, self.has_bias = kernel_size, stride, bias
        self.layer = self._layer(in_channels, out_channels)
        self.register_load_state_dict_pre_hook(MinkowskiConvolution._convert_kernel)

    def _layer(self, *channels: int) -> Any:
        if self.size == 1:
            return nn.Linear(*channels, bias=self.has_bias)
        kind = spconv.SubMConv3d if self.stride == 1 else spconv.SparseConv3d
        return kind(*channels, self.size, self.stride, bias=False)

    def _convert_kernel(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        kernel = state.pop(f"{prefix}kernel")
        if self.size > 1:  # from [z, y, x, in, out] to [out, x, y, z, in]
            kernel = torch.unflatten(kernel, 0, [self.size] * 3).permute(4, 2, 1, 0, 3)
        state[f"{prefix}layer.weight"] = kernel if self.size > 1 else kernel.T
        if self.has_bias:
            state[f"{prefix}layer.bias"] = state.pop(f"{prefix}bias")[0]

    def _out_stride(self, x: SparseTensor) -> int:
        return x.coordinate_map_key * self.stride

    def forward(self, x: SparseTensor, coordinates: int | None = None) -> SparseTensor:
        if self.size == 1:
            return SparseTensor(self.layer(x.F), None, x.coordinate_map_key, x.coordinate_manager)
        # Layers with the same key share their maps.
        self.layer.indice_key = f"size {self.size} at stride {min(x.coordinate_map_key, self._out_stride(x))}"
        out = self.layer(x.coordinate_manager.replace_feature(x.F))
        return SparseTensor(out.features, None, self._out_stride(x), out)


class MinkowskiConvolutionTranspose(MinkowskiConvolution):
    def _layer(self, *channels: int) -> Any:
        return spconv.SparseInverseConv3d(*channels, self.size, indice_key="set by forward", bias=False)

    def _out_stride(self, x: SparseTensor) -> int:
        return x.coordinate_map_key // self.stride


class MinkowskiBatchNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bn = nn.BatchNorm1d(channels)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return SparseTensor(self.bn(x.F), None, x.coordinate_map_key, x.coordinate_manager)
