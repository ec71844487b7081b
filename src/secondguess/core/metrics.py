"""Scores of predictions against the truth. Every one counts rows by their weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import OptionError, suggestion

# One confident mistake would otherwise outweigh all the other rows.
PROBABILITY_FLOOR = 0.001


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers beside the true classes, both as positions among the declared classes.

    Precision, recall, F1 and AUC are those of the ``positive`` class if there is one, and
    otherwise the plain mean over the classes that occur in ``truth``.
    """

    truth: Codes
    answers: Codes
    probabilities: Floats
    weights: Floats
    positive: int | None = None

    def take(self, rows: Indices | Mask) -> "Predictions":
        arrays = ("truth", "answers", "probabilities", "weights")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    @cached_property
    def confusion(self) -> Floats:
        """Weights of shape (true class, answered class)."""
        n = self.probabilities.shape[1]
        pairs = self.truth.astype(np.intp) * n + self.answers
        return np.bincount(pairs, self.weights, n * n).astype(np.float64).reshape(n, n)

    @property
    def scored_classes(self) -> Indices:
        """The positive class, or all of them; but never one that has no rows here."""
        present = np.flatnonzero(self.confusion.sum(axis=1))
        return present if self.positive is None else present[present == self.positive]


def accuracy(predictions: Predictions) -> float:
    return float(predictions.confusion.trace() / predictions.confusion.sum())


def balanced_accuracy(predictions: Predictions) -> float:
    return recall(replace(predictions, positive=None))


def log_loss(predictions: Predictions) -> float:
    of_truth = predictions.probabilities[np.arange(len(predictions.truth)), predictions.truth]
    losses = -np.log(np.maximum(of_truth, PROBABILITY_FLOOR))
    return float(np.average(losses, weights=predictions.weights))


def kappa(predictions: Predictions) -> float:
    shares = predictions.confusion / predictions.confusion.sum()
    by_chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return 1.0 if by_chance >= 1 else float((shares.trace() - by_chance) / (1 - by_chance))


def precision(predictions: Predictions) -> float:
    return _share_right(predictions, predictions.confusion.sum(axis=0))


def recall(predictions: Predictions) -> float:
    return _share_right(predictions, predictions.confusion.sum(axis=1))


def f1(predictions: Predictions) -> float:
    confusion = predictions.confusion
    return _share_right(predictions, (confusion.sum(axis=0) + confusion.sum(axis=1)) / 2)


def auc(predictions: Predictions) -> float:
    """The chance that a row of a class gets more of its probability than a row of the rest."""
    if np.count_nonzero(predictions.confusion.sum(axis=1)) < 2:
        return np.nan
    areas = []
    for code in predictions.scored_classes:
        _, level = np.unique(predictions.probabilities[:, code], return_inverse=True)
        inside = np.bincount(level, predictions.weights * (predictions.truth == code))
        outside = np.bincount(level, predictions.weights * (predictions.truth != code))
        beaten = np.cumsum(outside) - outside / 2
        areas.append((inside / inside.sum()) @ (beaten / outside.sum()))
    return float(np.mean(areas)) if areas else np.nan


def _share_right(predictions: Predictions, totals: Floats) -> float:
    """The mean over classes of right answers / total, counting 0 where the total is 0."""
    classes = predictions.scored_classes
    right, totals = predictions.confusion.diagonal()[classes], totals[classes]
    return float(np.mean(right / np.where(totals > 0, totals, 1))) if len(classes) else np.nan


@dataclass(frozen=True)
class Metric:
    """``compute`` gives NaN where the rows cannot define the score, as AUC for a single class."""

    name: str
    title: str
    compute: Callable[[Predictions], float]
    is_share: bool = False
    is_per_class: bool = False
    # 1 where more is better, and -1 where less is.
    sign: int = 1


METRICS = {
    metric.name: metric
    for metric in [
        Metric("accuracy", "accuracy", accuracy, is_share=True),
        Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy, is_share=True),
        Metric("log_loss", "log loss", log_loss, sign=-1),
        Metric("kappa", "kappa", kappa),
        Metric("precision", "precision", precision, is_share=True, is_per_class=True),
        Metric("recall", "recall", recall, is_share=True, is_per_class=True),
        Metric("f1", "F1", f1, is_per_class=True),
        Metric("auc", "AUC", auc, is_per_class=True),
    ]
}
_SCIKIT_LEARN_NAMES = {"roc_auc": "auc", "neg_log_loss": "log_loss"}


def find_metric(name: object) -> Metric:
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    key = _SCIKIT_LEARN_NAMES.get(key, key)
    if key not in METRICS:
        raise OptionError(
            f"There is no metric {name!r}.{suggestion(key, METRICS)} "
            f"The metrics are {', '.join(METRICS)}."
        )
    return METRICS[key]
