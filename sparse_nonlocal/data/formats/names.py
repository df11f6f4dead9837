"""Makes names for written fields that a LAS or PLY header can hold, whatever a user called a class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sparse_nonlocal.data.formats.columns import AXES, COLOURS, NORMALS, free_name, standard_names
from sparse_nonlocal.errors import UserError

LAS_NAME_BYTES = 32
LAS_SPELLINGS = {"heightaboveground": "HeightAboveGround"}  # as PDAL writes it, and as scripts therefore ask for it


def rename_columns(columns: Mapping[str, np.ndarray], fields: Collection[str]) -> dict[str, np.ndarray]:
    """Rename each column as `read_cloud` will read it. A column that means one of `fields` replaces it.

    The same columns always get the same names, so that labelling an output again replaces them.
    """
    preferred = []
    for name in columns:
        standard, sanitized = standard_names([name])[0], standard_names([field_name(name, None)])[0]
        if not name.strip() or sanitized in (*AXES, *COLOURS, *NORMALS):
            raise UserError(
                f"{name!r} cannot hold labels. Name a field that is not a coordinate, a colour or a normal."
            )
        preferred.append(standard if standard in fields else sanitized[:LAS_NAME_BYTES])
    return dict(zip(_distinct(list(columns), preferred, LAS_NAME_BYTES, ()), columns.values(), strict=True))


def class_field_names(prefix: str, names: Sequence[str], codes: Sequence[int]) -> list[str]:
    """Name one field for each class, as `{prefix}_{name}`.

    A class whose name is illegible or ambiguous once sanitized gets `{prefix}_code_{code}` instead.
    """
    fields = [field_name(f"{prefix}_{name}") for name in names]
    uses, coded = Counter(fields), f"{prefix}_code_"
    return [
        field
        if uses[field] == 1 and _is_legible(name) and not field.startswith(coded)
        else f"{coded}{code}".replace("-", "minus_")
        for field, name, code in zip(fields, names, codes, strict=True)
    ]


def field_name(name: str, max_bytes: int | None = LAS_NAME_BYTES) -> str:
    """Return the name that a new field gets in any format, unless another field already has it."""
    return ("_".join(_words(name)) or "field")[:max_bytes]


def header_names(names: Sequence[str], max_bytes: int, reserved: Collection[str]) -> list[str]:
    """Make names sanitized, at most `max_bytes` long, distinct and not `reserved`. Valid names are kept."""
    return _distinct(names, [field_name(name, max_bytes) for name in names], max_bytes, reserved)


def _words(name: str) -> list[str]:
    """Split a name into runs of the only characters that PDAL allows in a PLY property."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return re.findall(r"[a-z0-9_]+", letters.lower())


def _is_legible(name: str) -> bool:
    """Return whether enough of a name survives. In another script only digits may, which look like a code."""
    return _words(name) == [name] or any(map(str.isalpha, "".join(_words(name))))


def _distinct(names: Sequence[str], preferred: Sequence[str], max_bytes: int, reserved: Collection[str]) -> list[str]:
    unchanged = {name for name, wanted in zip(names, preferred, strict=True) if name == wanted and name not in reserved}
    taken, result = {*reserved, *unchanged}, []
    for name, wanted in zip(names, preferred, strict=True):
        if name not in unchanged:
            name = free_name(wanted, taken, max_bytes)
            taken.add(name)
        result.append(name)
    return result
