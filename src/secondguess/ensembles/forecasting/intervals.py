"""Intervals around forecasts.

A series' own past errors say how wide its interval is beside those of other series and steps. The
backtest says how many times that width holds a given share of the values.
"""

import numpy as np
from scipy import stats
from scipy.signal import lfilter

from secondguess.learners.series.history import History
from secondguess.learners.series.smoothing import Smoother
from secondguess.runtime.arrays import Floats, Indices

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
# The roughness of an ordinary stretch. It is under 1 since the final methods see more steps.
USUAL_ROUGHNESS = 0.94


def usual_errors(history: History, smoother: Smoother, origins: Indices) -> Floats:
    """The mean size of the smoother's errors before each origin, at each step ahead."""
    panel, first = history.opened, smoother.first
    ahead = np.unique(np.geomspace(1, panel.horizon, MOST_STEPS_MEASURED).round()).astype(int) - 1
    rows = np.arange(first, origins[-1])
    values, half_life = (
        history.adjusted[rows],
        max(HALF_LIFE, 2 * history.season, 2 * panel.horizon),
    )
    past = np.maximum(rows, first + 1)
    forecasts = (smoother.smoothing(past, ahead) + smoother.theta(past, ahead)) / 2
    # A row for each step that was forecast, and a column for how long before.
    made_at = (rows - first)[:, None] - ahead
    is_seen = (made_at > 0) & ~np.isnan(panel.values[rows, None])
    errors = np.abs(values[:, None] - np.take_along_axis(forecasts, made_at.clip(0), axis=0))

    def faded(x: Floats, half_life: float) -> Floats:
        return lfilter([1], [1, -(0.5 ** (1 / half_life))], x, axis=0)

    size = faded(np.abs(values), 3) / faded(np.ones(len(rows)), 3)
    is_positive = (panel.values[first : history.cuts[panel.series[first]]] <= 0).sum() == 0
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
    measured = trust * totals / np.maximum(counts, 1e-9) + (1 - trust) * usual
    between = [np.interp(np.arange(panel.horizon), ahead, x) for x in np.eye(len(ahead))]
    return np.maximum.accumulate(measured, axis=1) @ np.array(between)


def multiples(
    ratios: Floats, roughness: Floats, n_independent: float, n_periods: float, coverage: float
) -> Floats:
    """For each step ahead, the multiple of the usual error that is this often not exceeded.

    ``ratios`` are the pool's errors in the backtest over the usual ones, with a column for each
    step ahead, and NaN where nothing was tested. They are worth ``n_independent`` errors, and span
    ``n_periods`` horizons. ``roughness`` is the same for a smoother that has seen those steps.
    """
    is_seen, steps = ~np.isnan(ratios), np.log1p(np.arange(ratios.shape[1]))
    counts, tested = is_seen.sum(axis=0), is_seen.any(axis=0)
    degrees = 1 / (1 / TAILS + 1 / (n_independent + PRIOR_N))
    student = stats.t.ppf((1 + coverage) / 2, degrees) / MEAN_OF_TAILS
    if not tested.any():
        return np.full(len(steps), student)
    means = _mean_sizes(ratios)
    slope = np.polyfit(steps[tested], np.log(means), 1)[0] if tested.sum() > 1 else 0.0
    slope *= n_independent / (n_independent + SLOPE_N)
    shape = np.exp(slope * np.minimum(steps, steps[tested].max()))
    modelled = student * np.mean(means / shape[tested])
    # Near steps were tested from more origins, but each step counts the same.
    weights = np.broadcast_to(1 / np.maximum(counts, 1), ratios.shape)[is_seen]
    seen = np.quantile((ratios / shape)[is_seen], coverage, weights=weights, method="inverted_cdf")
    beyond = n_independent * min(coverage, 1 - coverage)
    believed = beyond / (beyond + TAIL_N)
    # The steps held back may have been rough or calm for all series at once. That need not last,
    # and is in the usual errors by now, so as much as chance could explain is taken out.
    chance, luck = np.sqrt(SHARED_VARIANCE / n_periods + OWN_VARIANCE / n_independent), 0.0
    if not np.isnan(roughness).all():
        luck = np.log(_mean_sizes(roughness).mean() / USUAL_ROUGHNESS).clip(-chance, chance)
    return shape * max(believed * seen + (1 - believed) * modelled, 0) / np.exp(luck)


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
