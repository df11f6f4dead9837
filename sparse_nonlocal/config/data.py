"""The `data` section of the config."""

import re
from collections import Counter
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from sparse_nonlocal.config.roles import Role
from sparse_nonlocal.config.section import (
    Fraction,
    Location,
    Section,
    Seed,
    Target,
    Values,
    WithTarget,
    as_list,
    names_a_class,
)

GEOMETRIC_FEATURES = ("xyz", "offset", "moments", "height")
# What release 0.1.0 read. Its runs go on with the same files, whatever else lies among them.
FIRST_SUFFIXES = ".bin .csv .h5 .hdf5 .las .laz .npy .npz .obj .off .pcd .ply .pts .stl .txt .xyz"
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us_ft": 1200 / 3937}
UpAxis = Literal["x", "y", "z", "-x", "-y", "-z"]
Layout = Literal["folders", "nuscenes", "pointcept", "s3dis", "scannet", "semantickitti", "shapenetpart"]
Unit = Literal["auto", "m", "cm", "mm", "ft", "us_ft"]
OF_THE_FILES = Role.CACHE_KEY | Role.READING
Code = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Codes = Annotated[list[Code], BeforeValidator(as_list)]


def _require_colour(colour: str) -> str:
    from matplotlib.colors import is_color_like  # late, since few configs name any

    if not is_color_like(colour):
        raise ValueError(f"{colour!r} is no colour. Write a CSS name such as darkgreen, or '#00ff00' in quotes")
    return colour


def _require_pattern(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"{pattern!r} is not auto, file, name, folder or a regular expression ({error})") from error


def _require_text(entry: object) -> object:
    if isinstance(entry, int | float):
        raise ValueError(f"write {entry} in quotes, with any zeros that it starts with")
    return entry


Entries = Annotated[list[Annotated[str, BeforeValidator(_require_text)]], BeforeValidator(as_list), Field(min_length=1)]
Colour = Annotated[str, AfterValidator(_require_colour)]


class DataSettings(Section):
    default_batch_size: ClassVar[int]

    name: str
    kind: str
    root: Annotated[Location | None, Role.RAW_STRING | Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]
    voxel_size: Annotated[PositiveFloat, Role.CACHE_KEY]
    features: Annotated[list[str], Role.CACHE_KEY]
    up_axis: Annotated[UpAxis, BeforeValidator(lambda axis: str(axis).lower().removeprefix("+")), OF_THE_FILES]
    bin_fields: Annotated[list[str] | None, OF_THE_FILES] = None
    text_fields: Annotated[list[str] | None, OF_THE_FILES] = None
    field_scale: Annotated[dict[str, PositiveFloat] | None, Role.ATOMIC | OF_THE_FILES] = None
    standardize: Annotated[list[str], BeforeValidator(as_list), OF_THE_FILES] = Field(default_factory=list)
    reproject: Annotated[bool, OF_THE_FILES] = True
    augment: list[Target]
    val_fraction: Fraction
    test_fraction: Fraction
    seed: Seed
    suffixes: Annotated[list[str], Role.READING] = Field(default_factory=FIRST_SUFFIXES.split)
    splits: Annotated[dict[Literal["train", "val", "test"], Entries] | None, Role.ATOMIC | Role.READING] = None
    split_by: Annotated[str, AfterValidator(_require_pattern), Role.RAW_STRING] = "file"
    skip_bad_files: Annotated[bool, Role.READING | Role.RESUMABLE]
    jobs: Annotated[PositiveInt | None, Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]

    @property
    def fields(self) -> list[str]:
        """The features that are read from the files."""
        return [name for name in self.features if name not in GEOMETRIC_FEATURES]

    @property
    def read_options(self) -> Values:
        """What a file does not say of itself, as keywords of `read_rows` and `read_bounds`."""
        return self.model_dump(include={"bin_fields", "text_fields", "suffixes", "label_field"})

    @model_validator(mode="after")
    def _check_fields(self) -> "DataSettings":
        for key, names in {"field_scale": self.field_scale or {}, "standardize": self.standardize}.items():
            if unknown := [name for name in names if name not in self.fields]:
                raise ValueError(f"{key} names {unknown[0]!r}, but the fields among the features are {self.fields}")
        return self


class ObjectSettings(DataSettings):
    default_batch_size = 16

    kind: Annotated[Literal["objects", "synthetic"], Role.CACHE_KEY]
    points: Annotated[int, Field(ge=1, le=10**7), Role.CACHE_KEY]
    normalize: Annotated[bool, Role.CACHE_KEY]
    # A checkpoint does not get to start a download.
    download: Annotated[bool, Role.NOT_INHERITED | Role.RESUMABLE | Role.NOT_COMPARED] = False
    url: Annotated[str | None, Role.RAW_STRING | Role.RESUMABLE | Role.NOT_COMPARED]

    @model_validator(mode="after")
    def _check(self) -> "ObjectSettings":
        if "height" in self.features:
            raise ValueError("the feature 'height' is for scenes; objects have 'xyz'")
        if self.kind == "synthetic" and self.root:
            raise ValueError("synthetic data has no root. For your own files, add data=folder or data=scenes")
        return self


class SceneSettings(DataSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # a class may be named by a number
    default_batch_size = 4

    kind: Annotated[Literal["scenes"], Role.CACHE_KEY]
    layout: Annotated[Layout, OF_THE_FILES] = "folders"
    label_field: Annotated[str | None, Role.RAW_STRING | OF_THE_FILES]
    classes: Annotated[dict[str, Annotated[Codes, Field(min_length=1)]] | None, Role.ATOMIC | Role.CACHE_KEY]
    ignore: Annotated[Codes, OF_THE_FILES]
    other_codes: Annotated[Literal["refuse", "ignore"], OF_THE_FILES] = "refuse"
    leave_out: Annotated[Codes, AfterValidator(sorted), OF_THE_FILES] = Field(default_factory=list)
    asprs: Annotated[bool, OF_THE_FILES] = True
    keep_codes: Annotated[Literal["auto"] | Codes, Role.READING | Role.RESUMABLE | Role.NOT_COMPARED] = "auto"
    height_version: Annotated[Literal[1, 2], Role.CACHE_KEY] = 1
    colours: Annotated[dict[str, Colour] | None, Role.ATOMIC | Role.READING | Role.RESUMABLE | Role.NOT_COMPARED] = None
    unit: Annotated[Unit, OF_THE_FILES] = "auto"
    z_unit: Annotated[Unit, OF_THE_FILES] = "auto"
    voxel_unit: Annotated[Unit, OF_THE_FILES] = "auto"
    allow_coarse: Annotated[bool, OF_THE_FILES | Role.RESUMABLE] = False
    max_voxels: Annotated[int, Field(ge=100), Role.READING]
    tile_overlap: NonNegativeInt
    crops_per_scene: PositiveInt | None = None
    mix: Annotated[float, Field(ge=0, le=1)] = 0
    mix_mode: Literal["merge", "overlay"] = "overlay"

    @model_validator(mode="after")
    def _check(self) -> "SceneSettings":
        if "xyz" in self.features:
            raise ValueError("the feature 'xyz' is for objects, since a scene has no centre; scenes have 'height'")
        if self.label_field in self.features:
            raise ValueError(f"{self.label_field!r} holds the labels, so it cannot be one of the features")
        uses = Counter(code for codes in [*(self.classes or {}).values(), self.ignore] for code in set(codes))
        if repeated := [code for code, count in uses.items() if count > 1]:
            raise ValueError(f"code {repeated[0]} stands more than once among classes and ignore. Take it out of one")
        return self


class CustomData(DataSettings, WithTarget):
    model_config = WithTarget.model_config

    @property
    def target(self) -> Values:
        return super().target | ({"root": self.root} if self.root else {})


class CustomObjects(ObjectSettings, CustomData):
    model_config = ObjectSettings.model_config | WithTarget.model_config


class CustomScenes(SceneSettings, CustomData):
    model_config = SceneSettings.model_config | WithTarget.model_config


def _kind(section: Any) -> str:
    kind = section.get("kind") if isinstance(section, dict) else getattr(section, "kind", None)
    return f"<{'own ' * names_a_class(section)}{'scenes' if kind == 'scenes' else 'objects'}>"


AnyData = Annotated[
    Annotated[ObjectSettings, Tag("<objects>")]
    | Annotated[SceneSettings, Tag("<scenes>")]
    | Annotated[CustomObjects, Tag("<own objects>")]
    | Annotated[CustomScenes, Tag("<own scenes>")],
    Discriminator(_kind),
]
DATA_KEYS = {*ObjectSettings.model_fields, *SceneSettings.model_fields}
