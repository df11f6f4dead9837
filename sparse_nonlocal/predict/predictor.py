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
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.tasks.outputs import CODES, confidence, entropy
from sparse_nonlocal.tasks.task import Input

Source = str | os.PathLike[str] | Cloud


@dataclass(frozen=True, eq=False)
class Prediction:
    """For each row of a scene. All but the code are NaN where a row is left out, noise, or keeps its code."""

    codes: np.ndarray
    probabilities: np.ndarray  # [rows, classes], in the order of `Predictor.classes`

    @property
    def confidence(self) -> np.ndarray:
        """The predicted class's probability."""
        return confidence(self.probabilities)

    @property
    def entropy(self) -> np.ndarray:
        """In nats."""
        return entropy(self.probabilities)


class Predictor:
    """Labels files, or `Cloud`s, as snl-predict does. The arguments are snl-predict's keys of the same names.
    `model` may be a live module, which is given the checkpoint's weights.

    Each correction of an input gives a `UserWarning`. So does one that stays unlike the training data, once a cause.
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
    ) -> None:
        runtime: dict[str, Any] = {
            "device": str(device),
            "engine": engine,
            "precision": precision,
            "trust_code": trust_code,
        }
        runtime["model"] = (live := LiveObjects()).as_setting("model", model)
        config = checked(
            InferenceConfig, runtime | {"checkpoint": os.fspath(checkpoint), "votes": votes, "data": data or {}}
        )
        with live.supplied():
            self._trained = open_trained(Path(config.checkpoint), config, config.data, config.votes)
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
        """What the head gets, or what the module `layer` gives: `[width]` for an object, `[rows, width]` for a scene.

        An object's voxels are averaged. A row gets its voxel's values at any stride, or NaN if it is left out.
        """
        embedding = Embedding(**vars(self._trained.inference), layer=layer)
        return self._trained.task.embed(self._prepared(source), embedding)

    def classify(self, source: Source) -> dict[str, float]:
        """An object's probability of each class, the likeliest first."""
        return self._trained.predict(self._prepared(source, "classify"))

    def segment(self, source: Source) -> np.ndarray:
        """The class code of each row of a scene. Rows that are not finite get the first ignored code, or -1."""
        return self._trained.predict(self._prepared(source, "segment"))[CODES]

    def prediction(self, source: Source) -> Prediction:
        """What `segment` gives, with every class's probability."""
        answer = self._trained.predict(
            self._prepared(source, "segment"), {"probabilities": lambda probabilities: probabilities}
        )
        return Prediction(answer[CODES], answer["probabilities"])

    def _prepared(self, source: Source, method: str | None = None) -> Input:
        task = self._trained.task
        if method not in (task.method, None):
            raise UserError(f"This checkpoint {task.purpose}: use {task.method}().")
        if isinstance(source, Cloud):
            name, prepared = "The cloud", task.prepare_input(checked_copy(source, task.settings.fields))
        else:
            name, prepared = os.fspath(source), task.prepare_file(Path(source))
        self._notes.add(name, prepared.notes)
        return prepared


def _warn_the_caller(message: str) -> None:
    warnings.warn(message, stacklevel=5)
