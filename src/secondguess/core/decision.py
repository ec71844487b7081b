"""Answering a rare class whenever its probability reaches a threshold, and choosing that."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.core.metrics import Metric, Predictions
from secondguess.runtime.arrays import Codes, Floats

_QUANTILES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Decision:
    """The class of interest, and the probability from which it is the answer, if one is set.

    ``costs`` are those of a miss and of a false alarm, if they chose the threshold.
    """

    positive: int
    threshold: float | None = None
    costs: tuple[float, float] | None = None


def answers_at(probabilities: Floats, positive: int, threshold: float | Floats) -> Codes:
    """The positive class from the threshold up, and below it the likeliest of the others."""
    others = probabilities.copy()
    others[:, positive] = -1
    reached = probabilities[:, positive] >= threshold
    return np.where(reached, positive, others.argmax(axis=1)).astype(np.int32)


def cost_metric(positive: int, miss: float, false_alarm: float) -> Metric:
    def cost(predictions: Predictions) -> float:
        confusion = predictions.confusion
        hits = confusion[positive, positive]
        misses, alarms = confusion[positive].sum() - hits, confusion[:, positive].sum() - hits
        return float((miss * misses + false_alarm * alarms) / confusion.sum())

    return Metric("cost", "cost per row", cost, sign=-1)


def best_threshold(predictions: Predictions, positive: int, metric: Metric) -> float:
    """The threshold with the best score on these rows; of several, the middle one."""
    chances = predictions.probabilities[:, positive]
    candidates = _candidates(chances, predictions.truth == positive)
    # Rows that every candidate treats alike are merged, so each is scored on a few hundred.
    n_reached = np.searchsorted(candidates, chances, side="right")
    otherwise = answers_at(predictions.probabilities, positive, np.inf)
    n_classes = predictions.probabilities.shape[1]
    shape = (len(candidates) + 1, n_classes, n_classes)
    keys = np.ravel_multi_index((n_reached, predictions.truth, otherwise), shape)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(kind, predictions.weights).astype(np.float64)
    merged = replace(predictions.take(first), weights=weights)
    answers = (
        np.where(n_reached[first] > rank, positive, otherwise[first])
        for rank in range(len(candidates))
    )
    scores = np.array([metric.compute(replace(merged, answers=each)) for each in answers])
    scores = np.nan_to_num(metric.sign * scores, nan=-np.inf)
    best = np.flatnonzero(scores == scores.max())
    return float(candidates[best[len(best) // 2]])


def _candidates(chances: Floats, is_positive: np.ndarray) -> Floats:
    """Percentiles within each side, since those of all rows would pass over a rare class."""
    sides = [side for side in (chances[is_positive], chances[~is_positive]) if len(side)]
    levels = np.concatenate([_QUANTILES, *(np.quantile(side, _QUANTILES) for side in sides)])
    return np.unique([float(f"{level:.4g}") for level in levels if level > 0])
