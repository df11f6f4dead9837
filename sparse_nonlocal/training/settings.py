"""The `train` and `optim` sections of the config. configs/ explains each key."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from sparse_nonlocal.section import Fraction, Section

Precision = Literal["fp32", "bf16", "fp16"]


class TrainSettings(Section):
    epochs: PositiveInt | None
    batch_size: PositiveInt | None
    accumulate: PositiveInt
    workers: NonNegativeInt | None
    clip_norm: PositiveFloat | None
    average_decay: Fraction
    freeze_norm: bool
    sync_norm: bool
    label_smoothing: Fraction
    class_balance: Annotated[float, Field(ge=0, le=1)]
    class_weights: dict[str | int, PositiveFloat] | None
    save_minutes: NonNegativeFloat
    log_every: PositiveInt
    validate_every: PositiveInt
    attention_point: NonNegativeInt


class OptimSettings(Section):
    name: Literal["adamw", "sgd"]
    lr: PositiveFloat
    momentum: Fraction
    weight_decay: NonNegativeFloat
    warmup: Fraction
