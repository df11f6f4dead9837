"""Classes that a config names by `_target_`, and which of them a checkpoint may name."""

import pkgutil
from typing import Any

from pydantic import ValidationError

from sparse_nonlocal import attention
from sparse_nonlocal.data import transforms
from sparse_nonlocal.errors import UserError

# Whole names, since a path that merely starts in this package can lead to anything that it imports.
OWN_TARGETS = {f"{module.__name__}.{name}" for module in (attention, transforms) for name in module.__all__}


def foreign_targets(config: dict[str, Any]) -> list[str]:
    """The classes from outside this package that a checked training config names."""
    recipes = [config["attention"]["block"], *config["data"]["augment"]]
    return [recipe["_target_"] for recipe in recipes if recipe and recipe["_target_"] not in OWN_TARGETS]


def require_trust(foreign: list[str], trust_code: bool) -> None:
    if foreign and not trust_code:
        raise UserError(
            f"The checkpoint names code outside sparse_nonlocal: {', '.join(map(ascii, foreign))}. "
            "If you trust it and whoever made the checkpoint, add trust_code=true."
        )


def instantiate(recipe: dict[str, Any], *arguments: Any) -> Any:
    """Options are passed as plain data, so a `_target_` nested in them runs nothing."""
    target = recipe["_target_"]
    options = {key: value for key, value in recipe.items() if key not in ("_target_", "_partial_")}
    try:
        factory = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {target}: {error}. Is its folder on PYTHONPATH?") from error
    try:
        return factory(*arguments, **options)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise UserError(f"{target}: {'; '.join(problems)}") from error
    except (TypeError, ValueError) as error:
        raise UserError(f"{target}: {error}") from error
