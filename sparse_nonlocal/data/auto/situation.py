"""What a rule is given, and what it returns."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, cast

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.section import Values, as_list
from sparse_nonlocal.data.auto.sampling import DataSample, FileSample, read_sample
from sparse_nonlocal.data.auto.scenes import MeasuredScene, measured_scenes
from sparse_nonlocal.data.sources.catalog import Catalog
from sparse_nonlocal.errors import UserError, describe_bad_files

KEEPS_TARGETS = "scaling, turning or mirroring may change a target. Add those that do not change yours."


class Choice(NamedTuple):
    """A value for one key. It has no `reason` if there was nothing to decide."""

    value: Any
    reason: str = ""


@dataclass
class Situation:
    """A run's settings and its data.

    Args:
        config: The config, with placeholders for the `automatic` keys.
        automatic: The dotted keys to choose.
        catalog: The data's items. Only those of the training split are read.
        needs_labels: Whether the task learns from labels.
        keeps_channels: Whether the input channels must not depend on the files.
        fine_tunes: Whether all weights but those of the head are pretrained for this task.
    """

    config: TrainConfig
    automatic: Collection[str]
    catalog: Catalog
    needs_labels: bool = True
    keeps_channels: bool = False
    fine_tunes: bool = False
    choices: dict[str, Choice] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        """The value of a dotted key, whether it was set or has been chosen."""
        return self.choices[key].value if key in self.automatic else self.config.flattened()[key]

    def has(self, key: str) -> bool:
        """Whether a key's value is known by now."""
        return key not in self.automatic or key in self.choices

    @property
    def truth_fields(self) -> list[str | None]:
        """The fields of the scenes that hold what is to be predicted. None stands for their label files."""
        return [self["data.label_field"], *cast(SceneSettings, self.config.data).annotation_fields]

    @property
    def losses(self) -> list[str]:
        """The names of the losses."""
        if "loss" in self.automatic:
            return as_list(self["loss"])
        return [loss.label for loss in as_list(self.config.loss)]

    @cached_property
    def sample(self) -> DataSample:
        """Some of the training data. It is read only if a rule asks for it."""
        return read_sample(self.catalog, self.config.data, "train")

    @property
    def files(self) -> list[FileSample]:
        """The readable files of the sample, of which there is at least one."""
        files, errors = self.sample
        if not files:
            where = self.config.data.root or self.config.data.label
            raise UserError(describe_bad_files(errors, len(errors)) if errors else f"{where} has no training files.")
        return files

    @cached_property
    def scenes(self) -> list[MeasuredScene]:
        """The few scenes among `files` whose geometry is measured."""
        return measured_scenes(self.files, cast(SceneSettings, self.config.data))


Rule = Callable[[Situation], Choice]


def transform(name: str, **options: Any) -> Values:
    """An entry of `data.augment`."""
    return {"_target_": f"sparse_nonlocal.data.transforms.{name}", **options}


def rounded(value: float) -> float:
    """A value with two significant digits, which is as exact as any rule is."""
    return float(f"{value:.2g}")
