"""A trained model that labels new clouds."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from sparse_nonlocal.checkpoint.trained import open_trained
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import InferenceConfig
from sparse_nonlocal.config.live import LiveObjects
from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.cleaning import checked_copy
from sparse_nonlocal.data.findings import NoteLog
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input, Runner
from sparse_nonlocal.predict.outputs import HEIGHT_ABOVE_GROUND, entropy
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.tasks.classification import PROBABILITIES, Classification
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation

Source = str | os.PathLike[str] | Cloud
_ADVICE: dict[type, str] = {
    Classification: "gives one class to a whole object: use classify()",
    SemanticSegmentation: "labels each point of a scene: use segment()",
}


@dataclass(frozen=True, eq=False)
class Prediction:
    """The result of semantic segmentation for each row of a scene.

    Attributes:
        codes: The class codes, int32 `[rows]`.
        probabilities: float32 `[rows, classes]`, in the order of `Predictor.classes`. They are NaN where the network
            did not decide the code: in rows that are left out, that are noise, or that keep their code.
        height_above_ground: float32 `[rows]`, in the unit of the input's heights, if it was asked for.
    """

    codes: np.ndarray
    probabilities: np.ndarray
    height_above_ground: np.ndarray | None = None

    @property
    def confidence(self) -> np.ndarray:
        """The predicted class's probability, `[rows]`."""
        return self.probabilities.max(1)

    @property
    def entropy(self) -> np.ndarray:
        """The entropy of the probabilities in nats, `[rows]`."""
        return entropy(self.probabilities)


class Predictor:
    """Runs a trained model on files or on `Cloud`s, as snl-predict does.

    Each correction of an input gives a `UserWarning`. So does an input that stays unlike the training data, once for
    each cause.

    Args:
        checkpoint: The checkpoint's file, a `Run`, or `airborne` for the pretrained model.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `builtin` or `minkowski`.
        precision: `fp32`, `bf16` or `fp16`.
        votes: The number of views to average, for test-time augmentation. The first is the plain cloud.
        trust_code: Whether to import the classes from outside this package that the checkpoint names.
        data: Data settings that replace the checkpoint's, such as `{"unit": "ft"}`.
        model: A live module, which is given the checkpoint's weights.
        task: The class of a custom task, if the run was given one that cannot be imported.
    """

    def __init__(
        self,
        checkpoint: str | os.PathLike[str],
        *,
        device: str = "auto",
        engine: str = "builtin",
        precision: str = "fp32",
        votes: int = 1,
        trust_code: bool = False,
        data: Mapping[str, Any] | None = None,
        model: Any = None,
        task: Any = None,
    ) -> None:
        live = LiveObjects()
        values = {
            "checkpoint": os.fspath(checkpoint),
            "device": str(device),
            "engine": engine,
            "precision": precision,
            "votes": votes,
            "trust_code": trust_code,
            "data": data or {},
            "model": live.as_setting("model", model),
        }
        live.as_setting("task", task)  # which supplies it under the name that the checkpoint has stored
        config = checked(InferenceConfig, values)
        with live.supplied():
            self._trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
        self._runner = runner_for(self._trained.task, self._trained.inference)
        self._notes = NoteLog(_warn_the_caller, _warn_the_caller, tells_all=True)

    @property
    def classes(self) -> dict[int, str]:
        """Each class's name, by its code."""
        return dict(zip(self._trained.checkpoint.codes, self._trained.checkpoint.classes, strict=True))

    @property
    def network(self) -> nn.Module:
        """The model itself, with its weights and its blocks: from a sparse tensor to logits."""
        return self._trained.inference.network.model.eval()

    def embed(self, source: Source, layer: str | None = None) -> np.ndarray:
        """Compute embeddings. An object's voxels are averaged, and a scene's row gets its voxel's values.

        Args:
            source: A file or a `Cloud`.
            layer: The name of the module whose output is wanted, at any stride. By default, the head's input.

        Returns:
            `[width]` for an object, or `[rows, width]` for a scene, with NaN in the rows that are left out.
        """
        embedding = Embedding(**vars(self._trained.inference), layer=layer)
        return self._runner.embed(self._prepared(source), embedding)

    def predict(self, source: Source) -> dict[str, np.ndarray]:
        """Predict for any task.

        Args:
            source: A file or a `Cloud`.

        Returns:
            The arrays of the task's `decode`, by name: `[1, ...]` for an object, and `[rows, ...]` for a scene. Tasks
            with classes give `class` and `probabilities`, instance segmentation gives `instance` and
            `instance_confidence`, and regression gives `predicted_NAME` for each target.
        """
        return self._runner.predict(self._prepared(source))

    def classify(self, source: Source) -> dict[str, float]:
        """Classify an object.

        Args:
            source: A file or a `Cloud`.

        Returns:
            Each class's probability by its name, the likeliest first.
        """
        (probabilities,) = self._runner.predict(self._prepared(source, Classification))[PROBABILITIES]
        names = self._trained.classes.names
        return {names[i]: float(probabilities[i]) for i in np.argsort(-probabilities, kind="stable")}

    def segment(self, source: Source) -> np.ndarray:
        """Label each row of a scene.

        Args:
            source: A file or a `Cloud`.

        Returns:
            The class codes, int32 `[rows]`. Rows that are not finite get the first ignored code, or -1.
        """
        prepared = self._prepared(source, SemanticSegmentation)
        return self._runner.predict(prepared, lambda decoded: {CODES: decoded[CODES]})[CODES]

    def prediction(self, source: Source, height_above_ground: bool = False) -> Prediction:
        """Label each row of a scene, and keep every class's probability.

        Args:
            source: A file or a `Cloud`.
            height_above_ground: Whether to add each row's height above the predicted terrain.

        Returns:
            The codes `[rows]` that `segment` gives, with the probabilities `[rows, classes]`.
        """
        runner = self._runner.with_heights() if height_above_ground else self._runner
        decoded = runner.predict(self._prepared(source, SemanticSegmentation, runner))
        return Prediction(decoded[CODES], decoded[PROBABILITIES], decoded.get(HEIGHT_ABOVE_GROUND))

    def _prepared(self, source: Source, task: type | None = None, runner: Runner[Any] | None = None) -> Input:
        runner = runner or self._runner
        found = type(self._trained.task)
        if task not in (type(self._trained.task.classifier), None):
            raise UserError(f"This checkpoint {_ADVICE.get(found, f'has the task {found.__name__}: use predict()')}.")
        if isinstance(source, Cloud):
            cloud = checked_copy(source, self._trained.config.data.required_fields)
            name, prepared = "The cloud", runner.prepare_cloud(cloud)
        else:
            name, prepared = os.fspath(source), runner.prepare_file(Path(source))
        self._notes.add(name, prepared.notes)
        return prepared


def _warn_the_caller(message: str) -> None:
    warnings.warn(message, stacklevel=5)
