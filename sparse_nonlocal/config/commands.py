"""The schema of each command's whole config."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, NonNegativeInt, PositiveInt, Tag, model_validator

from sparse_nonlocal.config.automatic import with_placeholders
from sparse_nonlocal.config.data import AnyData
from sparse_nonlocal.config.losses import AnyLoss
from sparse_nonlocal.config.model import AnyModel, AttentionSettings, CustomModel
from sparse_nonlocal.config.presets import with_defaults
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Location, Section, Seed, Values, as_list
from sparse_nonlocal.config.tasks import AnyTask, with_chosen_task
from sparse_nonlocal.config.training import AnyOptim, TrainSettings
from sparse_nonlocal.pretrained import checkpoint_file

Precision = Literal["fp32", "bf16", "fp16"]
CheckpointFile = Annotated[Location, BeforeValidator(checkpoint_file)]
ClassName = Annotated[str, Field(coerce_numbers_to_str=True)]
# Such a key is absent from what a run inherits, and a checkpoint stores the default that its field has.
PER_LAUNCH = Role.NOT_STORED | Role.NOT_INHERITED | Role.RESUMABLE | Role.NOT_COMPARED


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
    trust_code: Annotated[bool, PER_LAUNCH] = False


class RunPaths(Section):
    """Where a run writes, and what it starts from. These are known before any checkpoint is opened."""

    output: Annotated[Location | None, Role.RAW_STRING | PER_LAUNCH] = None
    resume: Annotated[Literal["auto"] | Location | None, Role.RAW_STRING | PER_LAUNCH] = None
    init_from: Annotated[CheckpointFile | None, Role.RAW_STRING | Role.RESUMABLE]


class TrainConfig(RunPaths, Runtime):
    """The config of `snl-train`, which every checkpoint stores."""

    seed: Annotated[Seed, Role.NOT_COMPARED]
    model: Annotated[AnyModel, Role.FINE_TUNING]
    attention: Annotated[Attentions, Role.FINE_TUNING]
    data: Annotated[AnyData, Role.FINE_TUNING]
    task: AnyTask
    loss: Losses
    optim: AnyOptim
    train: TrainSettings

    @model_validator(mode="before")
    @classmethod
    def _replace_auto(cls, values: Any) -> Any:
        """`task=auto` follows from the kind of data. Any other `auto` that is still there gets a placeholder."""
        if not isinstance(values, dict) or "task" not in values:
            return values
        return with_chosen_task(with_placeholders(values))

    @model_validator(mode="after")
    def _check_input_channels(self) -> "TrainConfig":
        if isinstance(self.model, CustomModel):
            return self
        if self.model.options.get("skip_first_channel") and not self.data.features:
            raise ValueError("model.skip_first_channel leaves no input channel, since data.features is empty")
        return self

    @property
    def predicts_classes(self) -> bool:
        """Whether the task is a shipped one with classes, which uses `loss` and the class weights."""
        if self.task.label == "instances":
            return any(getattr(self.data, key, None) for key in ("label_field", "classes"))
        return self.task.label in ("classification", "semantic_segmentation")

    @property
    def staged_attention(self) -> Values | None:
        """The block that the network builds after each of `model.attention_stages`, unless `after` is set."""
        if isinstance(self.attention, list) or self.attention.after is not None or isinstance(self.model, CustomModel):
            return None
        return self.attention.block

    @property
    def added_attention(self) -> list[AttentionSettings]:
        """The kinds of block that are attached to the finished network, where their `after` says."""
        return [] if self.staged_attention else [entry for entry in as_list(self.attention) if entry.block]

    @property
    def batch_size(self) -> int:
        """The batch size over all ranks, with the default for this kind of data filled in."""
        return self.train.batch_size or self.data.default_batch_size

    def as_stored(self) -> "TrainConfig":
        """Return the config for checkpoints and config.yaml, with the actual batch size filled in."""
        train = self.train.model_copy(update={"batch_size": self.batch_size})
        defaults = {key: TrainConfig.model_fields[key].default for key in keys_with(Role.NOT_STORED, TrainConfig)}
        return self.model_copy(update=defaults | {"train": train})


class InferenceConfig(Runtime):
    """The settings shared by everything that runs a checkpoint on data."""

    checkpoint: Annotated[CheckpointFile, Role.RAW_STRING]
    votes: Annotated[int, Field(ge=1, le=1000)]
    data: Values  # each value that is not None replaces the checkpoint's
    model: Values | None  # a `_target_` that replaces the checkpoint's network


class EvalConfig(InferenceConfig):
    """The config of `snl-eval`."""

    split: Literal["train", "val", "test", "all"]
    output: Annotated[Location | None, Role.RAW_STRING]
    batch_size: PositiveInt
    merge: Annotated[dict[ClassName, Annotated[list[ClassName], BeforeValidator(as_list)]] | None, Role.ATOMIC]
    errors: bool
    corrected: bool
    overwrite: bool


class PredictConfig(InferenceConfig):
    """The config of `snl-predict`."""

    input: Annotated[Location, Role.RAW_STRING]
    output: Annotated[Location, Role.RAW_STRING]
    overwrite: bool
    attention_point: NonNegativeInt | None
    resume: Literal["auto"] | None
    neighbours: Literal["auto"] | bool
    field: Annotated[str | None, Role.RAW_STRING]
    format: Literal["ply", "las", "laz"] | None
    paint: bool
    confidence: bool
    entropy: bool
    probabilities: bool
    height_above_ground: bool
    label_next: Annotated[int, Field(ge=0, le=1000)]


class ViewConfig(Runtime):
    """The config of `snl-view`."""

    input: Annotated[Location, Role.RAW_STRING]
    output: Annotated[Location | None, Role.RAW_STRING]
    overwrite: bool
    max_points: Annotated[int, Field(ge=1, le=10_000_000)]  # Browsers limit the length of a text.
    checkpoint: Annotated[CheckpointFile | None, Role.RAW_STRING]
    attention_point: NonNegativeInt | None
    votes: Annotated[int, Field(ge=1, le=1000)]
    model: Values | None
    data: Values

    @model_validator(mode="after")
    def _require_checkpoint(self) -> "ViewConfig":
        given = {"attention_point": self.attention_point is not None, "votes": self.votes > 1, "model": self.model}
        if not self.checkpoint and (key := next(filter(given.get, given), None)):
            raise ValueError(f"{key} has no effect without a checkpoint. Add checkpoint=FILE, or leave it out")
        return self


class InspectConfig(Section):
    """The config of `snl-inspect`."""

    input: Annotated[Location, Role.RAW_STRING]
    output: Annotated[Location | None, Role.RAW_STRING]
    overwrite: bool
    kind: Literal["auto", "scenes", "objects"]
    data: Values


class ReportConfig(Runtime):
    """The config of `snl-report`."""

    runs: Annotated[Location, Role.RAW_STRING]
    split: Literal["val", "test"]
    output: Annotated[Location | None, Role.RAW_STRING]
    data: Values
    baseline: Annotated[str | None, Role.RAW_STRING]
    overwrite: bool


class ExportConfig(Runtime):
    """The config of `snl-export`."""

    engine: Literal["builtin"]
    precision: Literal["fp32"]
    checkpoint: Annotated[CheckpointFile, Role.RAW_STRING]
    output: Annotated[Location | None, Role.RAW_STRING]
    overwrite: bool
    model: Values | None


COMMAND_CONFIGS: dict[str, type[Section]] = {
    "inspect": InspectConfig,
    "train": TrainConfig,
    "eval": EvalConfig,
    "predict": PredictConfig,
    "view": ViewConfig,
    "report": ReportConfig,
    "export": ExportConfig,
}
