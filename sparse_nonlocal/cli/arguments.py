"""The command line, put into the words that Hydra understands."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.section import as_literal

# Hydra's grammar would refuse `epoch=3.pt` and turn `2024_01` into a number.
TAKEN_AS_TYPED = {
    *("checkpoint", "config", "init_from", "input", "output", "resume", "runs"),
    *("data.root", "data.url", "data.label_field"),
}
FLAGS_WITH_A_VALUE = {"--cfg", "-c", "--package", "-p", "--info", "-i"}


@dataclass
class Arguments:
    flags: list[str]  # Hydra's own
    settings: list[str]  # key=value, as typed

    @classmethod
    def parse(cls, words: list[str]) -> "Arguments":
        arguments = cls([], [])
        for previous, word in zip(["", *words], words, strict=False):
            if word.startswith("-") or (previous in FLAGS_WITH_A_VALUE and "=" not in word):
                arguments.flags.append(word)
            elif re.match(r"[+~]*[\w./@-]+=|~", word):
                arguments.settings.append(word)
            else:
                raise UserError(f"{word!r} is not a setting. Write key=value, with no space around the sign.")
        return arguments

    @property
    def multirun(self) -> bool:
        return "--multirun" in self.flags or "-m" in self.flags

    def value(self, key: str) -> str | None:
        values = [setting.partition("=")[2] for setting in self.settings if key_of(setting) == key]
        return _unquoted(values[-1]) if values and values[-1] != "null" else None

    def targets(self) -> set[str]:
        """The classes that the user names by `_target_`."""
        recipes = [o for o in self._parsed() if o.key_or_group.startswith(("attention.", "data.augment"))]
        return set(_targets_in([{o.key_or_group.rpartition(".")[2]: o.value()} for o in recipes]))

    def overrides(self) -> list[str]:
        return [self._override(setting) for setting in self.settings if key_of(setting) != "config"]

    def swept_keys(self) -> set[str]:
        return {override.key_or_group for override in self._parsed() if override.is_sweep_override()}

    def _parsed(self) -> list[Override]:
        return OverridesParser.create().parse_overrides(self.overrides())

    def _override(self, setting: str) -> str:
        key, _, value = setting.partition("=")
        if key_of(setting) not in TAKEN_AS_TYPED or value == "null" or key.startswith("~"):
            return setting
        swept = self.multirun and key_of(setting) != "output" and not os.path.lexists(value)
        return f"{key}=" + ",".join(quoted(_unquoted(part)) for part in (value.split(",") if swept else [value]))


def key_of(setting: str) -> str:
    return setting.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(as_literal(text), Quote.single).with_quotes()


def _targets_in(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _targets_in(item)
    elif isinstance(value, dict):
        if isinstance(target := value.get("_target_"), str):
            yield target
        yield from _targets_in(list(value.values()))


def _unquoted(value: str) -> str:
    """Those who know Hydra quote awkward paths themselves."""
    return value[1:-1] if re.fullmatch(r"'.*'|\".*\"", value) and not os.path.lexists(value) else value
