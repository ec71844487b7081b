"""What every way of finding Shapley values gives, whatever the model's outputs are."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from secondguess.runtime.arrays import Floats
from secondguess.table.table import Table


class Shapley(NamedTuple):
    """Of shape (rows, columns, outputs). ``errors`` are 95% margins, and zero if exact."""

    values: Floats
    errors: Floats

    @classmethod
    def exact(cls, values: Floats) -> "Shapley":
        return cls(values, np.zeros_like(values))


class Method(Protocol):
    """A row's values add up to its outputs less ``baseline``, their mean on the background.

    They depend on no other row.
    """

    baseline: Floats
    # Whether the outputs are scores that a softmax turns into probabilities.
    is_log_odds: bool

    def __call__(self, table: Table) -> Shapley: ...


def as_probabilities(values: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """Effects on scores as effects on their softmax, which add up exactly; and its baseline.

    A probability's change is its logarithm's change times the logarithmic mean of its two ends.
    With two classes, that only rescales a row's effects.
    """
    start, end = log_softmax(baseline), log_softmax(baseline + values.sum(axis=1), axis=1)
    means = (np.exp(np.maximum(start, end)) * exprel(-np.abs(end - start)))[:, None]
    shared = (means * values).sum(axis=2, keepdims=True) / means.sum(axis=2, keepdims=True)
    return means * (values - shared), softmax(baseline)
