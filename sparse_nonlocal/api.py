"""The Python equivalents of `snl-train` and `snl-eval`."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.config.commands import EvalConfig
from sparse_nonlocal.config.composer import Composer, config_errors_as_user_errors
from sparse_nonlocal.config.live import LiveObjects
from sparse_nonlocal.config.overrides import is_setting
from sparse_nonlocal.config.paths import BEST
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report import evaluation
from sparse_nonlocal.report.scores import METRICS_FILE
from sparse_nonlocal.training import run
from sparse_nonlocal.utils.console import console_logging


@dataclass(frozen=True)
class Run:
    """The result of `train` or `evaluate`. It can be passed wherever the path of a checkpoint is expected.

    Attributes:
        folder: The folder with the run's or the evaluation's files.
        checkpoint: The run's `best.pt`, or the checkpoint that was evaluated.
        score: The task's primary metric, such as the accuracy or the mIoU, or None without validation data.
        scores: The whole content of `metrics.json`.
    """

    folder: Path
    checkpoint: Path
    score: float | None
    scores: dict[str, Any]

    def __fspath__(self) -> str:
        """Return the path of the checkpoint."""
        return os.fspath(self.checkpoint)


def train(*words: str, **settings: Any) -> Run:
    """Train a network, as `snl-train` does.

    Args:
        *words: Settings as they are written on the command line, such as `"train.epochs=10"`.
        **settings: Further settings, which win over the words. A dict stands for a section. `model`, `task`, `loss`
            and `data` may be live Python objects. A live model is trained in place, and ends with the weights of
            `best.pt`.

    Returns:
        The run's folder, its best checkpoint and that checkpoint's validation scores.

    Raises:
        UserError: If a setting or the data is wrong.
    """
    model = settings.get("model")
    with _request("train", words, settings) as request, ExitStack() as undo:
        for parameter in model.parameters() if isinstance(model, torch.nn.Module) else ():
            undo.callback(parameter.requires_grad_, parameter.requires_grad)  # `optim.frozen` is for this run alone
        folder, score, _ = run.train(request)
    if isinstance(model, torch.nn.Module):
        model.load_state_dict(load_checkpoint(folder / BEST).model)
    return _run(folder, folder / BEST, score)


def evaluate(checkpoint: str | os.PathLike[str], *words: str, **settings: Any) -> Run:
    """Score a checkpoint on labelled data, as `snl-eval` does.

    Args:
        checkpoint: The path of a checkpoint, or the `Run` that `train` returned.
        *words: Settings as they are written on the command line, such as `"split=val"`.
        **settings: Further settings, which win over the words. A live `model` is given the checkpoint's weights.
            `task` supplies the class of a custom task that cannot be imported.

    Returns:
        The evaluation's folder, the checkpoint and its scores.

    Raises:
        UserError: If a setting, the checkpoint or the data is wrong.
    """
    with _request("eval", words, settings | {"checkpoint": checkpoint}) as request:
        config = request.resolve(EvalConfig)
        folder, score, _ = evaluation.evaluate(config)
    return _run(folder, Path(config.checkpoint), score)


@contextmanager
def _request(command: str, words: tuple[str, ...], settings: Mapping[str, Any]) -> Iterator[Request]:
    if wrong := [word for word in words if not (isinstance(word, str) and is_setting(word))]:
        raise UserError(f"{wrong[0]!r} is not a setting. Write 'key=value', or give it as a keyword.")
    live = LiveObjects()
    values = {key: live.as_setting(key, value) for key, value in settings.items()}
    if command == "eval":  # A live task is now supplied under the name that the checkpoint has stored.
        values.pop("task", None)
    if isinstance(values.get("config"), str):
        words = (*words, f"config={values.pop('config')}")
    with config_errors_as_user_errors(), console_logging(), live.supplied(), torch.random.fork_rng(devices=[]):
        composer = Composer(command, words, migrate_config, keywords=values)
        if composer.swept:
            raise UserError(f"{composer.swept[0].input_line}: write a list as [a,b], or loop over the values.")
        yield composer.compose()[1]


def _run(folder: Path, checkpoint: Path, score: float | None) -> Run:
    return Run(folder, checkpoint, score, json.loads((folder / METRICS_FILE).read_bytes()))
