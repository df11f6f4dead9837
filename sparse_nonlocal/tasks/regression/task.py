"""Regression: continuous values for each point of a scene, or for each object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.data.annotations import target_key
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.regression.meter import RegressionMeter
from sparse_nonlocal.tasks.regression.trend import STATISTICS, Trend, fit_trend, log_lengths
from sparse_nonlocal.tasks.task import DataInfo, Task, refuse_options

HUBER_DELTA = 0.1  # in standard deviations of the target
FITTED_OBJECTS = 5000  # at most, for a trend


class Regression(Task):
    """The network predicts each target in standard deviations from its mean in the training data."""

    uses_labels = False
    least_steps = 800

    def __init__(self, data: DataInfo) -> None:
        super().__init__(data)
        self.names = data.dataset.target_names
        self.means, self.deviations = np.array([data.field_statistics[target_key(name)] for name in self.names]).T
        self.num_outputs = len(self.names)
        self.output_fields = [f"predicted_{name}" for name in self.names]
        self.primary_metric = "rmse" if len(self.names) == 1 else "normalized_rmse"  # Targets differ in their units.

    @classmethod
    def for_config(cls, config: TrainConfig) -> type[Task]:
        if config.data.kind != "scenes":
            return ObjectRegression
        if not config.data.target_field:
            raise UserError("task=regression needs the field that holds the values, as in data.target_field=biomass.")
        return Regression

    @classmethod
    def check(cls, config: TrainConfig) -> None:
        refuse_options(config)

    def targets(self, cloud: Cloud, labels: np.ndarray, random: np.random.Generator) -> tuple[Cloud, np.ndarray]:
        return cloud, (self._values(cloud) - self.means) / self.deviations

    def _values(self, cloud: Cloud) -> np.ndarray:
        return np.column_stack([cloud.fields[target_key(name)] for name in self.names])

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Huber's loss, so that a few wrong targets do little harm. A missing target adds nothing."""
        losses = nn.functional.smooth_l1_loss(outputs, targets.nan_to_num(), reduction="none", beta=HUBER_DELTA)
        return (losses * ~targets.isnan()).mean()

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        return dict(zip(self.output_fields, (outputs * self.deviations + self.means).T, strict=True))

    def meter(self) -> RegressionMeter:
        return RegressionMeter(self)

    def export_metadata(self) -> dict[str, Any]:
        scales = {"output_means": self.means.tolist(), "output_deviations": self.deviations.tolist()}
        return {"outputs": self.names} | scales


class ObjectRegression(Regression):
    """The network predicts each target in standard deviations from that target's trend."""

    per_point = False

    def __init__(self, data: DataInfo) -> None:
        super().__init__(data)
        self._is_normalized = data.dataset.settings.normalize
        self.trends = [Trend(**trend) for trend in data.fitted["trends"]] if data.fitted else self._fit(data.training)

    def _fit(self, examples: Sequence[Example]) -> list[Trend]:
        clouds = (example.whole()[0] for example in examples[:: 1 + len(examples) // FITTED_OBJECTS])
        rows = [[*log_lengths(cloud, self._is_normalized), *self._values(cloud)[0]] for cloud in clouds]
        lengths, values = np.split(np.reshape(rows, (-1, STATISTICS + self.num_outputs)), [STATISTICS], axis=1)
        return [fit_trend(lengths, column) for column in values.T]

    @property
    def fitted(self) -> dict[str, Any]:
        return {"trends": [trend._asdict() for trend in self.trends]}

    def targets(self, cloud: Cloud, labels: np.ndarray, random: np.random.Generator) -> tuple[Cloud, np.ndarray]:
        lengths, pairs = log_lengths(cloud, self._is_normalized), zip(self.trends, self._values(cloud)[0], strict=True)
        return cloud, np.array([[trend.standardized(value, lengths) for trend, value in pairs]])

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        lengths = log_lengths(cloud, self._is_normalized) if len(outputs) else np.zeros(STATISTICS)
        columns = zip(self.output_fields, self.trends, outputs.T, strict=True)
        return {name: trend.values(column, lengths) for name, trend, column in columns}

    def export_metadata(self) -> dict[str, Any]:
        return {"outputs": self.names, "output_trends": self.fitted["trends"]}
