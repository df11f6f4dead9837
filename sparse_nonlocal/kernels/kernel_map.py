"""Which input rows feed which output rows of a sparse convolution or pooling."""

from functools import cached_property

import torch
from torch import Tensor


class KernelMap:
    """`table[k, u]` is the input row that kernel offset `k` brings to output row `u`, or -1 if there is none.

    An input row appears at most once per offset. A map is `mirrored` when it joins a set of coordinates to
    itself by a symmetric region: offset `K - 1 - k` then undoes offset `k`.
    """

    def __init__(self, table: Tensor, in_rows: int, mirrored: bool = False) -> None:
        self.table = table  # int32 [K, out_rows]
        self.volume, self.out_rows = table.shape
        self.in_rows = in_rows
        self.mirrored = mirrored
        # Tensors that a set of kernels has derived from the table. The operators pass them on without reading them.
        self.precomputed: list[Tensor] = []

    @classmethod
    def identity(cls, rows: int, device: torch.device) -> "KernelMap":
        """Return the map of a kernel of size 1, which brings each row to itself."""
        return cls(torch.arange(rows, dtype=torch.int32, device=device)[None], rows, mirrored=True)

    @cached_property
    def transposed(self) -> "KernelMap":
        """The same connections followed backwards, under the same offset numbers."""
        if self.mirrored:
            return KernelMap(self.table.flip(0), self.out_rows, mirrored=True)
        # Absent neighbours land in a spare first column, which saves a mask and so a host sync.
        table = self.table.new_full((self.volume, 1 + self.in_rows), -1)
        out_rows = torch.arange(self.out_rows, dtype=table.dtype, device=table.device)
        table.scatter_(1, self.table.long() + 1, out_rows.expand_as(self.table))
        return KernelMap(table[:, 1:].contiguous(), self.out_rows)

    @cached_property
    def links(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each connection's offset number, input row and output row, by offset and then output row."""
        offsets, targets = (self.table >= 0).nonzero().T.contiguous()
        return offsets, self.table[offsets, targets].long(), targets

    @cached_property
    def pairs(self) -> list[tuple[int, Tensor, Tensor]]:
        """`(k, input rows, output rows)` for each offset that connects anything."""
        counts = (self.table >= 0).sum(1).tolist()
        sources, targets = (rows.split(counts) for rows in self.links[1:])
        return [(k, sources[k], targets[k]) for k, count in enumerate(counts) if count]
