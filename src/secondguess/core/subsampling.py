"""Samples of rows and columns, and how members are fitted on them."""

from numbers import Integral
from typing import Any

import numpy as np

from secondguess.core.members import takes_weights
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import CLASSIFIER, Rule, number, whole
from secondguess.table.examples import Examples

COUNT_OR_SHARE = Rule(
    "a count of at least 1, or a share above 0 and at most 1.0",
    (whole(1) | number(above=0, at_most=1)).accepts,
)


def how_many(count_or_share: float, available: int) -> int:
    """A whole number is a count, and 1.0 is all. At least one, and no more than there are."""
    wanted = count_or_share if isinstance(count_or_share, Integral) else count_or_share * available
    return max(min(int(wanted + 1e-9), available), 1)


def require_rows_left_out(bootstrap: bool, max_samples: float) -> None:
    if not bootstrap and max_samples == 1 and not isinstance(max_samples, Integral):
        raise OptionError(
            "oob_score needs rows that a member does not see. "
            "Set bootstrap=True, or max_samples below 1.0."
        )


def weighs_rows(model: Any) -> bool:
    """Whether a model takes row weights, and so does every classifier within it."""
    inner = [value for value in model.get_params().values() if CLASSIFIER.accepts(value)]
    return all(map(takes_weights, [model, *inner]))


def draw_by_weight(
    examples: Examples, size: int, random: np.random.Generator, replace: bool = True
) -> Indices:
    """Rows whose chance of being drawn stands in for their weight."""
    chances = examples.weights / examples.weights.max()
    return np.sort(random.choice(len(examples), size, replace, chances / chances.sum()))


def unweighted(examples: Examples, rows: Indices) -> Examples:
    return examples.take(rows).with_weights(np.ones(len(rows)))
