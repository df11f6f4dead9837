"""Whatever a checkpoint names, anywhere in its config, needs trust. The slots are found by walking the schema."""

from pathlib import Path
from typing import get_args

import pytest

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.config.roles import fields_of
from sparse_nonlocal.config.section import Target, WithTarget
from sparse_nonlocal.errors import UserError

SETTINGS = load_checkpoint(Path(__file__).parents[1] / "release/format_1/objects.pt").settings()
CODE = {"_target_": "not_imported.Code"}
OPTIM = {key: value for key, value in SETTINGS["optim"].items() if key != "name"}
CASES = [
    ("model", {"model": CODE}),
    ("attention.block", {"attention": {"name": "x", "block": CODE, "after": None}}),
    ("attention.block", {"attention": ["nonlocal", {"name": "x", "block": CODE}]}),
    ("data", {"data": SETTINGS["data"] | CODE}),
    ("data.augment", {"data": SETTINGS["data"] | {"augment": [CODE]}}),
    ("task", {"task": CODE}),
    ("loss", {"loss": CODE | {"weight": 1}}),
    ("loss", {"loss": ["dice", CODE]}),
    ("optim", {"optim": OPTIM | CODE}),
    ("optim.schedule", {"optim": SETTINGS["optim"] | {"schedule": CODE}}),
]


def takes_a_class(annotation):
    is_section = (
        isinstance(annotation, type) and hasattr(annotation, "model_fields") and issubclass(annotation, WithTarget)
    )
    return is_section or annotation == Target or any(map(takes_a_class, get_args(annotation)))


def test_every_slot_of_the_schema_has_a_case():
    slots = {key for key, field in fields_of(TrainConfig) if takes_a_class(field.rebuild_annotation())}
    assert slots == {slot for slot, _ in CASES}


@pytest.mark.parametrize(("slot", "changes"), CASES)
def test_a_checkpoint_needs_trust_to_name_code(slot, changes):
    with pytest.raises(UserError, match=r"not_imported\.Code.*trust_code=true"):
        Request({}).resolve(TrainConfig, SETTINGS | changes)
    assert "not_imported" in str(Request({"trust_code": True}).resolve(TrainConfig, SETTINGS | changes).model_dump())
