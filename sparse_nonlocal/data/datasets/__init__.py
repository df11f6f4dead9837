"""How data is sampled: as whole objects, or as crops of scenes. What is predicted from it is a matter for `tasks`."""

from typing import Any

from sparse_nonlocal.config.data import DataSettings
from sparse_nonlocal.data.datasets.base import PointDataset, Preparation, TrainingData
from sparse_nonlocal.data.datasets.objects import ObjectDataset
from sparse_nonlocal.data.datasets.scenes import SceneDataset


def dataset_for(
    settings: DataSettings,
    preparation: Preparation | None = None,
    trained_on: TrainingData | None = None,
    needs_labels: bool = True,
) -> PointDataset[Any, Any]:
    """The data set that `settings` describe. The other arguments are those of `PointDataset`."""
    kind: Any = SceneDataset if settings.kind == "scenes" else ObjectDataset
    return kind(settings, preparation, trained_on, needs_labels)
