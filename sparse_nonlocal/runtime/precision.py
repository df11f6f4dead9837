"""What the key `precision` means on each device."""

import logging
from contextlib import AbstractContextManager

import torch

from sparse_nonlocal.config.commands import Precision
from sparse_nonlocal.kernels import tuned_kernels, why_not_tuned
from sparse_nonlocal.kernels.precision import bf16_convolutions

log = logging.getLogger(__name__)

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def choose_precision(asked: Precision, device: torch.device) -> Precision:
    """Return the precision to compute in, which on a CPU is fp32 unless the one that was asked for is faster."""
    if device.type != "cpu" or asked == "fp32":
        return asked
    reason = "fp16 is slower on a CPU" if asked == "fp16" else why_not_tuned(device)
    if not reason and not tuned_kernels("cpu").bfloat16.IS_FAST:
        reason = "our bf16 kernels need an AMD processor with AVX512-BF16"
    if reason:
        log.warning(f"Computing in fp32 instead of precision={asked}, since {reason}.")
        return "fp32"
    log.info("Convolutions multiply in bf16, and sum in fp32.")
    return asked


def mixed_precision(precision: Precision, device: torch.device) -> AbstractContextManager[object]:
    """Return the context of a forward pass."""
    if device.type == "cpu" and precision == "bf16":
        return bf16_convolutions()
    return torch.autocast(device.type, _HALF_TYPES.get(precision), enabled=precision != "fp32")
