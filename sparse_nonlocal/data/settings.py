"""The `data` section of the config. configs/data explains each key."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sparse_nonlocal.section import Fraction, Location, Recipe, Section, Seed

GEOMETRIC_FEATURES = ("xyz", "offset", "moments", "height")
Code = Annotated[int, Field(gt=-(2**31), lt=2**31)]
Codes = Annotated[list[Code], BeforeValidator(lambda codes: codes if isinstance(codes, list) else [codes])]


class _Common(Section):
    name: str
    root: Location | None
    voxel_size: PositiveFloat
    features: list[str]
    up_axis: Literal["x", "y", "z"]
    augment: list[Recipe]
    val_fraction: Fraction
    test_fraction: Fraction
    seed: Seed
    skip_bad_files: bool
    jobs: PositiveInt | None

    @property
    def fields(self) -> list[str]:
        """The features that are read from the files."""
        return [name for name in self.features if name not in GEOMETRIC_FEATURES]


class ObjectSettings(_Common):
    kind: Literal["objects", "synthetic"]
    points: Annotated[int, Field(ge=1, le=10**7)]
    normalize: bool
    download: bool
    url: str | None

    @model_validator(mode="after")
    def _check(self) -> "ObjectSettings":
        if "height" in self.features:
            raise ValueError("the feature 'height' is for scenes; objects have 'xyz'")
        if self.kind == "synthetic" and self.root:
            raise ValueError("synthetic data has no root. For your own files, add data=folder or data=scenes")
        return self


class SceneSettings(_Common):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # a class may be named by a number

    kind: Literal["scenes"]
    label_field: str | None
    classes: dict[str, Annotated[Codes, Field(min_length=1)]] | None
    ignore: Codes
    max_voxels: Annotated[int, Field(ge=100)]
    tile_overlap: NonNegativeInt

    @model_validator(mode="after")
    def _check(self) -> "SceneSettings":
        if "xyz" in self.features:
            raise ValueError("the feature 'xyz' is for objects, since a scene has no centre; scenes have 'height'")
        if self.label_field in self.features:
            raise ValueError(f"{self.label_field!r} holds the labels, so it cannot be one of the features")
        uses = Counter(code for codes in [*(self.classes or {}).values(), self.ignore] for code in set(codes))
        if repeated := [code for code, count in uses.items() if count > 1]:
            raise ValueError(f"code {repeated[0]} stands more than once among classes and ignore")
        return self


DataSettings = ObjectSettings | SceneSettings
