"""Each command's config, checked before any work. configs/ holds the defaults and explains the keys."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from sparse_nonlocal.data.settings import DataSettings
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.section import Fraction, Location, Recipe, Section, Seed
from sparse_nonlocal.training.settings import OptimSettings, Precision, TrainSettings

S = TypeVar("S", bound=Section)
MAX_STAGES = 10
Width = Annotated[int, Field(ge=1, le=8192)]


class ModelSettings(Section):
    name: str
    network: Literal["resnet", "unet"]
    stem_width: Width
    widths: Annotated[list[Width], Field(min_length=1, max_length=MAX_STAGES)]
    depths: list[Annotated[int, Field(ge=0, le=100)]]
    bottleneck: bool
    dropout: Fraction
    pooled_stages: PositiveInt = 1
    head_width: Annotated[int, Field(ge=0, le=8192)] = 0
    attention_stages: list[PositiveInt]

    @model_validator(mode="after")
    def _check(self) -> "ModelSettings":
        if self.network == "unet" and (self.bottleneck or self.dropout or self.pooled_stages > 1 or self.head_width):
            raise ValueError("the U-Net has no bottleneck, dropout, pooled_stages or head_width")
        return self


class AttentionSettings(Section):
    name: str
    block: Recipe | None

    @model_validator(mode="after")
    def _check(self) -> "AttentionSettings":
        if (self.name == "none") != (self.block is None):
            raise ValueError("choose a kind with attention=NAME, or give both attention.name and attention.block")
        return self


class Runtime(Section):
    """Where a model runs, and whose code may build it."""

    device: str
    engine: Literal["builtin", "minkowski"]
    precision: Precision
    trust_code: bool


class TrainConfig(Runtime):
    output: Location | None
    resume: Literal["auto"] | Location | None
    init_from: Location | None
    seed: Seed
    model: ModelSettings
    attention: AttentionSettings
    data: Annotated[DataSettings, Field(discriminator="kind")]
    optim: OptimSettings
    train: TrainSettings

    @model_validator(mode="after")
    def _check(self) -> "TrainConfig":
        if self.data.kind == "scenes" and self.model.network != "unet":
            raise ValueError("scenes need a network that labels each point: add model=unet")
        if self.data.kind != "scenes" and self.model.network != "resnet":
            raise ValueError("the U-Net labels each point, so it needs data=scenes; objects need a ResNet")
        return self

    def flattened(self) -> dict[str, Any]:
        """Each setting by its key, such as `train.epochs`."""
        flat: dict[str, Any] = {}
        for key, value in self.model_dump().items():
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        return flat


class Application(Runtime):
    """A checkpoint, put to use."""

    checkpoint: Location
    votes: Annotated[int, Field(ge=1, le=1000)]
    data: dict[str, Any]  # where not None, in place of the checkpoint's


class EvalConfig(Application):
    split: Literal["train", "val", "test", "all"]
    output: Location | None
    batch_size: PositiveInt


class PredictConfig(Application):
    input: Location
    output: Location
    overwrite: bool
    attention_point: NonNegativeInt | None


class ReportConfig(Runtime):
    runs: Location
    split: Literal["val", "test"]
    output: Location | None
    data: dict[str, Any]


def checked(schema: type[S], values: Any) -> S:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise UserError("\n".join(dict.fromkeys(map(_describe, error.errors())))) from error


def _describe(problem: Any) -> str:
    path = list(problem["loc"])
    if path[:1] == ["data"] and path[1:2] in (["objects"], ["synthetic"], ["scenes"]):
        del path[1]  # pydantic names the kind of data that it tried
    key = ".".join(map(str, path))
    if problem["type"] == "extra_forbidden":
        return f"There is no key {key}."
    if problem["type"] == "missing" or problem["input"] is None:
        return f"{key} needs a value."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    return f"{key}={problem['input']!r:.80}: {problem['msg']}."
