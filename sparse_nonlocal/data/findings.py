"""What was found in each input and done about it, and how that is told."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

log = logging.getLogger(__name__)
PLACEHOLDERS = "placeholder rows left out (0 0 0, or a fill value for z)"


class Finding(NamedTuple):
    """A way in which an input differs from the training data, or why it cannot be labelled."""

    cause: str
    outcome: Literal["corrected", "unlike", "refused"]
    message: str


class Notes(NamedTuple):
    """Of one input."""

    findings: Sequence[Finding] = ()
    treated: Mapping[str, int] = {}  # how many rows were treated in each way

    def as_data(self) -> list[Any]:
        """Plain data, for a cache entry or a manifest."""
        return [[list(finding) for finding in self.findings], dict(self.treated)]

    @classmethod
    def from_data(cls, data: list[Any] | None) -> "Notes":
        return cls([Finding(*finding) for finding in data[0]], data[1]) if data else cls()

    def lines(self) -> list[str]:
        found = [f"{finding.outcome}: {finding.message}" for finding in self.findings]
        return [*found, *(f"{count:,} {what}" for what, count in self.treated.items())]


class NoteLog:
    """Tells each cause once, at the first input that shows it, and adds up the rest."""

    def __init__(self, tell: Callable[[str], None], warn: Callable[[str], None], tells_all: bool = False) -> None:
        """With `tells_all`, every correction is told, for callers that have no other record of them."""
        self._tells_all = tells_all
        self._tell, self._warn, self._told = tell, warn, set[tuple[str, str]]()
        self._inputs, self._treated = Counter[str](), Counter[str]()

    def add(self, name: object, notes: Notes) -> None:
        self._inputs.update({finding.outcome for finding in notes.findings})
        self._treated.update(notes.treated)
        for cause, outcome, message in notes.findings:
            if (cause, outcome) in self._told and not (self._tells_all and outcome == "corrected"):
                continue
            self._told.add((cause, outcome))
            if outcome == "corrected":
                self._tell(f"{name} is corrected: {message}")
            else:
                self._warn(f"{name} is unlike the training data, so its labels may be wrong: {message}")

    def summary(self) -> Iterable[str]:
        for outcome, words in {"corrected": "corrected", "unlike": "unlike the training data"}.items():
            if count := self._inputs[outcome]:
                yield f"{count:,} {'file' if count == 1 else 'files'} {words}"
        yield from (f"{count:,} {what}" for what, count in self._treated.items())


def log_notes(notes: Mapping[str, Notes]) -> dict[str, list[str]]:
    """Tell the notes of a data set's files, and return the lines of each file that has any."""
    told = NoteLog(log.info, log.warning)
    for name, of_file in notes.items():
        told.add(name, of_file)
    if summary := "; ".join(told.summary()):
        hint = " To learn or score such a code, name it in data.classes." if " of code " in summary else ""
        log.info(f"In the data: {summary}.{hint}")
    return {name: lines for name, of_file in notes.items() if (lines := of_file.lines())}
