"""Print the mean milliseconds of a ResNet's step, maps included: `time_steps.py BATCHES DEVICE WAY`.

The way `plain` needs only what the first release has.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from sparse_nonlocal import engine
from sparse_nonlocal.models import ResNet


def forward_of(model: nn.Module, device: torch.device, way: str) -> Callable[[Tensor, Tensor], Tensor]:
    if way == "plain":
        return lambda coordinates, features: model(engine.SparseTensor(features, coordinates))
    from sparse_nonlocal.experimental.passes import PrefetchingPasses
    from sparse_nonlocal.runtime.network import Network

    compiles = way == "compiled"
    passes = PrefetchingPasses(Network(model, engine.SparseTensor), compiles=compiles, pads=compiles, overlaps=True)

    def forward(coordinates: Tensor, features: Tensor) -> Tensor:
        passes.begin_step()
        with passes.staging() as held:
            held.append(x := passes.prepare(coordinates, features))
        return passes(x)

    return forward


def main(path: str, device_name: str, way: str) -> None:
    device = torch.device(device_name)
    batches, model = torch.load(path, map_location=device), ResNet(engine, 3, 40).to(device)
    forward, optimizer = forward_of(model, device, way), torch.optim.AdamW(model.parameters(), fused=True)
    # The first half warms up.
    for half in batches[: len(batches) // 2], batches[len(batches) // 2 :]:
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for coordinates, features, labels in half:
            nn.functional.cross_entropy(forward(coordinates, features), labels).backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.get_device_module(device).synchronize()
    print(1e3 * (time.perf_counter() - start) / len(half))


if __name__ == "__main__":
    main(*sys.argv[1:])
