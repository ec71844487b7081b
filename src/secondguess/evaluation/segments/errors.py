"""Each row's error and the error to expect of it, and tests of whether some rows have too much."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import betainc, expit, gammaln, kl_div, logit, rel_entr, softmax

from secondguess.core.splitting.folds import design_effect, effective_rows
from secondguess.evaluation.scores.intervals import wilson
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask

# The factor by which errors must exceed those expected, to be much worse.
MUCH_WORSE = 1.3
# The same for a bias, which grows smoothly towards a range's end more often than it jumps.
_MUCH_FURTHER = 2.0
# Probabilities are often rounded, so a zero makes no mistake impossible.
LEAST_CHANCE = 1e-4
# In standard deviations. No single row may make a segment.
_FARTHEST = 4.0


@dataclass(frozen=True, eq=False)
class RowErrors(ABC):
    """One kind of error. Both figures are 0 where it is not ``possible``, and none is expected to
    be negative. Each row counts by its weight.

    A subclass says how errors vary by chance. The search needs nothing else of the target.
    """

    name: str
    possible: Mask
    observed: Floats
    expected: Floats
    weights: Floats

    @abstractmethod
    def surprise(self, rows: Floats, observed: Floats, expected: Floats) -> Floats:
        """The log-likelihood ratio of each total against the one expected; 0 if it is no more."""

    @abstractmethod
    def _tolerated(self, inside: Mask) -> Floats:
        """For these rows, the expected errors that would be ``MUCH_WORSE`` than those observed."""

    def take(self, rows: Indices | Mask) -> Self:
        arrays = ("possible", "observed", "expected", "weights")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def tally(self, among: Mask) -> Floats:
        """A count of rows, their total error, and the total to be expected of them."""
        figures = (self.possible, self.observed, self.expected)
        return np.array([(self.weights[among] * figure[among]).sum() for figure in figures])

    def effective(self, among: Mask) -> Floats:
        """The tally of as many rows of one weight as would tell as much (Kish)."""
        return self.tally(among) / typical_weight(self.weights[among & self.possible])

    @property
    def excess(self) -> Floats:
        return self.weights * (self.observed - self.expected)

    def for_search(self) -> Self:
        """With weights that count independent rows."""
        return replace(self, weights=self.weights / typical_weight(self.weights))

    def tolerating(self, firsts: Iterable["RowErrors"], inside: Mask) -> Self:
        """Expecting so much of these rows that only a part would stand out which is much worse
        than the whole, by each of these kinds as they were at first.
        """
        raised = self.expected.copy()
        for first in firsts:
            _, observed, expected = first.tally(inside)
            if observed > expected:
                here = inside & first.possible
                raised[here] = np.maximum(raised[here], first._tolerated(here))
        return replace(self, expected=raised * self.possible)


@dataclass(frozen=True, eq=False)
class Mistakes(RowErrors):
    """Errors that are made or not, so that what is expected of a row is a probability."""

    @classmethod
    def evenly_spread(cls, name: str, made: Mask | Floats, weights: Floats | None = None) -> Self:
        """As if every row had the same chance."""
        observed = made.astype(np.float64)
        weights = np.ones(len(made)) if weights is None else weights
        anywhere = cls(name, np.ones(len(made), bool), observed, observed, weights)
        return anywhere.with_chances(np.full(len(made), np.average(observed, weights=weights)))

    def with_chances(self, chances: Floats) -> Self:
        return replace(self, expected=chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE) * self.possible)

    def surprise(self, rows: Floats, observed: Floats, expected: Floats) -> Floats:
        right = np.maximum(rows - observed, 0)  # Sums of weights are rounded.
        ratio = rel_entr(observed, expected) + rel_entr(right, rows - expected)
        return np.where(observed > expected, ratio, 0.0)

    def _tolerated(self, inside: Mask) -> Floats:
        rows, made, _ = self.tally(inside)
        rate = MUCH_WORSE * made / (MUCH_WORSE * made + rows - made)
        if rate >= 1 - LEAST_CHANCE:
            return np.ones(inside.sum())
        log_odds, shares = logit(self.expected[inside]), self.weights[inside] / rows
        shift = optimize.brentq(lambda shift: shares @ expit(log_odds + shift) - rate, -1, 50)
        # A fault may raise every row's odds alike, or give every row the same chance.
        return np.maximum(expit(log_odds + shift), rate)


@dataclass(frozen=True, eq=False)
class Deviations(RowErrors):
    """Signed errors that vary by about 1. They are raised by a constant, so none is negative."""

    @classmethod
    def beyond(cls, name: str, deviations: Floats, usual: float = 0.0) -> Self:
        observed = _FARTHEST + (deviations - usual).clip(-_FARTHEST, _FARTHEST)
        everywhere = np.ones(len(observed), bool)
        return cls(name, everywhere, observed, _FARTHEST * everywhere, 1.0 * everywhere)

    def surprise(self, rows: Floats, observed: Floats, expected: Floats) -> Floats:
        return np.maximum(observed - expected, 0) ** 2 / (2 * np.maximum(rows, 1))

    def _tolerated(self, inside: Mask) -> Floats:
        rows, observed, expected = self.tally(inside)
        return self.expected[inside] + _MUCH_FURTHER * (observed - expected) / rows


@dataclass(frozen=True, eq=False)
class Ratios(Deviations):
    """Amounts over their predictions, mirrored about 1 if the ``sign`` is -1. The weights are the
    predictions, in the unit in which totals vary as counts do.
    """

    sign: int = 1

    def surprise(self, rows: Floats, observed: Floats, expected: Floats) -> Floats:
        actual = np.maximum(rows + self.sign * np.maximum(observed - expected, 0), 0)
        return np.asarray(kl_div(actual, np.maximum(rows, LEAST_CHANCE)))

    def for_search(self) -> Self:
        return self


def typical_weight(weights: Floats) -> float:
    """The total, over the number of equal rows that would tell as much."""
    return float(weights @ weights / weights.sum()) if len(weights) else 1.0


def excess_p_value(mistakes: Mistakes, inside: Mask, groups: Codes | None) -> float:
    """The one-sided binomial test of more mistakes inside than their chances predict."""
    effect = design_effect(mistakes.excess * inside, groups)
    rows, made, expected = mistakes.effective(inside) / effect
    return float(betainc(made, rows - made + 1, expected / rows)) if made else 1.0


def contrast_p_value(mistakes: Mistakes, inside: Mask, groups: Codes | None) -> float:
    """The one-sided test of a greater excess inside than outside."""
    within, outside = mistakes.effective(inside), mistakes.effective(~inside)
    if not within[1] or not outside[0]:
        return 1.0
    share = within[0] / (within[0] + outside[0])
    effect = design_effect(mistakes.excess * (inside - share), groups)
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
    cells = np.maximum(cells, 0)  # Sums of weights are rounded.
    moved = np.arange(-int(cells[:2].min()), int(cells[2:].min()) + 1)
    tables = cells + np.outer(moved, [1, 1, -1, -1])
    chances = softmax(moved * log_odds - gammaln(tables + 1).sum(axis=1))
    return min(float(chances[moved >= 0].sum()), 1.0)


def independent_rows(made: Floats, weights: Floats, groups: Codes | None) -> float:
    """How many independent rows would measure this rate as well."""
    n_rows = min(effective_rows(weights), len(made))
    if groups is not None and (made.all() or not made.any()):
        return float(min(len(np.unique(groups)), n_rows))
    excess = weights * (made - np.average(made, weights=weights))
    return float(n_rows / design_effect(excess, groups))


def rate_interval(made: Floats, weights: Floats, groups: Codes | None) -> tuple[float, float]:
    """Wilson's 95% interval for the rate of mistakes."""
    interval = wilson(np.average(made, weights=weights), independent_rows(made, weights, groups))
    return max(float(interval.low), 0.0), min(float(interval.high), 1.0)
