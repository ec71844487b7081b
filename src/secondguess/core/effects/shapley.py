"""What every method of finding Shapley values gives, and the usual rows that it compares with."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import exprel, log_softmax, softmax

from secondguess.core.estimators.text_profile import with_scores
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.parallel import random_generator
from secondguess.table.table import Table

BACKGROUND_ROWS = 100
_CANDIDATE_ROWS = 2000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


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


def outputs_in_use(model: TableModel) -> Mask:
    """Those of the classes that were seen, or a regressor's one."""
    return getattr(model, "seen_classes_", np.ones(1, bool))


def typical_rows(model: TableModel, rows: Table, size: int = BACKGROUND_ROWS) -> Table:
    """Rows at even steps through the model's predictions, whose mean is then that of all."""
    rows = rows.take(random_generator(0).permutation(len(rows))[:_CANDIDATE_ROWS])
    rows = with_scores(rows, model._text_readers())
    outputs = model._outputs_encoded(rows)
    highest = (outputs.max(axis=1) / (np.abs(outputs).max() or 1)).round(6 + 3 * model._is_numeric)
    order = np.lexsort([highest, outputs.round(6).argmax(axis=1)])
    size = min(size, len(rows))
    return rows.take(order[((np.arange(size) + 0.5) * len(rows) / size).astype(np.intp)])


def scattered(size: int) -> Indices:
    """An order of the positions up to ``size``, of which any first few are spread over all."""
    return np.argsort(np.argsort((0.5 + _GOLDEN_RATIO * np.arange(size)) % 1))
