"""The `train` and `optim` sections of the config."""

from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
)

from sparse_nonlocal.config.roles import Role
from sparse_nonlocal.config.section import Fraction, Patterns, Section, Target, WithTarget, builtin_or_custom


class TrainSettings(Section):
    epochs: Annotated[PositiveInt | None, Role.RESUMABLE]
    batch_size: PositiveInt | None
    accumulate: Annotated[PositiveInt, Role.RESUMABLE]
    workers: Annotated[NonNegativeInt | None, Role.RESUMABLE | Role.NOT_COMPARED]
    clip_norm: Annotated[PositiveFloat | None, Role.RESUMABLE]
    average_decay: Fraction
    freeze_norm: bool
    sync_norm: Annotated[bool, Role.RESUMABLE]
    label_smoothing: Fraction
    class_balance: Annotated[float, Field(ge=0, le=1)]
    class_weights: Annotated[dict[str | int, PositiveFloat] | None, Role.ATOMIC]
    save_minutes: Annotated[NonNegativeFloat, Role.RESUMABLE | Role.NOT_COMPARED]
    log_every: Annotated[PositiveInt, Role.RESUMABLE | Role.NOT_COMPARED]
    validate_every: Annotated[PositiveInt, Role.RESUMABLE]
    attention_point: Annotated[NonNegativeInt, Role.RESUMABLE | Role.NOT_COMPARED]
    patience: Annotated[PositiveInt | None, Role.RESUMABLE] = None
    compile: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED] = False
    overlap: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED] = False
    voxelize_on_device: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED] = False


class _Rates(Section):
    lr: Annotated[PositiveFloat, Role.RESUMABLE]
    weight_decay: NonNegativeFloat
    warmup: Fraction
    rates: Annotated[dict[Annotated[str, BeforeValidator(str)], PositiveFloat] | None, Role.ATOMIC] = None
    frozen: Patterns = Field(default_factory=list)
    schedule: Annotated[Target | None, Role.ATOMIC] = None
    schedule_every: Literal["step", "epoch"] = "step"
    curve: Literal["cosine", "poly", "one_cycle"] = "cosine"
    decay_all: bool = False


class OptimSettings(_Rates):
    name: Literal["adamw", "muon", "sgd"]
    momentum: Fraction
    dampening: Fraction = 0


class CustomOptim(_Rates, WithTarget):
    model_config = WithTarget.model_config


AnyOptim = Annotated[
    Annotated[OptimSettings, Tag("<ours>")] | Annotated[CustomOptim, Tag("<own>")], Discriminator(builtin_or_custom)
]
