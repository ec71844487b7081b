"""Intervals around forecasts.

A series' own past errors say how wide its interval is beside those of other series and steps. The
backtest says how many times that width holds a given share of the values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.signal import lfilter

from secondguess.learners.series.history import History
from secondguess.learners.series.smoothing import Smoother
from secondguess.runtime.arrays import Floats, Indices, Mask

MOST_STEPS_MEASURED = 24
# An error counts for half after this many steps, or after two seasons or horizons if longer.
HALF_LIFE = 24
# Where a series cannot show how its errors grow with the steps ahead, they grow by this power.
USUAL_GROWTH = 0.4
# Before any error is seen, it is taken to be this share of the level.
USUAL_SHARE = 0.2
# Degrees of freedom of the Student's t that stands in where the backtest has few errors.
TAILS = 8.0
MEAN_OF_TAILS = 0.8839
# The errors that its degrees of freedom start from, and how many independent ones it takes to half
# believe a trend over the steps ahead, and a quantile that they lie beyond.
PRIOR_N, SLOPE_N, TAIL_N = 2.0, 10.0, 5.0
# In a series that is always positive, errors grow by this power of the level.
LEVEL_POWER = 0.5
# The variance by chance of the logarithm of the errors' mean size: what all series share in one
# horizon, and what each independent error adds.
SHARED_VARIANCE, OWN_VARIANCE = 0.04, 2.0
# The roughness of an ordinary stretch: 1 at a steady level, and more where errors grow with it.
ORDINARY_ROUGHNESS = (1.0, 1.05)


def usual_errors(history: History, smoother: Smoother, origins: Indices) -> tuple[Floats, Floats]:
    """The size of the smoother's errors from each origin, at each step ahead.

    First that to expect, and then the plain mean of those before, which is 0 if there were none.
    """
    panel, first = history.opened, smoother.first
    ahead = np.unique(np.geomspace(1, panel.horizon, MOST_STEPS_MEASURED).round()).astype(int) - 1
    rows = np.arange(first, origins[-1])
    values, series = history.adjusted[rows], panel.series[first]
    half_life = max(HALF_LIFE, 2 * history.season, 2 * panel.horizon)
    past = np.maximum(rows, first + 1)
    forecasts = (smoother.smoothing(past, ahead) + smoother.theta(past, ahead)) / 2
    # A row for each step that was forecast, and a column for how long before.
    made_at = (rows - first)[:, None] - ahead
    is_seen = (made_at > 0) & ~np.isnan(panel.values[rows, None])
    errors = np.abs(values[:, None] - np.take_along_axis(forecasts, made_at.clip(0), axis=0))

    def faded(x: Floats, half_life: float) -> Floats:
        return lfilter([1], [1, -(0.5 ** (1 / half_life))], x, axis=0)

    size = faded(np.abs(values), 3) / faded(np.ones(len(rows)), 3)
    is_positive = (panel.values[first : history.cuts[series]] <= 0).sum() == 0
    scale = (
        np.maximum(size, 0.01 * size[0])[:, None] ** LEVEL_POWER
        if is_positive and size[0]
        else np.ones((len(rows), 1))
    )
    now = origins - first - 1
    counts = faded(1.0 * is_seen, half_life)[now]
    totals = faded(np.where(is_seen, errors, 0) / scale, half_life)[now] * scale[now]
    doubt = 1 / (1 + counts[:, :1]) ** 2
    one_step = (totals[:, :1] + doubt * USUAL_SHARE * size[now, None]) / (counts[:, :1] + doubt)
    # Errors from neighbouring origins overlap, so a far step needs more of them to be believed.
    trust = counts / (counts + ahead + 1)
    usual = one_step * (ahead + 1) ** USUAL_GROWTH
    plain = totals / np.maximum(counts, 1e-9)
    expected = np.maximum.accumulate(trust * plain + (1 - trust) * usual, axis=1)
    between = np.array([np.interp(np.arange(panel.horizon), ahead, x) for x in np.eye(len(ahead))])
    return history.optimism[series] * expected @ between, plain @ between


@dataclass(frozen=True, eq=False)
class Calibration:
    """Multiples of the usual error for each step ahead, from the backtest of some series.

    ``ratios`` are the pool's errors there over the usual ones, with a column for each step ahead,
    and NaN where nothing was tested. They are worth ``n_independent`` errors, span ``n_periods``
    horizons, and come after errors that are worth ``n_earlier``. ``roughness`` is a smoother's
    errors on the same steps, once it has seen them, over its plain mean error before.
    """

    ratios: Floats
    roughness: Floats
    n_independent: float
    n_earlier: float
    n_periods: float

    def mean(self) -> Floats:
        return self._shape * self._size / self._luck

    def quantile(self, share: float) -> Floats:
        """The multiples that are this often not exceeded."""
        degrees = 1 / (1 / TAILS + 1 / (self.n_independent + self.n_earlier + PRIOR_N))
        modelled = stats.t.ppf((1 + share) / 2, degrees) / MEAN_OF_TAILS * self._size
        is_seen, seen = ~np.isnan(self.ratios), 0.0
        if is_seen.any():
            # Near steps were tested from more origins, but each step counts the same.
            weights = (is_seen / np.maximum(is_seen.sum(axis=0), 1))[is_seen]
            level = (self.ratios / self._shape)[is_seen]
            seen = np.quantile(level, share, weights=weights, method="inverted_cdf")
        beyond = self.n_independent * min(share, 1 - share)
        believed = beyond / (beyond + TAIL_N)
        return self._shape * max(believed * seen + (1 - believed) * modelled, 0) / self._luck

    @cached_property
    def _tested(self) -> Mask:
        return np.count_nonzero(~np.isnan(self.ratios), axis=0) > 0

    @cached_property
    def _shape(self) -> Floats:
        """Any trend of the ratios over the steps ahead."""
        steps = np.log1p(np.arange(len(self._tested)))
        if self._tested.sum() < 2:
            return np.ones(len(steps))
        slope = np.polyfit(steps[self._tested], np.log(_mean_sizes(self.ratios)), 1)[0]
        slope *= self.n_independent / (self.n_independent + SLOPE_N)
        return np.exp(slope * np.minimum(steps, steps[self._tested].max()))

    @cached_property
    def _size(self) -> float:
        if not self._tested.any():
            return 1.0
        return float(np.mean(_mean_sizes(self.ratios) / self._shape[self._tested]))

    @cached_property
    def _luck(self) -> float:
        """The steps held back may have been rough or calm for all series at once. That need not
        last, and is in the usual errors by now, so as much as chance could explain is taken out.
        """
        if np.isnan(self.roughness).all():
            return 1.0
        chance = np.sqrt(SHARED_VARIANCE / self.n_periods + OWN_VARIANCE / self.n_independent)
        roughness = _mean_sizes(self.roughness).mean()
        luck = np.log(roughness / roughness.clip(*ORDINARY_ROUGHNESS))
        return float(np.exp(luck.clip(-chance, chance)))


def _mean_sizes(ratios: Floats) -> Floats:
    """At each step that has any. A cap keeps one wild series from deciding a mean."""
    sizes = np.abs(ratios[:, ~np.isnan(ratios).all(axis=0)])
    return np.nanmean(sizes.clip(max=np.nanquantile(sizes, 0.98)), axis=0) + 1e-9


def straightened(errors: Floats, levels: Floats) -> Floats:
    """Amounts stray further up than down, so their errors are measured between square roots.

    The result is still in their own units. An infinite level leaves an error as it is.
    """
    return 2 * errors / (1 + np.sqrt(np.maximum(1 + errors / levels, 0)))


def bent(reaches: Floats, levels: Floats) -> Floats:
    """The inverse of ``straightened``."""
    reaches = np.maximum(reaches, -2 * levels)
    return reaches + reaches**2 / (4 * levels)
