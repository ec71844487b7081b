"""Predicting a class whenever its probability reaches a threshold, and choosing that threshold."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.scoring.metrics import Metric, Predictions, find_metric
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError

THRESHOLD_METRICS = ("f1", "balanced_accuracy", "accuracy", "kappa", "mcc")
LEVEL_AIMS = ("precision", "recall", "top")
# A threshold that no probability reaches.
NEVER = 2.0
# The precision of fewer rows than this is mostly luck.
MIN_FLAGGED = 10
_QUANTILES = np.linspace(0, 1, 101)


class Choice(NamedTuple):
    """If the aim is out of reach, ``threshold`` is the one that comes nearest."""

    threshold: float
    is_reached: bool = True


def parse_threshold(given: Any) -> tuple[float | None, str | None, float | None]:
    """The probability; or else the aim that is to choose it, with the share to reach if any."""
    text = str(given)
    name, _, level = (part.strip().lower() for part in text.partition("="))
    if (probability := read_share(text)) is not None:
        return probability, None, None
    if name in LEVEL_AIMS and (share := read_share(level, allows_all=name != "top")) is not None:
        return None, name, share
    with suppress(OptionError):  # It would list metrics that choose no threshold.
        if (name := find_metric(text).name) in THRESHOLD_METRICS:
            return None, name, None
    raise OptionError(
        "--threshold must be a probability between 0 and 1, or one of "
        f"{', '.join(THRESHOLD_METRICS)}, or an aim such as precision=0.8, recall=0.9 or top=5%, "
        f"not {text!r}."
    )


def predictions_at(probabilities: Floats, positive: int, threshold: float | Floats) -> Codes:
    """The positive class from the threshold up, and below it the likeliest of the others."""
    others = probabilities.copy()
    others[:, positive] = -1
    reached = probabilities[:, positive] >= threshold
    return np.where(reached, positive, others.argmax(axis=1)).astype(np.int32)


def best_threshold(predictions: Predictions, positive: int, metric: Metric) -> float:
    """The threshold with the best score on these rows; of several, the middle one."""
    chances = predictions.probabilities[:, positive]
    candidates = _candidates(chances, predictions.truth == positive)
    # Rows that every candidate treats alike are merged, so each is scored on a few hundred.
    n_reached = np.searchsorted(candidates, chances, side="right")
    otherwise = predictions_at(predictions.probabilities, positive, np.inf)
    n_classes = predictions.probabilities.shape[1]
    shape = (len(candidates) + 1, n_classes, n_classes)
    keys = np.ravel_multi_index((n_reached, predictions.truth, otherwise), shape)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(kind, predictions.weights).astype(np.float64)
    merged = replace(predictions.take(first), weights=weights)
    predicted = (
        np.where(n_reached[first] > rank, positive, otherwise[first])
        for rank in range(len(candidates))
    )
    scores = np.array([metric.compute(replace(merged, predicted=each)) for each in predicted])
    scores = np.nan_to_num(metric.sign * scores, nan=-np.inf)
    best = np.flatnonzero(scores == scores.max())
    return float(candidates[best[len(best) // 2]])


def threshold_for_level(predictions: Predictions, positive: int, aim: str, level: float) -> Choice:
    """The threshold at which new rows should give this precision, recall or share flagged.

    Rows of equal probability are flagged together or not at all.
    """
    rows = predictions.take(predictions.weights > 0)
    chances, hits, alarms = rows.counts_above(positive)
    # In rows' worth of evidence, so that the margins do not depend on the scale of the weights.
    scale = rows.weights.sum() / (rows.weights**2).sum()
    hits, flagged = hits * scale, (hits + alarms) * scale
    if aim == "top":
        distances = np.abs(flagged / flagged[-1] - level)
        place = int(distances.argmin())
        is_reached = distances[place] <= max(level / 4, 1 / flagged[-1])
    elif aim == "recall":
        # A new row of the class is as likely to fall at any rank among these, hence the 1.
        place = int(np.argmax(hits >= min(level * (hits[-1] + 1), hits[-1])))
        is_reached = hits[-1] > 0
    else:
        # The last of many noisy precisions to reach a level flatters, hence half a standard error.
        cautious = (hits - 0.5 * np.sqrt(flagged * level * (1 - level))) / flagged
        cautious[flagged < min(MIN_FLAGGED, flagged[-1])] = -np.inf
        is_reached = cautious.max() >= level
        enough = cautious >= min(level, cautious.max())
        place = int(np.argmax(enough & (hits == hits[enough].max())))
    below = chances[place + 1] if place + 1 < len(chances) else 0.0
    return Choice(_round_between(float(below), float(chances[place])), bool(is_reached))


def _round_between(low: float, high: float) -> float:
    """A short number above ``low`` and at most ``high``, near the middle."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(3, 17))
    return next((x for x in rounded if low < x <= high), high)


def read_share(text: str, allows_all: bool = False) -> float | None:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return share if 0 < share < 1 or (allows_all and share == 1) else None


def _candidates(chances: Floats, is_positive: np.ndarray) -> Floats:
    """Percentiles within each side, since those of all rows would pass over a rare class."""
    sides = [side for side in (chances[is_positive], chances[~is_positive]) if len(side)]
    levels = np.concatenate([_QUANTILES, *(np.quantile(side, _QUANTILES) for side in sides)])
    return np.unique([float(f"{level:.4g}") for level in levels if level > 0])
