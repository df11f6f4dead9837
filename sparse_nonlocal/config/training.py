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
    """The settings of the training loop. configs/train.yaml explains each key."""

    epochs: Annotated[PositiveInt | None, Role.RESUMABLE]
    steps: Annotated[PositiveInt | None, Role.RESUMABLE]
    minutes: Annotated[float, Field(gt=0, le=10**6)] | None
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
    attention_point: Annotated[NonNegativeInt | None, Role.RESUMABLE | Role.NOT_COMPARED]
    patience: Annotated[PositiveInt | None, Role.RESUMABLE]
    compile: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED]
    overlap: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED]
    voxelize_on_device: Annotated[bool, Role.RESUMABLE | Role.NOT_COMPARED]


class _SharedOptimSettings(Section):
    """The learning rate schedule and the parameter groups, which work with any optimizer."""

    lr: Annotated[PositiveFloat, Role.RESUMABLE]
    weight_decay: NonNegativeFloat
    warmup: Fraction
    rates: Annotated[dict[Annotated[str, BeforeValidator(str)], PositiveFloat] | None, Role.ATOMIC]
    frozen: Patterns
    schedule: Annotated[Target | None, Role.ATOMIC]
    schedule_every: Literal["step", "epoch"]
    curve: Literal["cosine", "poly", "one_cycle"]
    decay_all: bool


class OptimSettings(_SharedOptimSettings):
    """A built-in optimizer."""

    name: Literal["adamw", "muon", "sgd"]
    momentum: Fraction
    dampening: Fraction = 0  # only SGD's file has the key


class CustomOptim(_SharedOptimSettings, WithTarget):
    """A user's optimizer class."""

    model_config = WithTarget.model_config


AnyOptim = Annotated[
    Annotated[OptimSettings, Tag("<builtin>")] | Annotated[CustomOptim, Tag("<custom>")],
    Discriminator(builtin_or_custom),
]
