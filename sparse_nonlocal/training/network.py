"""A model on its engine and device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal.training.settings import Precision

NORMS = (nn.BatchNorm1d, nn.SyncBatchNorm)
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Network(nn.Module):
    """Takes plain coordinates and features, as DistributedDataParallel needs, and gives float32 logits."""

    def __init__(self, model: Any, sparse_tensor: Callable[..., Any], precision: Precision = "fp32") -> None:
        super().__init__()
        self.model = model
        self.sparse_tensor = sparse_tensor
        self.precision = precision

    @property
    def device(self) -> torch.device:
        return self.model.head.weight.device

    @property
    def attention(self) -> nn.ModuleDict:
        return self.model.encoder.attention

    def forward(self, coordinates: Tensor, features: Tensor) -> Tensor:
        x = self.sparse_tensor(*(part.to(self.device, non_blocking=True) for part in (features, coordinates)))
        with self.autocast():
            try:
                return self.model(x).float()
            except ValueError as error:
                if "more than 1 value per channel" not in str(error):
                    raise
            # The batch shrank to one voxel, which has no statistics of its own.
            self.freeze_norms()
            logits = self.model(x).float()
            self.train()
            return logits

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, HALF_TYPES.get(self.precision), enabled=self.precision != "fp32")

    def freeze_norms(self) -> None:
        """Use the stored statistics until the next `train()`."""
        for module in self.modules():
            if isinstance(module, NORMS):
                module.eval()
