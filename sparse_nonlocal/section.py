"""What every part of the config has in common."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Section(BaseModel):
    """Defaults live in configs/. A key added after a release needs one here too, for older checkpoints."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _require_target(recipe: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(recipe.get("_target_"), str):
        raise ValueError("needs a _target_ that names a class")
    return recipe


Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
# Absolute, so that a stored config means the same from any folder.
Location = Annotated[str, Field(min_length=1), AfterValidator(lambda path: os.path.abspath(os.path.expanduser(path)))]
Recipe = Annotated[dict[str, Any], AfterValidator(_require_target)]  # a class and its options


def as_literal(value: Any) -> Any:
    """Escape `${`, so that OmegaConf gives the same text back and calls no resolver."""
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
