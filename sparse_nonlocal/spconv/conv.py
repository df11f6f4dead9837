"""spconv's convolutions: submanifold (Graham et al., 2018), regular, transposed and inverse."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.engine.arguments import PerAxis, per_axis
from sparse_nonlocal.engine.ops.convolution import pointwise_convolution, sparse_convolution
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.spconv.core import ConvAlgo, IndiceData, SparseConvTensor
from sparse_nonlocal.spconv.geometry import voxels_of
from sparse_nonlocal.spconv.windowed import WindowedModule
from sparse_nonlocal.utils.segments import segment_sum


class SparseConvolution(WindowedModule):
    """The base class of all convolutions. `weight` is `[out_channels, *kernel_size, in_channels]`.

    Args:
        ndim: The number of spatial axes.
        in_channels: The number of input features of a voxel.
        out_channels: The number of output features of a voxel.
        kernel_size: As in `torch.nn.Conv3d`, and so are `stride`, `padding`, `dilation`, `bias`, `device` and `dtype`.
        groups: It must be 1, as in spconv.
        subm: Whether the output has the input's voxels. The kernel is then centred, and has no stride.
        output_padding: The cells that a transposed layer adds to its output's `spatial_shape`.
        transposed: Whether each voxel spreads to all the cells that its kernel reaches.
        inverse: Whether the layer undoes the voxels of the earlier layer that has its `indice_key`.
        indice_key: The name under which the layer stores its map, for an inverse layer.
        record_voxel_count: Whether a buffer records the largest number of output voxels.
        name: A label. Like `algo`, `fp32_accum` and `large_kernel_fast_algo`, it has no effect.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        counts = record_voxel_count and not inverse
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, indice_key, algo, counts, name)
        if groups != 1:
            raise EngineError(f"groups must be 1, as in spconv, not {groups}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.transposed, self.inverse, self.fp32_accum = transposed, inverse, fp32_accum
        self.output_padding = list(per_axis("output_padding", output_padding, ndim, minimum=0))
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise EngineError(f"A convolution of size 1 and stride 1 takes no padding, not {self.padding}")
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.bias = nn.Parameter(torch.empty(out_channels, device=device, dtype=dtype)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly within `1 / sqrt(fan_in)`."""
        bound = (self.in_channels * math.prod(self.kernel_size)) ** -0.5
        for parameter in (parameter for parameter in (self.weight, self.bias) if parameter is not None):
            nn.init.uniform_(parameter, -bound, bound)

    def is_inverseable(self) -> bool:
        """Return whether an inverse layer can undo this one."""
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, bias={self.bias is not None}"

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        """Convolve `[rows, in_channels]`, and add `add_input`, which must have the output's rows."""
        self._check(input)
        if input.features.shape[1] != self.in_channels:
            raise EngineError(f"{self} takes {self.in_channels} channels, but its input has {input.features.shape[1]}")
        if self.conv1x1:
            # spconv reads the memory of such a weight as [in, out], whatever its shape says. Trained weights need that.
            weight = self.weight.reshape(self.in_channels, self.out_channels)
            out = input.replace_feature(pointwise_convolution(input.features, weight))
        else:
            weight = self.weight.flatten(1, -2).permute(1, 2, 0)
            out = self._undone(input, weight) if self.inverse else self._convolved(input, weight)
        if self.bias is not None:
            out = out.replace_feature(out.features + self.bias.to(out.features.dtype))
        return out if add_input is None else out + add_input

    def _convolved(self, x: SparseConvTensor, weight: Tensor) -> SparseConvTensor:
        links, voxels = self._links(x, self.output_padding if self.transposed else None), voxels_of(x.indices)
        if voxels.firsts is None or voxels.voxel_of_row is None:
            features = sparse_convolution(x.features, weight, links.kernel_map, links.backwards)
        elif self.subm:  # Among the rows of one voxel, each is its own centre, and the first is the others' neighbour.
            firsts = x.features[voxels.firsts]
            features = sparse_convolution(firsts, weight, links.kernel_map)[voxels.voxel_of_row]
            features = features + (x.features - firsts[voxels.voxel_of_row]) @ weight[len(weight) // 2]
        else:
            sums = segment_sum(x.features, voxels.voxel_of_row, len(voxels.firsts))
            features = sparse_convolution(sums, weight, links.kernel_map, links.backwards)
        return self._output(x, features, links)

    def _undone(self, x: SparseConvTensor, weight: Tensor) -> SparseConvTensor:
        links = self._paired_links(x)
        features = sparse_convolution(x.features, weight, links.kernel_map, not links.backwards)
        rows = voxels_of(links.indices).voxel_of_row
        out = x.replace_feature(features if rows is None else features[rows])
        out.indices, out.spatial_shape = links.indices, links.spatial_shape
        return out

    def _paired_links(self, x: SparseConvTensor) -> IndiceData:
        links, key = x.find_indice_pair(self.indice_key), f"indice_key={self.indice_key!r}"
        if links is None or links.is_subm:
            raise EngineError(f"An inverse layer needs an earlier regular convolution or pooling with {key}")
        if links.ksize != self.kernel_size:
            raise EngineError(f"The layer with {key} has kernel_size={links.ksize}, and this one {self.kernel_size}")
        if len(links.out_indices) != len(x.features):
            raise EngineError(f"The layer with {key} gave {len(links.out_indices)} voxels, not {len(x.features)}")
        return links


class _Regular(SparseConvolution):
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        options = indice_key, algo, fp32_accum, record_voxel_count
        super().__init__(self.ndim, *sizes, False, 0, self._transposed, False, *options, name=name)


class _Transposed(_Regular):
    _transposed = True


class _Submanifold(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(self.ndim, *sizes, subm=True, indice_key=indice_key, algo=algo, name=name)


class _Inverse(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: Any,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size
        super().__init__(self.ndim, *sizes, bias=bias, inverse=True, indice_key=indice_key, algo=algo, name=name)


class SubMConv1d(_Submanifold):
    """A 1-D convolution whose output has the input's voxels."""

    ndim = 1


class SubMConv2d(_Submanifold):
    """A 2-D convolution whose output has the input's voxels."""

    ndim = 2


class SubMConv3d(_Submanifold):
    """A 3-D convolution whose output has the input's voxels."""

    ndim = 3


class SubMConv4d(_Submanifold):
    """A 4-D convolution whose output has the input's voxels."""

    ndim = 4


class SparseConv1d(_Regular):
    """A 1-D convolution with an output wherever its kernel touches a voxel."""

    ndim = 1


class SparseConv2d(_Regular):
    """A 2-D convolution with an output wherever its kernel touches a voxel."""

    ndim = 2


class SparseConv3d(_Regular):
    """A 3-D convolution with an output wherever its kernel touches a voxel."""

    ndim = 3


class SparseConv4d(_Regular):
    """A 4-D convolution with an output wherever its kernel touches a voxel."""

    ndim = 4


class SparseConvTranspose1d(_Transposed):
    """A 1-D transposed convolution with an output wherever a voxel's kernel reaches."""

    ndim = 1


class SparseConvTranspose2d(_Transposed):
    """A 2-D transposed convolution with an output wherever a voxel's kernel reaches."""

    ndim = 2


class SparseConvTranspose3d(_Transposed):
    """A 3-D transposed convolution with an output wherever a voxel's kernel reaches."""

    ndim = 3


class SparseConvTranspose4d(_Transposed):
    """A 4-D transposed convolution with an output wherever a voxel's kernel reaches."""

    ndim = 4


class SparseInverseConv1d(_Inverse):
    """A 1-D transposed convolution back to the input voxels of the layer with the same `indice_key`."""

    ndim = 1


class SparseInverseConv2d(_Inverse):
    """A 2-D transposed convolution back to the input voxels of the layer with the same `indice_key`."""

    ndim = 2


class SparseInverseConv3d(_Inverse):
    """A 3-D transposed convolution back to the input voxels of the layer with the same `indice_key`."""

    ndim = 3


class SparseInverseConv4d(_Inverse):
    """A 4-D transposed convolution back to the input voxels of the layer with the same `indice_key`."""

    ndim = 4
