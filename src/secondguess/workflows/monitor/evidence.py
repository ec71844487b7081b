"""Which shares of a column's values differ by more than chance or rounding."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from secondguess.runtime.arrays import Floats, Mask

_CUTS = np.array([0, 0.01, 0.05, *np.linspace(0.1, 0.9, 9), 0.95, 0.99, 1])
_MOST_REPEATED = 8
_MANY_VALUES = 100


@dataclass(frozen=True)
class Evidence:
    """How many independent rows each side is worth, and the chance of a false finding."""

    n_old: float
    n_new: float
    level: float

    def of(self, old: Mask, new: Mask) -> "Evidence":
        """Of these rows alone."""
        return Evidence(self.n_old * old.mean(), self.n_new * new.mean(), self.level)

    def differ(self, old: Floats, new: Floats) -> np.ndarray:
        """Which pairs of shares differ, by G-tests with Yates's and Bonferroni's corrections."""
        sizes = np.array([[self.n_old], [self.n_new]])
        counts = np.array([old, new]).clip(0, 1) * sizes
        expected = sizes * counts.sum(axis=0) / sizes.sum()
        counts -= np.clip(counts - expected, -0.5, 0.5)
        sides = [(counts, expected), (sizes - counts, sizes - expected)]
        terms = sum(xlogy(x.clip(0), x.clip(1e-12) / mean.clip(1e-12)) for x, mean in sides)
        return chdtrc(1, np.maximum(2 * np.sum(terms, axis=0), 0)) * len(old) < self.level


class Shares(NamedTuple):
    """Of the old cells and the new that lie from each of ``lows`` to each of ``highs``."""

    lows: Floats
    highs: Floats
    was: Floats
    now: Floats


def shares_between(lows: Floats, highs: Floats, old: Floats, new: Floats) -> Shares:
    was, now = (
        (np.searchsorted(x, highs, "right") - np.searchsorted(x, lows)) / len(x)
        for x in (np.sort(old), np.sort(new))
    )
    return Shares(lows, highs, was, now)


def range_shares(old: Floats, new: Floats) -> Shares:
    """At some edges, between each two, and up to each of those. No cell is missing."""
    # The distinct values give cuts too, or a column that is mostly zero would have few.
    cuts = [np.quantile(x, _CUTS, method="nearest") for x in (old, np.unique(old))]
    edges = np.unique(np.concatenate([cuts[0], cuts[1][::2], commonest(old, new)]))
    lows = np.append(-np.inf, np.column_stack([edges, np.nextafter(edges, np.inf)]))
    highs = np.append(np.column_stack([np.nextafter(edges, -np.inf), edges]), np.inf)
    ends = highs[1:-2]
    return shares_between(
        np.append(lows, np.full(len(ends), -np.inf)), np.append(highs, ends), old, new
    )


def commonest(old: Floats, new: Floats, most: int = _MOST_REPEATED) -> Floats:
    """The values that repeat most. Both sides count, so that the choice favours neither."""
    values, counts = np.unique(np.append(old, new), return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return values[order[counts[order] > 2]]


def unrounded(cells: Floats, others: Floats) -> Floats:
    """A number becomes the only one of the others that it equals in single precision."""
    values = np.unique(others[np.abs(others) < np.finfo(np.float32).max])
    singles, first, counts = np.unique(values.astype(np.float32), True, return_counts=True)
    if not len(values):
        return cells
    with np.errstate(over="ignore"):
        rounded = cells.astype(np.float32)
    # Where single precision tells few of the numbers apart, the digits beyond it are the data.
    if len(np.unique(rounded)) < min(len(np.unique(cells)) / 2, _MANY_VALUES):
        return cells
    at = np.searchsorted(singles, rounded).clip(0, len(singles) - 1)
    return np.where((singles[at] == rounded) & (counts[at] == 1), values[first[at]], cells)
