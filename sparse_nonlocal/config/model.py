"""The `model` and `attention` sections of the config, and the registry of the shipped networks."""

import inspect
import pkgutil
from functools import cache
from typing import Annotated, Any, NamedTuple, get_type_hints

from pydantic import ConfigDict, Discriminator, Tag, ValidationInfo, create_model, field_validator, model_validator
from pydantic_core import PydanticCustomError

from sparse_nonlocal.config.section import Patterns, Section, Target, Values, WithTarget, builtin_or_custom


class Registration(NamedTuple):
    """A shipped network. Its settings are the keyword-only parameters of its class, checked by their annotations.

    Attributes:
        path: The class, as `module.Name` below `sparse_nonlocal.models`. It is imported late, since it needs torch.
        per_point: Whether the network gives a row for each voxel, and not one for each sample.
        fixed: Keys that the network's configs have, but that its class does not take, with their only value.
    """

    path: str
    per_point: bool
    fixed: Values = {}  # noqa: RUF012 (never changed)


# The U-Net once shared the ResNet's section, and stored configs keep their keys.
_RESNET_ONLY = {"bottleneck": False, "dropout": 0.0, "pooled_stages": 1, "head_width": 0}
# By the value of `model.network`.
NETWORKS = {
    "resnet": Registration("resnet.ResNet", per_point=False),
    "unet": Registration("unet.UNet", per_point=True, fixed=_RESNET_ONLY),
    "minkunet": Registration("minkunet.MinkUNet", per_point=True),
    "ptv3": Registration("ptv3.PTv3", per_point=True),
}


class ModelSettings(Section):
    """A shipped network. Every key but `name` and `network` is an option of its class."""

    model_config = ConfigDict(extra="allow")

    name: str
    network: str

    @property
    def per_point(self) -> bool:
        """Whether the network gives a row for each voxel, and not one for each sample."""
        return NETWORKS[self.network].per_point

    @property
    def network_class(self) -> type:
        """The class, to be built as `Network(engine, in_channels, outputs, **options)`."""
        return _import(NETWORKS[self.network].path)

    @property
    def options(self) -> Values:
        """The keyword arguments of the network's class."""
        return self.model_dump(exclude={"name", "network", *NETWORKS[self.network].fixed})

    @field_validator("network")
    @classmethod
    def _check_network(cls, network: str) -> str:
        if network not in NETWORKS:
            raise PydanticCustomError("network", "Input should be one of {names}", {"names": str(list(NETWORKS))})
        return network

    @model_validator(mode="before")
    @classmethod
    def _check_options(cls, values: Any, info: ValidationInfo) -> Any:
        registration = NETWORKS.get(str(values.get("network"))) if isinstance(values, dict) else None
        if not registration or not (info.context or {}).get("import_model", True):
            return values
        fixed = registration.fixed
        if changed := [key for key in fixed if values.get(key, fixed[key]) != fixed[key]]:
            raise ValueError(f"{values['network']} has no {changed[0]}. Leave model.{changed[0]} as it is")
        options = {key: value for key, value in values.items() if key not in fixed}
        return _schema_of(registration.path).model_validate(options).model_dump() | fixed


class CustomModel(WithTarget):
    """A user's network."""

    @property
    def per_point(self) -> None:
        """Unknown until the network has run."""


AnyModel = Annotated[
    Annotated[ModelSettings, Tag("<builtin>")] | Annotated[CustomModel, Tag("<custom>")],
    Discriminator(builtin_or_custom),
]


class AttentionSettings(Section):
    """One kind of attention block, and the modules that it follows."""

    name: str
    block: Target | None
    after: Patterns | None

    @model_validator(mode="after")
    def _check(self) -> "AttentionSettings":
        if (self.name == "none") != (self.block is None):
            raise ValueError("choose a kind with attention=NAME, or give both attention.name and attention.block")
        return self


def _import(path: str) -> type:
    return pkgutil.resolve_name(f"sparse_nonlocal.models.{path}")


@cache
def _schema_of(path: str) -> type[Section]:
    """Every setting is required, since its default is in the network's YAML file. `attention` has its own section."""
    constructor = _import(path).__init__  # type: ignore[misc]
    hints, parameters = get_type_hints(constructor, include_extras=True), inspect.signature(constructor).parameters
    names = [name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY and name != "attention"]
    fields: Values = {name: (hints.get(name, Any), ...) for name in names}
    return create_model("NetworkSettings", __base__=Section, name=(str, ...), network=(str, ...), **fields)
