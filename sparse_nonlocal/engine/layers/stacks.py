"""Branches that each get the same input, and whose results are joined."""

from typing import Any

from torch import nn

from sparse_nonlocal.engine.tensors.joining import _sum, cat, mean, var


class MinkowskiStackCat(nn.Sequential):
    """Runs each of its modules on the same input, and concatenates their outputs' channels."""

    def forward(self, x: Any) -> Any:
        return cat([branch(x) for branch in self])


class MinkowskiStackSum(nn.Sequential):
    """Runs each of its modules on the same input, and adds their outputs."""

    def forward(self, x: Any) -> Any:
        return _sum([branch(x) for branch in self])


class MinkowskiStackMean(nn.Sequential):
    """Runs each of its modules on the same input, and averages their outputs."""

    def forward(self, x: Any) -> Any:
        return mean([branch(x) for branch in self])


class MinkowskiStackVar(nn.Sequential):
    """Runs each of its modules on the same input, and returns the biased variance of their outputs."""

    def forward(self, x: Any) -> Any:
        return var([branch(x) for branch in self])
