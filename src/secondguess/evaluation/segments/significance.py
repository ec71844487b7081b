"""Tests of whether some rows have too large errors. Rows of one group are not independent."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import betainc, gammaln, logit, softmax

from secondguess.core.design_effect import design_effect
from secondguess.evaluation.scores.intervals import wilson
from secondguess.evaluation.segments.errors import Mistakes
from secondguess.runtime.arrays import Codes, Floats, Mask


def excess_p_value(mistakes: Mistakes, inside: Mask, groups: Codes | None) -> float:
    """The one-sided binomial test of more mistakes inside than their chances predict."""
    effect = design_effect((mistakes.observed - mistakes.expected) * inside, groups)
    rows, made, expected = mistakes.tally(inside) / effect
    return float(betainc(made, rows - made + 1, expected / rows)) if made else 1.0


def contrast_p_value(mistakes: Mistakes, inside: Mask, groups: Codes | None) -> float:
    """The one-sided test of a greater excess inside than outside."""
    within, outside = mistakes.tally(inside), mistakes.tally(~inside)
    if not within[1] or not outside[0]:
        return 1.0
    share = within[0] / (within[0] + outside[0])
    effect = design_effect((mistakes.observed - mistakes.expected) * (inside - share), groups)
    log_odds = logit(within[2] / within[0]) - logit(outside[2] / outside[0])
    return fisher_p_value(within[:2] / effect, outside[:2] / effect, log_odds)


def excess_log_odds(rows: float, made: float, expected: float) -> float:
    """By how much the log-odds of a mistake exceed those expected."""
    return float(logit(made / rows) - logit(expected / rows)) if made else -np.inf


def fisher_p_value(first: Floats, second: Floats, log_odds: float = 0.0) -> float:
    """Fisher's exact test that the first's odds of a mistake exceed the second's by over
    ``log_odds``. Each is a count of rows and of mistakes, which need not be whole.
    """
    cells = np.array([first[1], second[0] - second[1], first[0] - first[1], second[1]])
    moved = np.arange(-int(cells[:2].min()), int(cells[2:].min()) + 1)
    tables = cells + np.outer(moved, [1, 1, -1, -1])
    chances = softmax(moved * log_odds - gammaln(tables + 1).sum(axis=1))
    return min(float(chances[moved >= 0].sum()), 1.0)


def independent_rows(made: Floats, groups: Codes | None) -> float:
    """How many independent rows would measure this rate as well."""
    if groups is not None and (made.all() or not made.any()):
        return float(len(np.unique(groups)))
    return len(made) / design_effect(made - made.mean(), groups)


def rate_interval(made: Floats, groups: Codes | None = None) -> tuple[float, float]:
    """Wilson's 95% interval for the rate of mistakes."""
    interval = wilson(made.mean(), independent_rows(made, groups))
    return max(float(interval.low), 0.0), min(float(interval.high), 1.0)


class Mean(NamedTuple):
    """``freedom`` is the degrees of freedom of the standard error."""

    mean: float
    standard_error: float
    freedom: int

    @classmethod
    def of(cls, values: Floats, groups: Codes | None = None) -> "Mean":
        parts = values - values.mean()
        if groups is not None:
            parts = np.bincount(np.unique(groups, return_inverse=True)[1], parts)
        if len(parts) < 2:
            return cls(float(values.mean()), np.inf, 1)
        error = np.sqrt(parts @ parts * len(parts) / (len(parts) - 1)) / len(values)
        return cls(float(values.mean()), float(error), len(parts) - 1)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = float(stats.t.ppf((1 + level) / 2, self.freedom)) * self.standard_error
        return self.mean - reach, self.mean + reach
