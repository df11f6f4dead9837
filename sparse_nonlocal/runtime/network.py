"""A model on its engine and device. The model is any module from a sparse tensor to logits."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from sparse_nonlocal import engine
from sparse_nonlocal.attention.block import Block
from sparse_nonlocal.batch.spconv_view import as_sparse
from sparse_nonlocal.config.commands import Precision
from sparse_nonlocal.runtime.logits import Expected
from sparse_nonlocal.runtime.precision import mixed_precision
from sparse_nonlocal.runtime.spconv_models import spconv_input, spconv_tensor_type

NORMS = (nn.BatchNorm1d, nn.SyncBatchNorm)
_BLOCK_MARK = "_is_attention_block"


class Network(nn.Module):
    """A model on its engine and device. It takes plain coordinates and features, and gives float32 outputs."""

    def __init__(
        self,
        model: nn.Module,
        sparse_tensor: Callable[..., Any],
        precision: Precision = "fp32",
        expected: Expected | None = None,
    ) -> None:
        """`expected` is for a user's model, which may return anything."""
        super().__init__()
        self.model = model
        self.sparse_tensor = sparse_tensor
        self.precision = precision
        self.expected = expected
        self.spconv_tensor = spconv_tensor_type(model)
        self.spare_single_rows(model)

    @staticmethod
    def spare_single_rows(part: nn.Module) -> None:
        fusing = [module for module in part.modules() if getattr(module, "fuses", False)]
        wrappers = {module.bn: module for module in fusing}  # a hook on the norm itself would end the fusing
        for norm in part.modules():
            # A norm that is shared between ranks has their rows too, and they would wait for it.
            if isinstance(norm, nn.BatchNorm1d) and not hasattr(norm, "process_group"):
                module = wrappers.get(norm, norm)
                if _spare_a_single_row not in module._forward_pre_hooks.values():
                    module.register_forward_pre_hook(_spare_a_single_row)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def runs_in_threads(self) -> bool:
        """Whether several passes may run at once, and gain by it. A user's model may keep state between its lines."""
        apart = engine.sparse_tensor_operation_mode() == engine.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
        return self.device.type == "cpu" and self.sparse_tensor is engine.SparseTensor and apart and not self.expected

    def attention_blocks(self) -> dict[str, Any]:
        """The outermost blocks, each by the last part of its name if that tells them apart."""
        blocks = dict(_blocks_in(self.model))
        short = {name.rpartition(".")[2]: block for name, block in blocks.items()}
        return short if len(short) == len(blocks) else blocks

    def forward(self, coordinates: Tensor, features: Tensor) -> Tensor:
        return self.logits(self.input(coordinates, features), self.model)

    def logits(self, x: Any, model: Callable[[Any], Any]) -> Tensor:
        with mixed_precision(self.precision, self.device):
            out = model(x := self.for_the_model(x))
        return (self.expected.logits(as_sparse(out), as_sparse(x)) if self.expected else out).float()

    def for_the_model(self, x: Any) -> Any:
        """The engine's sparse tensor as the model takes it, which differs for a network of spconv's layers."""
        return spconv_input(self.spconv_tensor, x.F, x.C) if self.spconv_tensor else x

    def input(self, coordinates: Tensor, features: Tensor) -> Any:
        return self.sparse_tensor(*(part.to(self.device, non_blocking=True) for part in (features, coordinates)))

    def freeze_norms(self, parts: Iterable[nn.Module] | None = None) -> None:
        """Use the stored statistics until the next `train()`: everywhere, or in these very modules."""
        for module in self.modules() if parts is None else parts:
            if isinstance(module, NORMS):
                module.eval()

    def sync_norms(self) -> None:
        self.model = nn.SyncBatchNorm.convert_sync_batchnorm(self.model)


def marked_as_block(module: nn.Module) -> nn.Module:
    """Mark `module` as an attention block. A custom block can be any module, so its class does not tell."""
    setattr(module, _BLOCK_MARK, True)
    return module


def _blocks_in(parent: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, module in parent.named_children():
        if isinstance(module, Block) or hasattr(module, _BLOCK_MARK):
            yield prefix + name, module
        else:
            yield from _blocks_in(module, f"{prefix}{name}.")


def _spare_a_single_row(module: nn.Module, inputs: tuple[Any, ...]) -> None:
    """One row has no statistics of its own, so this norm uses its stored ones until the next `train()`."""
    norm: Any = getattr(module, "bn", module)
    if type(norm) is not nn.SyncBatchNorm and norm.training and inputs and inputs[0].shape.numel() == norm.num_features:
        norm.eval()


_spare_a_single_row.acts_only_in_training = True  # type: ignore[attr-defined]
