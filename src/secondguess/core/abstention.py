"""Passing the least sure rows to a person, so that the rest are wrong less often."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from secondguess.core.metrics import Predictions
from secondguess.runtime.arrays import Codes, Floats

# How sure it must be, from the held-out rows, that the error rate is within the target.
_CERTAINTY = 0.95


class Cutoff(NamedTuple):
    """Rows of less ``confidence`` are passed on. The shares are those of the rows that chose it."""

    confidence: float
    passed: float
    error: float


def confidences(probabilities: Floats, answers: Codes) -> Floats:
    """Each answer's probability, rounded, as the last digits depend on how BLAS groups the rows."""
    return probabilities[np.arange(len(answers)), answers].round(6)


def choose_cutoff(held_out: Predictions, rate: float) -> Cutoff:
    """The lowest that keeps the Clopper-Pearson bound on errors within ``rate``, if any does."""
    levels, places = np.unique(
        -confidences(held_out.probabilities, held_out.answers), return_inverse=True
    )
    n_kept = np.bincount(places).cumsum()
    n_wrong = np.bincount(places, held_out.answers != held_out.truth).cumsum()
    is_safe = betaincinv(n_wrong + 1, n_kept - n_wrong, _CERTAINTY) <= rate
    if not is_safe.any():
        return Cutoff(np.inf, 1.0, np.nan)
    last = np.flatnonzero(is_safe)[-1]
    confidence = 0.0 if is_safe[-1] else float(-levels[last])
    return Cutoff(confidence, 1 - n_kept[last] / n_kept[-1], n_wrong[last] / n_kept[last])
