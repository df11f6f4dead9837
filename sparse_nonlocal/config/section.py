"""The base classes of config sections, and the field types that they share."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Values = dict[str, Any]


class Section(BaseModel):
    """A frozen part of the config that refuses unknown keys.

    Fields have no defaults: those are in configs/, beside the comments that `--help` shows. A key that is added after a
    release also needs an entry in `checkpoint.migration.ADDED_KEYS`.
    """

    # Validators are built on first use, since a command needs few of them.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    @property
    def label(self) -> str:
        """The name that logs and reports show."""
        return self.name  # type: ignore[attr-defined]

    def flattened(self) -> Values:
        """Return each setting by its dotted key, such as `train.epochs` or `loss.0.weight`."""
        flat: Values = {}
        for name, value in self:
            sections = (
                {f"{name}.{i}": item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
            )
            if sections and all(isinstance(section, Section) for section in sections.values()):
                flat |= {f"{path}.{k}": v for path, section in sections.items() for k, v in section.flattened().items()}
            else:
                flat[name] = value
        return flat


class WithTarget(Section):
    """A section that names a user's class. Every key that is not a field is an option of that class."""

    model_config = ConfigDict(extra="allow")

    @property
    def target(self) -> Values:
        """The `_target_` and its options."""
        return dict(self.model_extra or {})

    @property
    def label(self) -> str:
        """The name of the class."""
        return self.target["_target_"]

    @model_validator(mode="after")
    def _check_target(self) -> "WithTarget":
        _require_class(self.target)
        return self


def names_a_class(section: Any) -> bool:
    """Return whether a section, validated or as plain values, has a `_target_`."""
    return "_target_" in section if isinstance(section, dict) else isinstance(section, WithTarget)


def builtin_or_custom(section: Any) -> str:
    """Return a section's tag in a union. Tags are in angle brackets, so that error messages can leave them out."""
    return "<custom>" if names_a_class(section) else "<builtin>"


def label_of(sections: Section | Sequence[Section]) -> str:
    """Return the label of a section, or the labels of several joined by `+`."""
    return "+".join(section.label for section in as_list(sections))


def as_list(value: Any) -> list[Any]:
    """Return a list unchanged, and wrap any other value in one."""
    return value if isinstance(value, list) else [value]


def _require_class(target: Values) -> Values:
    if not isinstance(target.get("_target_"), str):
        raise ValueError("needs a _target_ that names a class")
    return target


Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
# Absolute, so that a stored config means the same from any folder.
Location = Annotated[str, Field(min_length=1), AfterValidator(lambda path: os.path.abspath(os.path.expanduser(path)))]
Patterns = Annotated[list[Annotated[str, BeforeValidator(str)]], BeforeValidator(as_list)]  # a child may be named 0
Target = Annotated[Values, AfterValidator(_require_class)]  # a class and its options
