"""The name of a set of coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sparse_nonlocal.engine.arguments import Ints
from sparse_nonlocal.errors import EngineError

_UNSET = "<unset>"


@dataclass(init=False, unsafe_hash=True)
class CoordinateMapKey:
    """The name of one set of coordinates in a manager. Tensors with equal keys have the same rows.

    Args:
        tensor_stride: The set's tensor stride along each axis. A single integer is instead the number of coordinate
            columns, `1 + D`, and makes an unset key, which a `*Function` sets to the key of its output.
        string_id: Tells apart sets that have the same tensor stride.
    """

    tensor_stride: Ints = field(compare=False)
    string_id: str = field(compare=False)
    name: str = field(init=False, repr=False)  # both as one string, which `torch.compile` treats as a constant

    def __init__(self, tensor_stride: Sequence[int] | int, string_id: str = "") -> None:
        if isinstance(tensor_stride, int):
            self.tensor_stride, self.string_id, self.name = (0,) * (tensor_stride - 1), _UNSET, _UNSET
        else:
            self.tensor_stride, self.string_id = tuple(map(int, tensor_stride)), string_id
            self.name = f"{self.tensor_stride} {string_id}"

    def fill_in(self, other: "CoordinateMapKey") -> None:
        """Make this key equal to `other`. A key can be set only once."""
        if self.is_key_set() and self != other:
            raise EngineError(f"{self} is set already, and tensors may share it. Make a new key.")
        self.tensor_stride, self.string_id, self.name = other.tensor_stride, other.string_id, other.name

    def is_key_set(self) -> bool:
        """Return whether the key names a set yet."""
        return self.string_id != _UNSET

    def set_key(self, tensor_stride: Sequence[int], string_id: str = "") -> None:
        """Give an unset key its tensor stride and name."""
        self.fill_in(CoordinateMapKey(tensor_stride, string_id))

    def get_coordinate_size(self) -> int:
        """Return the number of coordinate columns, `1 + D`."""
        return 1 + len(self.tensor_stride)

    def get_tensor_stride(self) -> list[int]:
        """Return the tensor stride along each axis."""
        return list(self.tensor_stride)

    def get_key(self) -> tuple[list[int], str]:
        """Return the tensor stride and the name, from which an equal key can be built."""
        return list(self.tensor_stride), self.string_id
