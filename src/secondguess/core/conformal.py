"""Split conformal prediction: from held-out rows' scores to a promise about new rows."""

import math

import numpy as np

from secondguess.core.metrics import Predictions
from secondguess.runtime.arrays import Floats, Mask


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
