"""Samples of rows and columns, for ensemble members, and out-of-bag scores."""

from numbers import Integral
from typing import Any

import numpy as np

from secondguess.core.estimators.outside import weight_parameter
from secondguess.core.scoring.regression_metrics import numeric_predictions, r2
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import OptionError, counted, notice
from secondguess.runtime.options import CLASSIFIER, REGRESSOR, Rule, number, whole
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
    """Whether a model takes row weights, and so does every model within it."""
    inner = [
        value for value in model.get_params().values() if (CLASSIFIER | REGRESSOR).accepts(value)
    ]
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


def score_out_of_bag(
    sums: Floats, examples: Examples, n_votes: Floats | None = None
) -> tuple[Floats, float]:
    """From each row's summed outputs: their means (NaN if it has none), and the accuracy or R².

    Probabilities add up to their own ``n_votes``.
    """
    totals = sums.sum(axis=1) if n_votes is None else n_votes
    judged, means = totals > 0, sums / np.where(totals > 0, totals, np.nan)[:, None]
    if not judged.all():
        notice(
            f"The out-of-bag score leaves out {counted((~judged).sum(), 'row')} that every "
            "member learned from. Raise n_estimators to include them."
        )
    if not judged.any():
        return means, np.nan
    truth, weights = examples.y[judged], examples.weights[judged]
    if examples.is_numeric:
        return means, r2(numeric_predictions(truth, means[judged, 0], weights))
    return means, float(np.average(sums[judged].argmax(axis=1) == truth, weights=weights))


def forget_out_of_bag(model: object) -> None:
    """So that a fit without ``oob_score`` shows none of an earlier fit's figures."""
    for name in ["oob_score_", "oob_decision_function_", "oob_prediction_", "oob_importances_"]:
        vars(model).pop(name, None)
