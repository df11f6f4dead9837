"""Names for written fields, which a LAS or a PLY header can hold whatever a user called a class."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sparse_nonlocal.data.formats.columns import AXES, COLOURS, NORMALS, standard_names
from sparse_nonlocal.errors import UserError

LAS_NAME_BYTES = 32


def named_columns(columns: Mapping[str, np.ndarray], fields: Collection[str]) -> dict[str, np.ndarray]:
    """Name each column as `read_cloud` will. One that means one of the source's `fields` takes its name.

    The same columns always get the same names, so that labelling an output again replaces them.
    """
    wishes = []
    for name in columns:
        own, plain = standard_names([name])[0], standard_names([_plain(name)])[0]
        if not name.strip() or plain in (*AXES, *COLOURS, *NORMALS):
            raise UserError(f"{name!r} cannot hold labels: name a field that is not a coordinate, a colour or a normal")
        wishes.append(own if own in fields else plain[:LAS_NAME_BYTES])
    return dict(zip(_distinct(list(columns), wishes, LAS_NAME_BYTES, ()), columns.values(), strict=True))


def class_field_names(prefix: str, names: Sequence[str], codes: Sequence[int]) -> list[str]:
    """A field for each class. Its code stands in where too little of its name is left to tell it from the others."""
    fields = [field_name(f"{prefix}_{name}") for name in names]
    uses, coded = Counter(fields), f"{prefix}_code_"
    return [
        field
        if uses[field] == 1 and _is_legible(name) and not field.startswith(coded)
        else f"{coded}{code}".replace("-", "minus_")
        for field, name, code in zip(fields, names, codes, strict=True)
    ]


def field_name(name: str) -> str:
    """What a new field of this name is called in any format, unless another field is called so."""
    return _plain(name)[:LAS_NAME_BYTES]


def header_names(names: Sequence[str], max_bytes: int, reserved: Collection[str]) -> list[str]:
    """Make names plain, short and distinct. Those that already are stay as they are."""
    return _distinct(names, [_plain(name)[:max_bytes] for name in names], max_bytes, reserved)


def free_name(wish: str, taken: Collection[str], max_bytes: int) -> str:
    """The wish, or if that is taken, the wish with the first free number."""
    numbered = (f"{wish[: max_bytes - 1 - len(str(number))]}_{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([wish], numbered) if free not in taken)


def _plain(name: str) -> str:
    return "_".join(_words(name)) or "field"


def _words(name: str) -> list[str]:
    """Of the only signs that PDAL allows in a PLY."""
    letters = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    return re.findall(r"[a-z0-9_]+", letters.lower())


def _is_legible(name: str) -> bool:
    """The digits alone of a name in another script would pass for a code."""
    return _words(name) == [name] or any(map(str.isalpha, "".join(_words(name))))


def _distinct(names: Sequence[str], wishes: Sequence[str], max_bytes: int, reserved: Collection[str]) -> list[str]:
    unchanged = {name for name, wish in zip(names, wishes, strict=True) if name == wish and name not in reserved}
    taken, result = {*reserved, *unchanged}, []
    for name, wish in zip(names, wishes, strict=True):
        if name not in unchanged:
            name = free_name(wish, taken, max_bytes)
            taken.add(name)
        result.append(name)
    return result
