"""Checks the installed MinkowskiEngine against a dense convolution.

It runs as a script because a bad build can crash.
"""

from types import ModuleType

import MinkowskiEngine
import torch


def check_convolution(engine: ModuleType, device: str) -> None:
    """Exit with a message unless a sparse convolution's output and gradients match torch's dense ones."""
    torch.manual_seed(0)
    coordinates = (torch.rand(2, 6, 6, 6) < 0.3).nonzero().to(device)
    features = torch.randn(len(coordinates), 3, dtype=torch.float64, device=device, requires_grad=True)
    layer = engine.MinkowskiConvolution(3, 4, kernel_size=3, dimension=3).to(device, torch.float64)
    out = layer(engine.SparseTensor(features, coordinates.int().contiguous()))

    grid = features.new_zeros(2, 6, 6, 6, 3).index_put(coordinates.unbind(1), features)
    weight = layer.kernel.view(3, 3, 3, 3, 4).permute(4, 3, 2, 1, 0)  # The first axis varies fastest in `kernel`.
    dense = torch.conv3d(grid.movedim(-1, 1), weight, padding=1).movedim(1, -1)[out.C.long().unbind(1)]

    actual, expected = ((y, *torch.autograd.grad(y.square().sum(), (features, layer.kernel))) for y in (out.F, dense))
    if not all(map(torch.allclose, actual, expected)):
        raise SystemExit(f"its convolution on {device} differs from torch's dense one")


def main() -> None:
    """Run the check on the CPU, and on the GPU if the build and the machine have one."""
    devices = ["cpu", "cuda"] if MinkowskiEngine.is_cuda_available() and torch.cuda.is_available() else ["cpu"]
    for device in devices:
        check_convolution(MinkowskiEngine, device)
    print(f"MinkowskiEngine {MinkowskiEngine.__version__} passed its self-test on {' and '.join(devices)}.")


if __name__ == "__main__":
    main()
