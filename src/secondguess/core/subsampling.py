"""Samples of rows and columns, for ensemble members, and out-of-bag scores."""

from numbers import Integral
from typing import Any

import numpy as np

from secondguess.core.adapter import weight_parameter
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import OptionError, counted, notice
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


def takes_row_weights(model: Any) -> bool:
    """Whether a model takes row weights, and so does every classifier within it."""
    inner = [value for value in model.get_params().values() if CLASSIFIER.accepts(value)]
    return all(map(weight_parameter, [model, *inner]))


def draw_by_weight(
    examples: Examples, size: int, random: np.random.Generator, replace: bool = True
) -> Indices:
    """Rows whose chance of being drawn stands in for their weight."""
    chances = examples.weights / examples.weights.max()
    return np.sort(random.choice(len(examples), size, replace, chances / chances.sum()))


def group_positions(examples: Examples) -> Indices | None:
    """Each row's group, numbered from 0, if there are several. Samples then take whole groups."""
    if examples.groups is None or not np.ptp(examples.groups):
        return None
    return np.unique(examples.groups, return_inverse=True)[1]


def draw_groups(
    group_of: Indices, n_rows: int, replace: bool, random: np.random.Generator
) -> Indices:
    """How often each row is drawn, in whole groups that have about ``n_rows`` rows in all."""
    n_groups = int(group_of.max()) + 1
    drawn = random.choice(n_groups, how_many(n_rows / len(group_of), n_groups), replace)
    return np.bincount(drawn, minlength=n_groups)[group_of]


def require_no_times(examples: Examples) -> None:
    if examples.times is not None:
        raise OptionError(
            "oob_score would score rows by members that learned from later ones. With time, leave "
            "it out, and take the score from train or compare."
        )


def unweighted(examples: Examples, rows: Indices) -> Examples:
    return examples.take(rows).with_weights(np.ones(len(rows)))


def score_out_of_bag(sums: Floats, examples: Examples) -> tuple[Floats, float]:
    """From each row's summed probabilities: their means (NaN if it has none), and the accuracy."""
    totals = sums.sum(axis=1, keepdims=True)
    judged = totals[:, 0] > 0
    if not judged.all():
        notice(
            f"The out-of-bag score leaves out {counted((~judged).sum(), 'row')} that every "
            "member learned from. Raise n_estimators to include them."
        )
    right = sums.argmax(axis=1) == examples.y
    score = np.average(right[judged], weights=examples.weights[judged]) if judged.any() else np.nan
    return sums / np.where(totals > 0, totals, np.nan), float(score)


def forget_out_of_bag(model: object) -> None:
    """So that a fit without ``oob_score`` shows none of an earlier fit's figures."""
    for name in ["oob_score_", "oob_decision_function_", "oob_importances_"]:
        vars(model).pop(name, None)
