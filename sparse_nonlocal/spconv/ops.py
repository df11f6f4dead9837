"""The shapes that spconv's layers give, for projects that compute them in advance."""

from collections.abc import Sequence

from sparse_nonlocal.spconv.geometry import Window

Sizes = Sequence[int]


def get_conv_output_size(
    input_size: Sizes, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> list[int]:
    """Return the `spatial_shape` after a regular convolution or a pooling."""
    return Window(*map(tuple, (kernel_size, stride, padding, dilation))).output_shape(list(input_size))


def get_deconv_output_size(
    input_size: Sizes, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, output_padding: Sizes
) -> list[int]:
    """Return the `spatial_shape` after a transposed convolution."""
    window = Window(*map(tuple, (kernel_size, stride, padding, dilation)))
    return window.transposed_shape(list(input_size), list(output_padding))
