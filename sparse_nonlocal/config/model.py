"""The `model` and `attention` sections of the config."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, PositiveFloat, PositiveInt, Tag, model_validator

from sparse_nonlocal.config.section import Fraction, Patterns, Section, Target, Values, WithTarget, names_a_class

MAX_STAGES = 10
Width = Annotated[int, Field(ge=1, le=8192)]
Depth = Annotated[int, Field(ge=0, le=100)]
KernelSize = Literal[1, 3, 5, 7]


class _Stages(Section):
    name: str
    network: Literal["resnet", "unet", "minkunet", "ptv3"]
    stem_width: Width
    widths: Annotated[list[Width], Field(min_length=1, max_length=MAX_STAGES)]
    depths: list[Depth]
    attention_stages: list[PositiveInt]

    @property
    def options(self) -> Values:
        """The keywords of the network's class."""
        return self.model_dump(exclude={"name", "network"})


class ModelSettings(_Stages):
    """The ResNet's, and the U-Net's."""

    bottleneck: bool
    dropout: Fraction
    pooled_stages: PositiveInt = 1
    head_width: Annotated[int, Field(ge=0, le=8192)] = 0

    @property
    def options(self) -> Values:
        unused = ("bottleneck", "dropout", "pooled_stages", "head_width") if self.network == "unet" else ()
        return {key: value for key, value in super().options.items() if key not in unused}

    @model_validator(mode="after")
    def _check(self) -> "ModelSettings":
        if self.network == "unet" and (self.bottleneck or self.dropout or self.pooled_stages > 1 or self.head_width):
            raise ValueError("the U-Net has no bottleneck, dropout, pooled_stages or head_width")
        return self


class _WithDecoder(_Stages):
    stem_kernel: KernelSize
    decoder_widths: list[Width]
    decoder_depths: list[Depth]
    norm_momentum: Annotated[float, Field(gt=0, le=1)] = 0.1
    norm_eps: PositiveFloat = 1e-5


class MinkUNetSettings(_WithDecoder):
    skip_first_channel: bool


class PTv3Settings(_WithDecoder):
    stem_depth: Depth
    channels_per_head: Width
    patch_size: Annotated[int, Field(ge=1, le=100_000)]
    mlp_ratio: Annotated[int, Field(ge=1, le=16)]
    drop_path: Fraction


class CustomModel(WithTarget):
    pass


def _kind(section: Any) -> str:
    if names_a_class(section):
        return "<own>"
    network = section.get("network") if isinstance(section, dict) else getattr(section, "network", None)
    return f"<{network}>" if network in ("minkunet", "ptv3") else "<ours>"


AnyModel = Annotated[
    Annotated[ModelSettings, Tag("<ours>")]
    | Annotated[MinkUNetSettings, Tag("<minkunet>")]
    | Annotated[PTv3Settings, Tag("<ptv3>")]
    | Annotated[CustomModel, Tag("<own>")],
    Discriminator(_kind),
]


class AttentionSettings(Section):
    name: str
    block: Target | None
    after: Patterns | None = None

    @model_validator(mode="after")
    def _check(self) -> "AttentionSettings":
        if (self.name == "none") != (self.block is None):
            raise ValueError("choose a kind with attention=NAME, or give both attention.name and attention.block")
        return self
