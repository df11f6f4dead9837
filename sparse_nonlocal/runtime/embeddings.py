"""What a network knows of a cloud just before it names a class, or at any other module."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparse_nonlocal.data.voxelizer import Voxels, collate
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.logits import rows_holding


@dataclass
class Embedding(Inference):
    """Gives the output of the module `layer` in place of probabilities or, without one, the input of the head."""

    layer: str | None = None
    per_voxel: bool = False

    @torch.no_grad()
    def _outputs(self, samples: Sequence[Voxels]) -> np.ndarray:
        coordinates, features = collate(samples)
        value = self._captured(coordinates, features)
        rows = len(coordinates) if self.per_voxel else len(samples)
        if hasattr(value, "coordinate_map_key"):
            values = value.F.float().cpu()
            if not self.per_voxel:
                return torch.stack([values[value.C[:, 0].cpu() == sample].mean(0) for sample in range(rows)]).numpy()
            if value.tensor_stride[0]:
                return nn.functional.pad(values, (0, 0, 0, 1), value=torch.nan)[
                    rows_holding(coordinates, value)
                ].numpy()
        elif isinstance(value, Tensor) and value.ndim == 2 and len(value) == rows:
            return value.float().cpu().numpy()
        each = "voxel" if self.per_voxel else "sample"
        raise UserError(f"{self.layer or 'The input of the head'} has no row for each {each}. Choose another layer.")

    def _captured(self, coordinates: Tensor, features: Tensor) -> Any:
        modules, seen = dict(self.network.model.named_modules()), {}
        if self.layer is not None and self.layer not in modules:
            raise UserError(f"The network has no module {self.layer!r}. `dict(network.named_modules())` lists them.")

        def note(name: str, module: nn.Module, inputs: tuple[Any, ...], out: Any) -> None:
            if name == self.layer:
                seen[name] = out
            elif self.layer is None and inputs and any(parameter.ndim > 1 for parameter in module.parameters()):
                seen.pop(name, None)
                seen[name] = inputs[0]

        with ExitStack() as hooks:
            for name, module in modules.items():
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
            classes = self.network.eval()(coordinates, features).shape[1]
        return seen.get(
            self.layer if self.layer is not None else _head({name: modules[name] for name in seen}, classes)
        )


def _head(ended: dict[str, nn.Module], classes: int) -> str:
    """The last module to end that has a matrix with an axis of classes, with whatever merely wraps it."""
    for name in reversed(ended):
        own = list(ended[name].parameters(recurse=False))
        if "attention" not in name and any(matrix.ndim > 1 and classes in matrix.shape for matrix in own):
            parent = name.rpartition(".")[0]
            return parent if type(ended.get(parent)).__name__ == "MinkowskiLinear" else name
    raise UserError("The network's head cannot be told from its weights. Name a module with layer=.")
