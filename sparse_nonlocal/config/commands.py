"""Each command's whole config."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, NonNegativeInt, PositiveInt, Tag, model_validator

from sparse_nonlocal.config.data import AnyData
from sparse_nonlocal.config.losses import AnyLoss, LossSettings
from sparse_nonlocal.config.model import AnyModel, AttentionSettings, CustomModel, MinkUNetSettings
from sparse_nonlocal.config.presets import with_defaults
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Location, Section, Seed, Values, as_list
from sparse_nonlocal.config.tasks import AnyTask, TaskSettings
from sparse_nonlocal.config.training import AnyOptim, TrainSettings

Precision = Literal["fp32", "bf16", "fp16"]
Name = Annotated[str, Field(coerce_numbers_to_str=True)]  # of a class
OF_ONE_LAUNCH = Role.NOT_STORED | Role.NOT_INHERITED | Role.RESUMABLE | Role.NOT_COMPARED


def _one_or_more(section: Any) -> str:
    return "<list>" if isinstance(section, list) else "<one>"


Attentions = Annotated[
    Annotated[AttentionSettings, Tag("<one>")] | Annotated[list[AttentionSettings], Field(min_length=1), Tag("<list>")],
    Discriminator(_one_or_more),
    BeforeValidator(partial(with_defaults, "attention")),
]
Losses = Annotated[
    Annotated[AnyLoss, Tag("<one>")] | Annotated[list[AnyLoss], Field(min_length=1), Tag("<list>")],
    Discriminator(_one_or_more),
    BeforeValidator(partial(with_defaults, "loss")),
]


class Runtime(Section):
    """Where a model runs, and whose code may build it."""

    device: Annotated[str, Role.RESUMABLE | Role.NOT_COMPARED]
    engine: Annotated[Literal["builtin", "minkowski"], Role.RESUMABLE]
    precision: Annotated[Precision, Role.RESUMABLE]
    trust_code: Annotated[bool, OF_ONE_LAUNCH] = False


class RunPaths(Section):
    """Where a run writes, and what it starts from. These are known before any checkpoint is opened."""

    output: Annotated[Location | None, Role.RAW_STRING | OF_ONE_LAUNCH] = None
    resume: Annotated[Literal["auto"] | Location | None, Role.RAW_STRING | OF_ONE_LAUNCH] = None
    init_from: Annotated[Location | None, Role.RAW_STRING | Role.RESUMABLE]


class TrainConfig(RunPaths, Runtime):
    seed: Annotated[Seed, Role.NOT_COMPARED]
    model: Annotated[AnyModel, Role.FINE_TUNING]
    attention: Annotated[Attentions, Role.FINE_TUNING]
    data: Annotated[AnyData, Role.FINE_TUNING]
    task: AnyTask
    loss: Losses = LossSettings()
    optim: AnyOptim
    train: TrainSettings

    @model_validator(mode="before")
    @classmethod
    def _choose_task(cls, values: Any) -> Any:
        """`task=auto` follows from the data. The config stores the choice."""
        if not isinstance(values, dict) or values.get("task", {"name": "auto"}) != {"name": "auto"}:
            return values
        is_scenes = isinstance(data := values.get("data"), dict) and data.get("kind") == "scenes"
        return values | {"task": {"name": "semantic_segmentation" if is_scenes else "classification"}}

    @model_validator(mode="after")
    def _check(self) -> "TrainConfig":
        if isinstance(self.model, CustomModel) or not isinstance(self.task, TaskSettings):
            return self
        if self.data.kind == "scenes" and self.model.network == "resnet":
            raise ValueError("scenes need a network that labels each point: add model=unet")
        if self.data.kind != "scenes" and self.model.network != "resnet":
            raise ValueError(f"{self.model.network} labels each point, so it needs data=scenes; objects need a ResNet")
        if isinstance(self.model, MinkUNetSettings) and self.model.skip_first_channel and not self.data.features:
            raise ValueError("model.skip_first_channel leaves no input channel, since data.features is empty")
        return self

    @property
    def staged_attention(self) -> Values | None:
        """The block that follows `model.attention_stages`, unless `after` says where blocks go."""
        if isinstance(self.attention, list) or self.attention.after is not None or isinstance(self.model, CustomModel):
            return None
        return self.attention.block

    @property
    def added_attention(self) -> list[AttentionSettings]:
        return [] if self.staged_attention else [entry for entry in as_list(self.attention) if entry.block]

    @property
    def batch_size(self) -> int:
        return self.train.batch_size or self.data.default_batch_size

    def as_stored(self, epochs: int | None) -> "TrainConfig":
        """What checkpoints and config.yaml hold: with the sizes that the run came to, so that it can be repeated."""
        train = self.train.model_copy(update={"epochs": epochs, "batch_size": self.batch_size})
        defaults = {key: TrainConfig.model_fields[key].default for key in keys_with(Role.NOT_STORED, TrainConfig)}
        return self.model_copy(update=defaults | {"train": train})


class InferenceConfig(Runtime):
    checkpoint: Annotated[Location, Role.RAW_STRING]
    votes: Annotated[int, Field(ge=1, le=1000)]
    data: Values  # where not None, in place of the checkpoint's
    model: Values | None = None  # likewise, with a `_target_`


class EvalConfig(InferenceConfig):
    split: Literal["train", "val", "test", "all"]
    output: Annotated[Location | None, Role.RAW_STRING]
    batch_size: PositiveInt
    merge: Annotated[dict[Name, Annotated[list[Name], BeforeValidator(as_list)]] | None, Role.ATOMIC] = None
    errors: bool = False
    corrected: bool = False
    overwrite: bool = False


class PredictConfig(InferenceConfig):
    input: Annotated[Location, Role.RAW_STRING]
    output: Annotated[Location, Role.RAW_STRING]
    overwrite: bool
    attention_point: NonNegativeInt | None
    resume: Literal["auto"] | None = None
    neighbours: Literal["auto"] | bool = "auto"
    field: Annotated[str | None, Role.RAW_STRING] = None
    format: Literal["ply", "las", "laz"] | None = None
    paint: bool = False
    confidence: bool = False
    entropy: bool = False
    probabilities: bool = False


class ReportConfig(Runtime):
    runs: Annotated[Location, Role.RAW_STRING]
    split: Literal["val", "test"]
    output: Annotated[Location | None, Role.RAW_STRING]
    data: Values
    baseline: Annotated[str | None, Role.RAW_STRING] = None
    overwrite: bool = False


class ExportConfig(Runtime):
    engine: Literal["builtin"]
    precision: Literal["fp32"]
    checkpoint: Annotated[Location, Role.RAW_STRING]
    output: Annotated[Location | None, Role.RAW_STRING]
    overwrite: bool
    model: Values | None


COMMAND_CONFIGS: dict[str, type[Section]] = {
    "train": TrainConfig,
    "eval": EvalConfig,
    "predict": PredictConfig,
    "report": ReportConfig,
    "export": ExportConfig,
}
