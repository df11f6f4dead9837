"""Precision, recall, average precision (AP) and panoptic quality (Kirillov et al., 2019) of predicted instances.

A prediction matches a true instance of its class if their intersection over union (IoU) is above a threshold.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.geometry.downsample import majority_by_sorting
from sparse_nonlocal.tasks.meter import Metrics

AP_THRESHOLDS = np.arange(50, 100, 5) / 100  # as in COCO


class Matches(NamedTuple):
    """What the scores need to know of one scene, or of several.

    Attributes:
        true_labels: The class of each true instance.
        labels: The class of each predicted instance.
        confidences: The confidence of each predicted instance.
        ious: Each predicted instance's highest IoU with a true instance of its class.
        stuff: For each class, `[classes, 4]`: the sum of the matches' IoUs, and the numbers of matches, of false
            segments and of missed segments. A segment is all points of the class in a scene that are in no instance.
    """

    true_labels: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray
    ious: np.ndarray
    stuff: np.ndarray


def match(
    true_ids: np.ndarray,
    true_labels: np.ndarray,
    ids: np.ndarray,
    labels: np.ndarray,
    confidences: np.ndarray,
    classes: int,
) -> Matches:
    """Compare one scene's instances. All arrays are `[rows]`, and an id of 0 means no instance.

    A row whose true id or label is negative is not scored, and neither is a prediction that mostly has such rows.
    """
    is_scored = (true_ids >= 0) & (true_labels >= 0)
    ids = np.where(np.bincount(ids, is_scored)[ids] * 2 >= np.bincount(ids)[ids], ids, 0)
    true_ids, true_labels, ids, labels, confidences = (
        values[is_scored] for values in (true_ids, true_labels, ids, labels, confidences)
    )
    stuff = _stuff(np.where(true_ids == 0, true_labels, -1), np.where(ids == 0, labels, -1), classes)
    (true_ids, true_sizes, of_true), (ids, sizes, of_found) = _instances(true_ids, true_labels), _instances(ids, labels)
    both = (true_ids >= 0) & (ids >= 0)
    pairs, shared = np.unique(ids[both] * len(true_sizes) + true_ids[both], return_counts=True)
    found, true = np.divmod(pairs, max(len(true_sizes), 1))
    best, scores = np.zeros(len(sizes)), np.zeros(len(sizes))
    np.maximum.at(best, found, shared / (sizes[found] + true_sizes[true] - shared) * (of_found[found] == of_true[true]))
    scores[ids[ids >= 0]] = confidences[ids >= 0]
    return Matches(of_true, of_found, scores, best, stuff)


def _instances(ids: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's instance, counted from 0 or else -1, and each instance's number of rows and commonest label."""
    numbers, rows = np.full(len(ids), -1), ids > 0
    _, numbers[rows], sizes = np.unique(ids[rows], return_inverse=True, return_counts=True)
    return numbers, sizes, majority_by_sorting(labels[rows], numbers[rows])


def _stuff(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    true, found, shared = (
        np.bincount(labels[labels >= 0], minlength=classes) for labels in (truth, predicted, truth[truth == predicted])
    )
    ious = shared / (true + found - shared).clip(min=1)
    hits = ious > 0.5
    return np.column_stack([ious * hits, hits, (found > 0) & ~hits, (true > 0) & ~hits])


def joined(scenes: Sequence[Matches], classes: int) -> Matches:
    """Pool the matches of several scenes."""
    empty = Matches(*[np.zeros(0)] * 4, stuff=np.zeros((classes, 4)))  # type: ignore[misc]
    *lists, stuff = zip(empty, *scenes, strict=True)
    return Matches(*map(np.concatenate, lists), stuff=np.sum(stuff, 0))  # type: ignore[misc]


def instance_scores(matches: Matches, names: Sequence[str]) -> Metrics:
    """The scores over all instances, and for each of the classes `names`. Without names, all are of one class.

    Precision, recall and F1 pool the instances of all classes. AP and panoptic quality are means over the classes.
    """
    rows = [_of_class(matches, label, bool(names)) for label in range(max(len(names), 1))]
    metrics = _detection(matches.ious, len(matches.true_labels))
    for key in ("ap", "ap50", "pq", "sq", "rq"):
        values = [row[key] for row in rows if row.get(key) is not None]
        metrics[key] = _ratio(sum(values), len(values))
    return metrics | ({"per_class": dict(zip(names, rows, strict=True))} if names else {})


def _of_class(matches: Matches, label: int, has_classes: bool) -> Metrics:
    """A class that has points but no true instance is stuff, such as the ground, and has one segment in a scene."""
    count, rows = int(np.count_nonzero(matches.true_labels == label)), matches.labels == label
    ious, (total, hits, false, missed) = matches.ious[rows], matches.stuff[label]
    metrics = _detection(ious, count)
    if count or not (has_classes and hits + missed):
        total, hits = ious[ious > 0.5].sum(), np.count_nonzero(ious > 0.5)
        false, missed = len(ious) - hits, count - hits
    precisions = [average_precision(ious > least, matches.confidences[rows], count) for least in AP_THRESHOLDS]
    metrics |= {"ap": float(np.mean(precisions)), "ap50": precisions[0]} if count else {"ap": None, "ap50": None}
    segments = hits + (false + missed) / 2
    quality = {"pq": _ratio(total, segments), "sq": float(total / max(hits, 1)), "rq": _ratio(hits, segments)}
    return metrics | (quality if segments else dict.fromkeys(quality))


def _detection(ious: np.ndarray, count: int) -> Metrics:
    hits = int(np.count_nonzero(ious > 0.5))
    return {
        "precision": _ratio(hits, len(ious)),
        "recall": _ratio(hits, count),
        "f1": _ratio(2 * hits, len(ious) + count),
        "true_instances": count,
        "predicted_instances": len(ious),
    }


def average_precision(is_match: np.ndarray, confidences: np.ndarray, count: int) -> float:
    """The area under the envelope of precision against recall, for `count` true instances.

    Predictions of equal confidence enter together, so that their order does not matter.
    """
    ranks = np.unique(-confidences, return_inverse=True)[1]
    hits, predictions = np.bincount(ranks, is_match), np.bincount(ranks)
    envelope = np.maximum.accumulate((hits.cumsum() / predictions.cumsum())[::-1])[::-1]
    return float((hits * envelope).sum() / max(count, 1))


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
