"""The scores of a regression, in the units of its targets: MAE, RMSE, R² and bias."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.meter import FILES_TABLE, Meter, Metrics, text_table
from sparse_nonlocal.utils.spreadsheet import write_csv

if TYPE_CHECKING:
    from sparse_nonlocal.tasks.regression.task import Regression

SCATTER_PLOT, PLOTTED_ROWS = "scatter.png", 20_000
TITLES = {"mae": "MAE", "rmse": "RMSE", "r2": "R2", "bias": "bias"}


def error_sums(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Summarize one target's values `[rows]` in six numbers, which `regression_scores` can pool. NaN is left out."""
    is_known = ~np.isnan(truth)
    truth, errors = truth[is_known].astype(float), predicted[is_known].astype(float) - truth[is_known]
    if not len(truth):
        return np.zeros(6)
    return np.array([len(truth), truth.mean(), truth.var(), errors.sum(), np.abs(errors).sum(), errors @ errors])


def regression_scores(sums: np.ndarray) -> Metrics:
    """One target's scores, from the `error_sums` `[files, 6]`. R² is None if the true values are all the same."""
    counts, means, variances, errors, absolute, squared = sums.T
    if not (count := counts.sum()):
        return dict.fromkeys(TITLES) | {"count": 0}
    mean = counts @ means / count
    spread = counts @ (variances + (means - mean) ** 2)
    return {
        "mae": float(absolute.sum() / count),
        "rmse": float((squared.sum() / count) ** 0.5),
        "r2": float(1 - squared.sum() / spread) if spread > count * (1e-12 * mean) ** 2 else None,
        "bias": float(errors.sum() / count),
        "count": int(count),
    }


class RegressionMeter(Meter):
    """The scores count the files' original rows. The loss counts the downsampled points, as in training."""

    files = (FILES_TABLE, SCATTER_PLOT)
    task: Regression

    def __init__(self, task: Regression) -> None:
        super().__init__(task)
        self.needs, self._rows, self._sums = tuple(task.output_fields), 0, dict[str, np.ndarray]()
        # A random sample of the rows, to plot. Each has a random key, its true values and its predicted values.
        self._sample = np.zeros((0, 1 + 2 * task.num_outputs))

    def add_file(self, name: str, example: Example, predicted: dict[str, np.ndarray]) -> None:
        truth, points = example.original_annotations(), example.original_labels()[1]
        rows = np.flatnonzero(~np.isnan(truth).all(0))
        truth, found = truth[:, rows], np.array([predicted[field][points[rows]] for field in self.needs])
        self._sums[name], self._rows = np.array(list(map(error_sums, truth, found))), self._rows + len(rows)
        keys = np.random.default_rng(zlib.crc32(name.encode(errors="replace"))).random(len(rows))
        lowest = _lowest(keys)
        self._keep([self._sample, np.vstack([keys[lowest], truth[:, lowest], found[:, lowest]]).T])

    def _keep(self, samples: list[np.ndarray]) -> None:
        self._sample = (pooled := np.concatenate(samples))[_lowest(pooled[:, 0])]

    def sum_over(self, world: World) -> None:
        super().sum_over(world)
        rows, sums, samples = zip(*world.gather((self._rows, self._sums, self._sample)), strict=True)
        self._rows, self._sums = sum(rows), {name: of_file for share in sums for name, of_file in share.items()}
        self._keep(list(samples))

    def _scores(self, names: list[str]) -> dict[str, Metrics]:
        sums = np.reshape([self._sums[name] for name in names], (-1, self.task.num_outputs, 6))
        return {target: regression_scores(sums[:, index]) for index, target in enumerate(self.task.names)}

    def compute(self) -> Metrics:
        """Of several targets, only the scores without a unit are averaged."""
        per_target = self._scores(sorted(self._sums))
        overall = dict(per_target[self.task.names[0]])
        if len(per_target) > 1:
            rows, deviations = per_target.values(), self.task.deviations
            errors = [row["rmse"] / deviation for row, deviation in zip(rows, deviations, strict=True) if row["count"]]
            fits = [row["r2"] for row in rows if row["r2"] is not None]
            means = {"normalized_rmse": errors, "r2": fits}
            overall = {key: float(np.mean(values)) if values else None for key, values in means.items()}
        return super().compute() | overall | {"count": self._rows, "per_target": per_target}

    def scalars(self, metrics: Metrics) -> dict[str, float]:
        rows = metrics["per_target"].items() if self.task.num_outputs > 1 else ()
        figures = {f"val_{key}/{name}": row[key] for name, row in rows for key in TITLES if row[key] is not None}
        return super().scalars(metrics) | figures

    def summary(self, metrics: Metrics) -> str:
        titles = {"loss": "loss", "normalized_rmse": "normalized RMSE"} | TITLES
        figures = [f"{title} {metrics[key]:.4g}" for key, title in titles.items() if metrics.get(key) is not None]
        return ", ".join([*figures, f"count {metrics['count']:,}"])

    def details(self, metrics: Metrics) -> str:
        rows = (
            [name, f"{row['count']:,}", *("undefined" if row[key] is None else f"{row[key]:.4g}" for key in TITLES)]
            for name, row in metrics["per_target"].items()
        )
        return text_table([["target", "count", *TITLES.values()], *rows])

    def write(self) -> None:
        """The table has each object's values, or each scene's errors. The worst file comes first."""
        from sparse_nonlocal.utils.drawing import write_picture  # late, since matplotlib is slow to import

        keys = ("count", *TITLES) if self.task.per_point else ("true", "predicted", "error")
        header = ["file", *(f"{key}_{name}" for name in self.task.names for key in keys)]
        names = sorted(self._sums, key=lambda name: (-self._badness(name), name))
        write_csv(self.folder / FILES_TABLE, [header, *([name, *self._cells(name)] for name in names)])
        write_picture(self.folder / SCATTER_PLOT, self._scatter_plot())

    def _badness(self, name: str) -> float:
        counts, *_, squared = self._sums[name].T
        return float((squared / counts.clip(min=1) / self.task.deviations**2).sum())

    def _cells(self, name: str) -> list[float | None]:
        if self.task.per_point:
            return [row[key] for row in self._scores([name]).values() for key in ("count", *TITLES)]
        rows = self._sums[name].tolist()
        return [cell if count else None for count, true, _, error, *_ in rows for cell in (true, true + error, error)]

    def _scatter_plot(self) -> np.ndarray:
        from sparse_nonlocal.tasks.pictures import scatter_picture  # late, since matplotlib is slow to import

        return scatter_picture(self.task.names, *np.split(self._sample[:, 1:], 2, axis=1))

    def pictures(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return {"val/scatter": self._scatter_plot()}

    def point_colours(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """A scene shows its first target."""
        from sparse_nonlocal.tasks.pictures import value_colours  # late, since matplotlib is slow to import

        if not self.task.per_point:
            return super().point_colours(cloud, targets, outputs)
        truth, predicted = np.split(value_colours(np.concatenate([targets[:, 0], outputs[:, 0]])), 2)
        return {"val/truth": truth, "val/prediction": predicted}


def _lowest(keys: np.ndarray) -> np.ndarray | slice:
    return np.argpartition(keys, PLOTTED_ROWS)[:PLOTTED_ROWS] if len(keys) > PLOTTED_ROWS else slice(None)
