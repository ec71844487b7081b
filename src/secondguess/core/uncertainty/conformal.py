"""From held-out rows to a promise about new ones: split conformal sets, and abstention."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from secondguess.core.scoring.metrics import Predictions
from secondguess.runtime.arrays import Codes, Floats, Mask


def conformal_bound(scores: Floats, coverage: float) -> float:
    """What a new row's score stays within, with at least this chance. Higher scores are worse.

    It is infinite if there are too few scores to tell.
    """
    rank = math.ceil(round((len(scores) + 1) * coverage, 9))
    return math.inf if rank > len(scores) else float(np.partition(scores, rank - 1)[rank - 1])


def least_probabilities(held_out: Predictions, coverage: float) -> Floats:
    """For each class, the probability that this share of its own rows will reach."""
    by_class = enumerate(held_out.probabilities.T)
    return -np.array([conformal_bound(-p[held_out.truth == y], coverage) for y, p in by_class])


def prediction_sets(probabilities: Floats, least: Floats, seen: Mask) -> Mask:
    """Of shape (rows, classes): whether the row's set holds the class."""
    return (probabilities >= least) & seen


# How sure it must be, from the held-out rows, that the error rate is within the target.
_CERTAINTY = 0.95


class Cutoff(NamedTuple):
    """Rows of less ``confidence`` are passed on. The shares are those of the rows that chose it."""

    confidence: float
    passed: float
    error: float


def confidences(probabilities: Floats, predictions: Codes) -> Floats:
    """Their probabilities, rounded, as the last digits depend on how BLAS groups the rows."""
    return probabilities[np.arange(len(predictions)), predictions].round(6)


def choose_cutoff(held_out: Predictions, rate: float) -> Cutoff:
    """The lowest that keeps the Clopper-Pearson bound on errors within ``rate``, if any does.

    Each row gives as much evidence as its weight.
    """
    levels, places = np.unique(
        -confidences(held_out.probabilities, held_out.predicted), return_inverse=True
    )
    n_kept = np.bincount(places, held_out.weights).cumsum()
    n_wrong = np.bincount(
        places, held_out.weights * (held_out.predicted != held_out.truth)
    ).cumsum()
    is_safe = betaincinv(n_wrong + 1, n_kept - n_wrong, _CERTAINTY) <= rate
    if not is_safe.any():
        return Cutoff(np.inf, 1.0, np.nan)
    last = np.flatnonzero(is_safe)[-1]
    confidence = 0.0 if is_safe[-1] else float(-levels[last])
    return Cutoff(confidence, 1 - n_kept[last] / n_kept[-1], n_wrong[last] / n_kept[last])
