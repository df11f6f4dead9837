"""Records what was found in each input and what was done about it, and logs it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

log = logging.getLogger(__name__)
PLACEHOLDERS = "placeholder rows left out (0 0 0, or a fill value for z)"


class Finding(NamedTuple):
    """A way in which an input differs from the training data, or the reason why it cannot be labelled.

    `cause` is a short key, by which repeated findings are logged only once. The `outcome` "unlike" means that the drift
    was not corrected.
    """

    cause: str
    outcome: Literal["corrected", "unlike", "refused"]
    message: str


class Notes(NamedTuple):
    """The findings about one input, and counts of the rows that got special treatment."""

    findings: Sequence[Finding] = ()
    treated: Mapping[str, int] = {}  # The number of rows, by a description of their treatment.

    def as_data(self) -> list[Any]:
        """Convert the notes to lists and dicts, for a cache entry or a manifest."""
        return [[list(finding) for finding in self.findings], dict(self.treated)]

    @classmethod
    def from_data(cls, data: list[Any] | None) -> "Notes":
        """Restore the notes from the result of `as_data`."""
        return cls([Finding(*finding) for finding in data[0]], data[1]) if data else cls()

    def lines(self) -> list[str]:
        """Describe each finding and each count in one line."""
        found = [f"{finding.outcome}: {finding.message}" for finding in self.findings]
        return [*found, *(f"{count:,} {what}" for what, count in self.treated.items())]


class NoteLog:
    """Logs each cause once, at the first input that shows it, and keeps totals for a summary.

    Args:
        info: Receives messages about corrections.
        warn: Receives messages about drift that was not corrected.
        tells_all: Whether to log every correction, for callers that keep no other record of them.
    """

    def __init__(self, info: Callable[[str], None], warn: Callable[[str], None], tells_all: bool = False) -> None:
        self._tells_all = tells_all
        self._info, self._warn, self._logged = info, warn, set[tuple[str, str]]()
        self._inputs, self._treated = Counter[str](), Counter[str]()

    def add(self, name: object, notes: Notes) -> None:
        """Count the notes of the input `name`, and log the findings that are new."""
        self._inputs.update({finding.outcome for finding in notes.findings})
        self._treated.update(notes.treated)
        for cause, outcome, message in notes.findings:
            if (cause, outcome) in self._logged and not (self._tells_all and outcome == "corrected"):
                continue
            self._logged.add((cause, outcome))
            if outcome == "corrected":
                self._info(f"{name} is corrected: {message}")
            else:
                self._warn(f"{name} is unlike the training data, so its labels may be wrong: {message}")

    def summary(self) -> Iterable[str]:
        """Yield one phrase for each total."""
        for outcome, words in {"corrected": "corrected", "unlike": "unlike the training data"}.items():
            if count := self._inputs[outcome]:
                yield f"{count:,} {'file' if count == 1 else 'files'} {words}"
        yield from (f"{count:,} {what}" for what, count in self._treated.items())


def log_notes(notes: Mapping[str, Notes]) -> dict[str, list[str]]:
    """Log the notes of a data set's files, and return the lines of each file that has any."""
    note_log = NoteLog(log.info, log.warning)
    for name, of_file in notes.items():
        note_log.add(name, of_file)
    if summary := "; ".join(note_log.summary()):
        hint = " To learn or score such a code, name it in data.classes." if " of code " in summary else ""
        log.info(f"In the data: {summary}.{hint}")
    return {name: lines for name, of_file in notes.items() if (lines := of_file.lines())}
