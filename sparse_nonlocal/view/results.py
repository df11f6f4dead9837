"""The layers that show what a checkpoint makes of a file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.annotations import instance_numbers, known_values
from sparse_nonlocal.data.classes import IGNORED
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.findings import log_notes
from sparse_nonlocal.data.formats.columns import choose_fields, standard_names
from sparse_nonlocal.data.formats.labelling import INSTANCE
from sparse_nonlocal.data.placeholders import valid_rows
from sparse_nonlocal.data.sites import with_class_sets
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.predict.attention_cloud import attending_stages, attention_of_row
from sparse_nonlocal.predict.attention_picture import brightest_weight, middle_point
from sparse_nonlocal.predict.base import Runner
from sparse_nonlocal.predict.outputs import Columns, single_columns
from sparse_nonlocal.predict.runners import runner_for
from sparse_nonlocal.report.truth import has_predicted_annotations, predicted_label_files
from sparse_nonlocal.runtime.inspection import showable_blocks
from sparse_nonlocal.tasks.classification import PROBABILITIES
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.instances.meter import CONFIDENCE
from sparse_nonlocal.tasks.instances.task import Instances
from sparse_nonlocal.tasks.pictures import ERROR_COLOURS, instance_colours
from sparse_nonlocal.tasks.regression.task import Regression
from sparse_nonlocal.view.layers import ClassLayer, ColourLayer, Layer, ValueLayer, code_layer

LIKELIEST_CLASSES = 3  # of an object


@dataclass
class Results:
    """The `layers` by name, sentences for the page, and the row whose attention is shown."""

    layers: dict[str, Layer] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    query: int | None = None


def results_of(trained: Trained, path: Path, cloud: Cloud, query: int | None) -> Results:
    """Predict for the file that holds `cloud`, and find the attention of the row `query`, or of one near the middle."""
    if query is not None:
        attending_stages(trained)  # which refuses a model without any
    runner, has_classes = runner_for(trained.task, trained.inference), trained.task.classifier is not None
    prepared = runner.prepare_file(path)
    log_notes({str(path): prepared.notes})
    decoded, is_scene = runner.predict(prepared), isinstance(trained.dataset, SceneDataset)
    if not is_scene:
        results = Results(notes=[_of_object(decoded, trained.classes.names if has_classes else None)])
    elif isinstance(trained.task, Instances):
        results = _of_scene(decoded, trained, path, cloud) if has_classes else Results()
        results.layers = _instance_layers(decoded, _annotations(trained, path, cloud)) | results.layers
        results.notes.append(f"Instances found: {len(np.unique(decoded[INSTANCE][decoded[INSTANCE] > 0])):,}.")
    elif isinstance(trained.task, Regression):
        results = Results(_value_layers(decoded, trained.task, _annotations(trained, path, cloud)))
    elif has_classes:
        results = _of_scene(decoded, trained, path, cloud)
    else:
        results = Results({f"predicted {name}": ValueLayer(values) for name, values in single_columns(decoded).items()})
    results.notes += [f"About this file: {finding.message}" for finding in prepared.notes.findings]
    seen = np.flatnonzero(prepared.merged_into >= 0 if is_scene else valid_rows(cloud.points))
    if len(seen) and showable_blocks(trained.inference.network):
        results.query = int(seen[middle_point(cloud.points[seen])]) if query is None else query
        results.layers |= _attention(runner, path, results.query)
    return results


def _of_object(decoded: Columns, names: list[str] | None) -> str:
    if names is None:
        parts = [f"{name} {values.item():.6g}" for name, values in single_columns(decoded).items()]
    else:
        (probabilities,) = decoded[PROBABILITIES]
        likeliest = np.argsort(-probabilities, kind="stable")[:LIKELIEST_CLASSES]
        parts = [f"{names[label]} ({probabilities[label]:.1%})" for label in likeliest]
    return f"Prediction: {', '.join(parts)}."


def _of_scene(decoded: Columns, trained: Trained, path: Path, cloud: Cloud) -> Results:
    dataset, classes = trained.dataset, trained.classes
    assert isinstance(dataset, SceneDataset)
    settings, groups = dataset.settings, dataset.steps.classes or {}
    written = asprs.with_vegetation_bands(classes, settings)
    names = dict(zip(written.codes, written.names, strict=True))
    if asprs.marks_noise(groups, settings):
        names |= {code: name for code, name in asprs.NAMES.items() if code not in names}
    results = Results({"prediction": code_layer(decoded[CODES], names, settings)})
    if predicted_label_files(dataset.layout, [path]):
        results.notes.append("The file's labels were written by snl-predict, so they are not shown as the truth.")
    elif _has_labels(dataset.layout, path, cloud) and _is_labelled(
        truth := dataset.true_labels(path, classes), trained
    ):
        truth_names = with_class_sets(classes, settings).names
        labels = np.where(truth == IGNORED, len(truth_names), truth)
        results.layers["truth"] = ClassLayer(labels, [*truth_names, "not scored"], class_colours(truth_names, settings))
        is_right = np.zeros(len(truth), bool)
        for label, members in enumerate(dataset.label_members(classes)):
            allowed = [code for member in members for code in groups[classes.names[member]]]
            is_right[truth == label] = np.isin(decoded[CODES][truth == label], allowed)
        outcomes = np.where(truth == IGNORED, 2, ~is_right)
        results.layers["errors"] = ClassLayer(outcomes, ["right", "wrong", "not scored"], ERROR_COLOURS)
    results.layers["confidence"] = ValueLayer(decoded[PROBABILITIES].max(1), (1 / len(classes.names), 1))
    return results


def _annotations(trained: Trained, path: Path, cloud: Cloud) -> dict[str, np.ndarray]:
    """The true instance ids or targets that the file has, by the names in the settings."""
    layout = cast(SceneDataset, trained.dataset).layout
    names = [] if has_predicted_annotations(layout, path) else layout.settings.annotation_fields
    return {asked: cloud.fields[name] for asked, name in choose_fields(cloud, [], names).items()}


def _instance_layers(decoded: Columns, truth: dict[str, np.ndarray]) -> dict[str, Layer]:
    layers: dict[str, Layer] = {"instances": ColourLayer(instance_colours(decoded[INSTANCE]))}
    for ids in truth.values():
        layers["true instances"] = ColourLayer(instance_colours(instance_numbers(ids)))
    return layers | {"instance confidence": ValueLayer(decoded[CONFIDENCE], (0, 1))}


def _value_layers(decoded: Columns, task: Regression, truth: dict[str, np.ndarray]) -> dict[str, Layer]:
    layers: dict[str, Layer] = {}
    for name, values in zip(task.names, decoded.values(), strict=True):
        layers[f"predicted {name}"] = ValueLayer(values)
        layers |= {f"error of {name}": ValueLayer(values - known_values(truth[name]))} if name in truth else {}
    return layers


def _has_labels(layout: Layout, path: Path, cloud: Cloud) -> bool:
    if field := layout.settings.label_field:
        return standard_names([field])[0] in cloud.fields
    return any(file.exists() for file in layout.companions(path)) or bool(layout.possible_codes(path))


def _is_labelled(truth: np.ndarray, trained: Trained) -> bool:
    """A raw tile may have the code for "unclassified" everywhere."""
    present = np.unique(truth[truth != IGNORED]).tolist()
    return bool(present) and present != trained.classes.labels(np.array([asprs.UNCLASSIFIED])).tolist()


def _attention(runner: Runner, path: Path, query: int) -> dict[str, Layer]:
    cloud, rows, by_block = attention_of_row(runner, path, query)
    layers: dict[str, Layer] = {}
    for block, weights in by_block.items():
        values = np.full(len(cloud.points), np.nan, np.float32)
        values[rows] = weights
        layers[f"attention of {block}"] = ValueLayer(values, (float(weights.min()), brightest_weight(weights)), True)
    return layers
