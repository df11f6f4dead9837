"""The `data` section of the config."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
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

TERRAIN_FEATURES = {"height", "relief"}
LOG_RADIUS = "log_radius"  # the feature that tells an object's size, which `data.normalize` takes from its points
GEOMETRIC_FEATURES = ("xyz", "offset", "moments", LOG_RADIUS, *sorted(TERRAIN_FEATURES))
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us_ft": 1200 / 3937}
UpAxis = Literal["x", "y", "z", "-x", "-y", "-z"]
LayoutName = Literal["folders", "nuscenes", "pointcept", "s3dis", "scannet", "semantickitti", "shapenetpart"]
Unit = Literal["auto", "m", "cm", "mm", "ft", "us_ft"]
FILE_PROPERTY = Role.CACHE_KEY | Role.READING  # describes the files, so it may change at inference
Code = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Codes = Annotated[list[Code], BeforeValidator(as_list)]
Names = Annotated[list[str], BeforeValidator(as_list)]
FieldNames = Annotated[
    list[str], BeforeValidator(lambda names: [] if names is None else list(map(str, as_list(names))))
]


def _require_colour(colour: str) -> str:
    from matplotlib.colors import is_color_like  # late, since few configs name any

    if not is_color_like(colour):
        raise ValueError(f"{colour!r} is not a colour. Write a CSS name such as darkgreen, or '#00ff00' in quotes")
    return colour


def _require_pattern(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"{pattern!r} is not auto, file, name, folder or a regular expression ({error})") from error


def _require_bands(heights: list[float]) -> list[float]:
    if heights and not (len(heights) == 2 and heights[0] <= heights[1]):
        raise ValueError("give the two heights at which medium and high vegetation begin, as in [0.5,2], or []")
    return heights


def _require_text(entry: object) -> object:
    if isinstance(entry, int | float):
        raise ValueError(f"write {entry} in quotes, with any zeros that it starts with")
    return entry


Entries = Annotated[list[Annotated[str, BeforeValidator(_require_text)]], BeforeValidator(as_list), Field(min_length=1)]
Colour = Annotated[str, AfterValidator(_require_colour)]


class DataSettings(Section):
    """The settings that objects and scenes share. configs/data/ explains each key."""

    default_batch_size: ClassVar[int]

    name: str
    kind: str
    root: Annotated[Location | None, Role.RAW_STRING | Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]
    voxel_size: Annotated[PositiveFloat, Role.CACHE_KEY]
    features: Annotated[list[str], Role.CACHE_KEY]
    target_field: Annotated[FieldNames, Role.CACHE_KEY]
    up_axis: Annotated[UpAxis, BeforeValidator(lambda axis: str(axis).lower().removeprefix("+")), FILE_PROPERTY]
    bin_fields: Annotated[list[str] | None, FILE_PROPERTY]
    text_fields: Annotated[list[str] | None, FILE_PROPERTY]
    field_scale: Annotated[dict[str, PositiveFloat] | None, Role.ATOMIC | FILE_PROPERTY]
    standardize: Annotated[Names, FILE_PROPERTY]
    reproject: Annotated[bool, FILE_PROPERTY]
    augment: list[Target]
    val_fraction: Fraction
    test_fraction: Fraction
    seed: Seed
    suffixes: Annotated[list[str], Role.READING]
    splits: Annotated[dict[Literal["train", "val", "test"], Entries] | None, Role.ATOMIC | Role.READING]
    split_by: Annotated[str, AfterValidator(_require_pattern), Role.RAW_STRING]
    skip_bad_files: Annotated[bool, Role.READING | Role.RESUMABLE]
    jobs: Annotated[PositiveInt | None, Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]

    @property
    def fields(self) -> list[str]:
        """The features that are read from the files."""
        return [name for name in self.features if name not in GEOMETRIC_FEATURES]

    @property
    def required_fields(self) -> list[str]:
        """The fields that every file must have."""
        return self.fields

    @property
    def standardized_features(self) -> list[str]:
        """The features that the network gets relative to their mean and standard deviation in the training data."""
        return [name for name in self.features if name == LOG_RADIUS or name not in GEOMETRIC_FEATURES]

    @property
    def truth_fields(self) -> dict[str, str]:
        """The fields of the files that hold what is to be predicted, each with the key that names it."""
        return {}

    @property
    def read_options(self) -> Values:
        """The settings that a file does not state itself, as keywords of `read_rows` and `read_bounds`."""
        return self.model_dump(include={"bin_fields", "text_fields", "suffixes"}) | {"truth_fields": self.truth_fields}

    @model_validator(mode="after")
    def _check_fields(self) -> "DataSettings":
        self._require_fields("field_scale", self.field_scale or {})
        self._require_fields("standardize", self.standardize)
        if len(set(self.target_field)) < len(self.target_field):
            raise ValueError("target_field names a field twice")
        return self

    def _require_fields(self, key: str, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self.fields]:
            raise ValueError(f"{key} names {unknown[0]!r}, but the fields among the features are {self.fields}")


class ObjectSettings(DataSettings):
    """A data set of whole objects, such as ModelNet40."""

    default_batch_size = 16

    kind: Annotated[Literal["objects", "synthetic"], Role.CACHE_KEY]
    points: Annotated[int, Field(ge=1, le=10**7), Role.CACHE_KEY]
    normalize: Annotated[bool, Role.CACHE_KEY]
    target_table: Annotated[
        Literal["auto"] | Location | None, Role.RAW_STRING | Role.READING | Role.RESUMABLE | Role.NOT_COMPARED
    ]
    # A checkpoint must not be able to start a download, so the key is absent from what a run inherits.
    download: Annotated[bool, Role.NOT_INHERITED | Role.RESUMABLE | Role.NOT_COMPARED] = False
    url: Annotated[str | None, Role.RAW_STRING | Role.RESUMABLE | Role.NOT_COMPARED]

    @model_validator(mode="after")
    def _check(self) -> "ObjectSettings":
        if of_scenes := TERRAIN_FEATURES.intersection(self.features):
            raise ValueError(f"the feature {min(of_scenes)!r} is for scenes; objects have 'xyz'")
        if self.kind == "synthetic" and self.root:
            raise ValueError("synthetic data has no root. For your own files, add data=folder or data=scenes")
        return self


class SceneSettings(DataSettings):
    """A data set of large scenes, which are cropped for training and tiled for inference."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # a class may be named by a number
    default_batch_size = 4

    kind: Annotated[Literal["scenes"], Role.CACHE_KEY]
    layout: Annotated[LayoutName, FILE_PROPERTY]
    label_field: Annotated[str | None, Role.RAW_STRING | FILE_PROPERTY]
    instance_field: Annotated[str | None, Role.RAW_STRING | FILE_PROPERTY]
    classes: Annotated[dict[str, Annotated[Codes, Field(min_length=1)]] | None, Role.ATOMIC | Role.CACHE_KEY]
    site_codes: Annotated[dict[str, dict[Code, Names]] | None, Role.ATOMIC | FILE_PROPERTY]
    site_balance: Annotated[float, Field(ge=0, le=1)]
    ground_tolerance: Annotated[NonNegativeFloat, FILE_PROPERTY]
    optional_fields: Annotated[Names, Role.CACHE_KEY]
    ignore: Annotated[Codes, FILE_PROPERTY]
    other_codes: Annotated[Literal["refuse", "ignore"], FILE_PROPERTY]
    leave_out: Annotated[Codes, AfterValidator(sorted), FILE_PROPERTY]
    asprs: Annotated[bool, FILE_PROPERTY]
    keep_codes: Annotated[Literal["auto"] | Codes, Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]
    check_ground: Annotated[bool, Role.READING]
    vegetation_heights: Annotated[
        list[PositiveFloat], AfterValidator(_require_bands), Role.READING | Role.RESUMABLE | Role.NOT_COMPARED
    ]
    height_version: Annotated[Literal[1, 2], Role.CACHE_KEY]
    colours: Annotated[dict[str, Colour] | None, Role.ATOMIC | Role.READING | Role.RESUMABLE | Role.NOT_COMPARED]
    unit: Annotated[Unit, FILE_PROPERTY]
    z_unit: Annotated[Unit, FILE_PROPERTY]
    voxel_unit: Annotated[Unit, FILE_PROPERTY]
    allow_coarse: Annotated[bool, FILE_PROPERTY | Role.RESUMABLE]
    max_voxels: Annotated[int, Field(ge=100), Role.READING]
    tile_overlap: NonNegativeInt
    crop_at_labels: bool
    label_fraction: Annotated[float, Field(gt=0, le=1)]
    crops_per_scene: PositiveInt | None
    mix: Annotated[float, Field(ge=0, le=1)]
    mix_mode: Literal["merge", "overlay"]

    @model_validator(mode="after")
    def _check(self) -> "SceneSettings":
        if of_objects := {"xyz", LOG_RADIUS}.intersection(self.features):
            raise ValueError(
                f"the feature {max(of_objects)!r} is for objects, since a scene has no centre; scenes have 'height'"
            )
        truths = [name.lower() for name in (self.label_field, self.instance_field, *self.target_field) if name]
        if leaked := [name for name in self.fields if name.lower() in truths]:
            raise ValueError(f"{leaked[0]!r} holds the labels, so it cannot be one of the features")
        if len(set(truths)) < len(truths):
            raise ValueError("label_field, instance_field and target_field must name different fields")
        uses = Counter(code for codes in [*(self.classes or {}).values(), self.ignore] for code in set(codes))
        if repeated := [code for code, count in uses.items() if count > 1]:
            raise ValueError(f"code {repeated[0]} is listed more than once in classes and ignore. List it only once")
        self._require_fields("optional_fields", self.optional_fields)
        for site, codes in (self.site_codes or {}).items():
            if unknown := [name for names in codes.values() for name in names if name not in (self.classes or {})]:
                raise ValueError(f"site_codes gives {site} the class {unknown[0]!r}, which data.classes must list")
        return self

    @property
    def required_fields(self) -> list[str]:
        return [name for name in self.fields if name not in self.optional_fields]

    @property
    def annotation_fields(self) -> list[str]:
        """The fields that hold instance ids and regression targets."""
        return [name for name in (self.instance_field, *self.target_field) if name]

    @property
    def truth_fields(self) -> dict[str, str]:
        keys = {self.label_field: "data.label_field", self.instance_field: "data.instance_field"}
        return {name: keys.get(name, "data.target_field") for name in (*keys, *self.target_field) if name}


class CustomData(DataSettings, WithTarget):
    """A data set that a user's class or function provides."""

    model_config = WithTarget.model_config

    @property
    def target(self) -> Values:
        """The `_target_` and its options, which include `root` if that is set."""
        return super().target | ({"root": self.root} if self.root else {})


class CustomObjects(ObjectSettings, CustomData):
    """A user's data set of objects."""

    model_config = ObjectSettings.model_config | WithTarget.model_config


class CustomScenes(SceneSettings, CustomData):
    """A user's data set of scenes."""

    model_config = SceneSettings.model_config | WithTarget.model_config

    @model_validator(mode="after")
    def _check_sites(self) -> "CustomScenes":
        if self.site_codes:
            raise ValueError("site_codes names files and folders, which a custom data set lacks. Set it to null")
        if self.label_fraction < 1:
            raise ValueError("label_fraction is for files. In a custom data set, give the hidden labels as NaN")
        return self


def _kind(section: Any) -> str:
    kind = section.get("kind") if isinstance(section, dict) else getattr(section, "kind", None)
    return f"<{'custom ' * names_a_class(section)}{'scenes' if kind == 'scenes' else 'objects'}>"


AnyData = Annotated[
    Annotated[ObjectSettings, Tag("<objects>")]
    | Annotated[SceneSettings, Tag("<scenes>")]
    | Annotated[CustomObjects, Tag("<custom objects>")]
    | Annotated[CustomScenes, Tag("<custom scenes>")],
    Discriminator(_kind),
]
DATA_KEYS = {*ObjectSettings.model_fields, *SceneSettings.model_fields}
