"""What the search knows of a model: each row's error, and the error to be expected of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, rel_entr

from secondguess.runtime.arrays import Floats, Indices, Mask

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
    """One kind of error. Neither figure is negative, and both are 0 where it is not ``possible``.

    A subclass says how errors vary by chance. The search needs nothing else of the target.
    """

    name: str
    possible: Mask
    observed: Floats
    expected: Floats

    @staticmethod
    @abstractmethod
    def surprise(rows: Floats, observed: Floats, expected: Floats) -> Floats:
        """The log-likelihood ratio of each total against the one expected; 0 if it is no more."""

    @abstractmethod
    def _tolerated(self, inside: Mask) -> Floats:
        """For these rows, the expected errors that would be ``MUCH_WORSE`` than those observed."""

    def take(self, rows: Indices | Mask) -> Self:
        return type(self)(self.name, self.possible[rows], self.observed[rows], self.expected[rows])

    def tally(self, among: Mask) -> Floats:
        """A count of rows, their total error, and the total to be expected of them."""
        figures = (self.possible, self.observed, self.expected)
        return np.array([figure[among].sum() for figure in figures], np.float64)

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
    def evenly_spread(cls, name: str, made: Mask | Floats) -> Self:
        """As if every row had the same chance."""
        observed = made.astype(np.float64)
        anywhere = cls(name, np.ones(len(made), bool), observed, observed)
        return anywhere.with_chances(np.full(len(made), observed.mean()))

    def with_chances(self, chances: Floats) -> Self:
        return replace(self, expected=chances.clip(LEAST_CHANCE, 1 - LEAST_CHANCE) * self.possible)

    @staticmethod
    def surprise(rows: Floats, observed: Floats, expected: Floats) -> Floats:
        ratio = rel_entr(observed, expected) + rel_entr(rows - observed, rows - expected)
        return np.where(observed > expected, ratio, 0.0)

    def _tolerated(self, inside: Mask) -> Floats:
        rows, made, _ = self.tally(inside)
        rate = MUCH_WORSE * made / (MUCH_WORSE * made + rows - made)
        if rate >= 1 - LEAST_CHANCE:
            return np.ones(int(rows))
        log_odds = logit(self.expected[inside])
        shift = optimize.brentq(lambda shift: expit(log_odds + shift).mean() - rate, -1, 50)
        # A fault may raise every row's odds alike, or give every row the same chance.
        return np.maximum(expit(log_odds + shift), rate)


@dataclass(frozen=True, eq=False)
class Deviations(RowErrors):
    """Signed errors that vary by about 1. They are raised by a constant, so none is negative."""

    @classmethod
    def beyond(cls, name: str, deviations: Floats, usual: float = 0.0) -> Self:
        observed = _FARTHEST + (deviations - usual).clip(-_FARTHEST, _FARTHEST)
        everywhere = np.ones(len(observed), bool)
        return cls(name, everywhere, observed, _FARTHEST * everywhere)

    @staticmethod
    def surprise(rows: Floats, observed: Floats, expected: Floats) -> Floats:
        return np.maximum(observed - expected, 0) ** 2 / (2 * np.maximum(rows, 1))

    def _tolerated(self, inside: Mask) -> Floats:
        rows, observed, expected = self.tally(inside)
        return self.expected[inside] + _MUCH_FURTHER * (observed - expected) / rows
