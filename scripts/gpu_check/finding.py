"""One measured figure, and the bound that it must keep."""

from typing import NamedTuple


class Finding(NamedTuple):
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return "ok" if self.value <= self.at_most else "FAILED"
        if self.at_least is not None:
            return "ok" if self.value >= self.at_least else "FAILED"
        return ""

    def __str__(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        stated = "".join(f" ({words} {bound:.3g})" for words, bound in bounds.items() if bound is not None)
        return f"{self.verdict:>6}  {self.name}: {self.value:.4g}{stated}"
