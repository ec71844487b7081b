"""Finding a season's length, and its profile in each series."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import bdtr

from secondguess.core.splitting.folds import effective_rows
from secondguess.learners.series.panel import Adjustment, Panel
from secondguess.runtime.arrays import Floats, Indices, Mask

LONGEST_FOUND_SEASON = 400
MOST_SERIES_SEARCHED = 200
# A profile follows the latest cycles: this many cycles back, one counts for half.
HALF_LIFE = 4.0
# A closed phase has values at most this often, beside the other phases, and hardly by chance.
CLOSED_SHARE, CLOSED_CHANCE = 0.05, 1e-5


def find_season(panel: Panel, cuts: Indices) -> int | None:
    """The lag at which the series are most like themselves, if that is more than chance."""
    longest = np.argsort(panel.starts - cuts, kind="stable")[:MOST_SERIES_SEARCHED]
    lags = np.arange(1, min((cuts - panel.starts).max() // 3, LONGEST_FOUND_SEASON) + 1)
    carried, likeness, count = panel.carried(panel.values), np.zeros(len(lags)), 0
    for series in longest:
        # Changes, since a trend makes the shortest lag look the best.
        changes = np.diff(carried[panel.starts[series] : cuts[series]])
        if len(changes) > 1 and changes.std() > 1e-9 * np.abs(changes).max():
            changes = (changes - changes.mean()) / changes.std()
            likeness += [changes[lag:] @ changes[:-lag] for lag in lags]
            count += len(changes)
    if not (likeness < 0).any():
        return None
    # A smooth series is like itself a moment later. A season comes after that has worn off.
    likeness[: np.argmax(likeness < 0)] = -np.inf
    if likeness.max() < max(3.5 * np.sqrt(count), 0.1 * count):
        return None
    # Each multiple of a season is as good a match, and may by chance be a little better.
    best = lags[likeness.argmax()]
    return int(lags[(best % lags == 0) & (likeness >= 0.8 * likeness.max())][0])


def phases(steps: Indices, season: float) -> Indices:
    """Where in the season each step lies. A year of 52.18 weeks has 52 phases."""
    return ((steps % season) * (round(season) / season)).astype(np.intp)


def find_closed(
    panel: Panel, season: float, cuts: Indices, shares: Floats | None
) -> tuple[Mask, Floats]:
    """The rows at those phases where a series is all but always zero, as a shop is on Sundays.

    A new or slow series cannot show that by itself, so it follows the ``shares`` of the series
    that are closed at each phase. Those are found too, unless they are given.
    """
    period = round(season)
    cells = panel.series * period + phases(panel.steps, season)
    seen = np.flatnonzero(panel.before(cuts) & ~np.isnan(panel.values))
    latest = np.zeros(len(panel) * period, np.intp)
    np.maximum.at(latest, cells[seen], seen)
    counts, n_on = (
        np.bincount(cells[x], minlength=len(latest)).reshape(-1, period)
        for x in (seen, seen[panel.values[seen] != 0])
    )
    is_often = n_on > CLOSED_SHARE * counts
    rate = ((n_on * is_often).sum(axis=1) / ((counts * is_often).sum(axis=1) + 1))[:, None]
    is_rare = (n_on <= CLOSED_SHARE * counts * rate) & (bdtr(n_on, counts, rate) < CLOSED_CHANCE)
    is_closed = is_rare & (panel.values[latest] == 0).reshape(-1, period)
    if shares is None:
        shares = is_closed.sum(axis=0) / np.maximum((is_closed | (n_on > 0)).sum(axis=0), 1)
    follows = (n_on == 0) & (shares > np.where(counts, 0.5, 0.9))
    return (is_closed | (follows & n_on.any(axis=1, keepdims=True))).ravel()[cells], shares


class _Profile(NamedTuple):
    """``misfit`` is its mean error, and ``leverage`` its free parameters for each step seen."""

    departures: Floats
    misfit: float
    leverage: float


def fit_season(
    panel: Panel, values: Floats, season: float, cuts: Indices, borrowed: Floats | None
) -> tuple[Adjustment, Floats, Floats]:
    """Each series' profile, from its rows before its cut; its leverage; and the borrowed one.

    A series with under two cycles there takes the ``borrowed`` one. Unless it is given, that is
    the mean of the others'.
    """
    found, period = Adjustment.none(panel), round(season)
    carried, is_positive = panel.filled(values), panel.means(1.0 * (values <= 0), cuts) == 0

    def own_profile(series: int, multiplies: bool) -> _Profile:
        rows = slice(panel.starts[series], cuts[series])
        return _profile(values[rows], carried[rows], panel.steps[rows], season, multiplies)

    is_long, can_borrow = cuts - panel.starts >= 2 * period, panel.is_never_negative(cuts)
    if borrowed is None:
        borrowed, lenders = np.zeros(period), np.flatnonzero(is_long & can_borrow)
        if len(lenders) and not is_long.all():
            lenders = lenders[:: -(-len(lenders) // MOST_SERIES_SEARCHED)]
            borrowed = np.mean([own_profile(i, True).departures for i in lenders.tolist()], axis=0)
    leverages = np.zeros(len(panel))
    for series in range(len(panel)):
        rows = panel.rows(series)
        phase = phases(panel.steps[rows], season)
        if not is_long[series]:
            found.factor[rows] = np.maximum(1 + borrowed[phase] * can_borrow[series], 0.05)
            continue
        added = own_profile(series, False)
        ratios = own_profile(series, True) if is_positive[series] else None
        if ratios and ratios.misfit < 1.02 * added.misfit and ratios.departures.min() > -0.95:
            found.factor[rows], leverages[series] = 1 + ratios.departures[phase], ratios.leverage
        else:
            found.shift[rows], leverages[series] = added.departures[phase], added.leverage
    return found, leverages, borrowed


def _profile(
    values: Floats, carried: Floats, steps: Indices, season: float, multiplies: bool
) -> _Profile:
    """The usual departure from the trend at each phase, and the mean error of that account."""
    period, trend = round(season), _trend(carried, round(season))
    unit = np.maximum(trend, 0.05 * np.abs(carried).mean() or 1.0) if multiplies else 1.0
    departures, phase = (values - trend) / unit, phases(steps, season)
    age = (steps[-1] - steps) / season
    weights = np.where(np.isnan(values), 0, 0.5 ** (age / max(HALF_LIFE, age[0] / 3)))
    departures = np.nan_to_num(departures)
    totals = np.maximum(np.bincount(phase, weights, period), 1e-12)
    means = np.bincount(phase, weights * departures, period) / totals
    n_cycles = max(effective_rows(weights) / period, 1.5)
    noise = np.where(weights > 0, departures - means[phase], 0)
    kept = _kept_shares(means, noise, weights, n_cycles)
    profile = np.fft.irfft(np.fft.rfft(means) * np.append(0, kept), period)
    misfit = np.average(np.abs((departures - profile[phase]) * unit), weights=weights)
    # A share that was itself chosen by the noise is freer than its size says.
    return _Profile(profile, float(misfit), float(np.sqrt(kept).mean() / n_cycles))


def _trend(values: Floats, period: int) -> Floats:
    """The centred mean of one cycle. At each end it goes on at the slope of the nearest cycle."""
    window = np.convolve(np.ones(period), [1.0] if period % 2 else [0.5, 0.5]) / period
    inner, half = np.convolve(values, window, "valid"), len(window) // 2
    reach, out = min(period, len(inner) - 1), np.arange(1, half + 1)
    first, last = (inner[reach] - inner[0]) / reach, (inner[-1] - inner[-1 - reach]) / reach
    return np.concatenate([inner[0] - first * out[::-1], inner, inner[-1] + last * out])


def _kept_shares(means: Floats, noise: Floats, weights: Floats, n_cycles: float) -> Floats:
    """Each harmonic keeps the share of its power that differences between cycles cannot explain."""
    period = len(means)
    whole = len(noise) // period * period
    by_cycle = np.abs(np.fft.rfft(noise[-whole:].reshape(-1, period))) ** 2
    counts = weights[-whole:].reshape(-1, period).mean(axis=1)
    chance = np.average(by_cycle, axis=0, weights=counts)[1:] / (n_cycles - 1)
    power = np.abs(np.fft.rfft(means)[1:]) ** 2
    # One harmonic's power is too noisy a guide, so its neighbours have a say.
    width = 3 + 2 * (period // 40)
    chance, near = (uniform_filter1d(x, width, mode="reflect") for x in (chance, power))
    power = np.maximum((power + near) / 2, 1e-300)
    return 1 - np.minimum(chance, power) / power
