"""Many series on one calendar, laid end to end.

A forecast's *origin* is the first row that it forecasts. It reads the target only before that row.
A series' *cut* is the first row that nothing may be learned from.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices, Mask

# An intermittent series is zero at this share of its steps or more. Returns make some negative.
INTERMITTENT_SHARE, MOST_RETURNS = 0.3, 0.1
FEWEST_STILL = 6


@dataclass(frozen=True, eq=False)
class Panel:
    """Each series has a row for each step from its first value to its last, then ``horizon`` more.

    ``values`` is NaN in gaps and in those last rows. ``ends`` gives the first of them.
    ``steps`` counts from a date that all series share, so that their seasons line up.
    ``known`` has a column for each input that is known ahead, and ``past`` for each other one.
    """

    values: Floats
    starts: Indices
    ends: Indices
    horizon: int
    steps: Indices
    known: Floats
    past: Floats

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Indices:
        return self.ends - self.starts

    @cached_property
    def series(self) -> Indices:
        """The series of each row."""
        return np.repeat(np.arange(len(self)), self.lengths + self.horizon)

    def rows(self, series: int) -> slice:
        return slice(self.starts[series], self.ends[series] + self.horizon)

    def ahead(self, origins: Indices) -> Indices:
        """The rows that each origin forecasts."""
        return origins[:, None] + np.arange(self.horizon)

    def before(self, cuts: Indices) -> Mask:
        return np.arange(len(self.values)) < cuts[self.series]

    def without(self, rows: Mask) -> "Panel":
        return replace(self, values=np.where(rows, np.nan, self.values))

    def learnable(self, cuts: Indices) -> Indices:
        """The rows before the cuts that have a value, and two steps before them."""
        age = np.arange(len(self.values)) - self.starts[self.series]
        return np.flatnonzero(self.before(cuts) & (age >= 2) & ~np.isnan(self.values))

    def carried(self, values: Floats) -> Floats:
        """With gaps filled from earlier in the same series: a later value would leak the future."""
        return pd.DataFrame(values).groupby(self.series).ffill().to_numpy().reshape(values.shape)

    def filled(self, targets: Floats) -> Floats:
        """As ``carried``. A series that starts with a gap takes its first value there."""
        return pd.Series(self.carried(targets)).bfill().to_numpy()

    def means(self, values: np.ndarray, cuts: Indices) -> Floats:
        """Of each series before its cut, or NaN if it has nothing there."""
        used = self.before(cuts) & ~np.isnan(values)
        counts = np.bincount(self.series[used], minlength=len(self))
        totals = np.bincount(self.series[used], values[used], len(self))
        return totals / np.where(counts, counts, np.nan)

    def is_intermittent(self, cuts: Indices) -> Mask:
        zeros, returns = (
            self.means(np.where(np.isnan(self.values), np.nan, x), cuts)
            for x in (self.values == 0, self.values < 0)
        )
        is_sold = (returns <= MOST_RETURNS) & (self.means(self.values, cuts) >= 0)
        return (zeros >= INTERMITTENT_SHARE) & is_sold

    def is_still(self, cuts: Indices) -> Mask:
        """Whether a series has kept its first value for long enough to mean it."""
        moves = 1.0 * (np.abs(self.values - self.filled(self.values)[self.starts][self.series]) > 0)
        return (self.means(moves, cuts) == 0) & (cuts - self.starts >= FEWEST_STILL)

    def is_never_negative(self, cuts: Indices) -> Mask:
        return self.means(1.0 * (self.values < 0), cuts) == 0

    def is_positive(self, cuts: Indices) -> Mask:
        return self.means(1.0 * (self.values <= 0), cuts) == 0


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What a season or a known input does to each row: it multiplies, and then adds."""

    factor: Floats
    shift: Floats

    @classmethod
    def none(cls, panel: Panel) -> "Adjustment":
        return cls(np.ones(len(panel.values)), np.zeros(len(panel.values)))

    def removed(self, values: Floats) -> Floats:
        return (values - self.shift) / self.factor

    def restored(self, values: Floats, rows: Indices | slice = slice(None)) -> Floats:
        return values * self.factor[rows] + self.shift[rows]

    def then(self, inner: "Adjustment") -> "Adjustment":
        """This one and one that was found in what this one leaves."""
        return Adjustment(self.factor * inner.factor, self.restored(inner.shift))
