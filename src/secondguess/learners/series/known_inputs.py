"""The effects of inputs whose future is known, such as prices and holidays.

Each series is regressed on them with a wandering level and a season as nuisances, so that only
changes count: a price and sales that both rise over the years show no effect. Each series' slopes
are then drawn towards those of all the series, as far as its own are unsure.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from secondguess.learners.series.panel import Adjustment, Panel
from secondguess.learners.series.seasons import phases
from secondguess.runtime.arrays import Floats, Indices

# How quickly the level may wander, as the weights of simple exponential smoothing.
_LEVEL_WEIGHTS = (0.02, 0.15, 0.4, 0.9)
MOST_STEPS = 5000
MOST_HARMONICS = 6
# Seasons up to this long get a mean for each phase, and longer ones a few harmonics.
LONGEST_FREE_SEASON = 200


class _Regression(NamedTuple):
    """The normal equations, in units of the noise, and the deviance of their solution."""

    precision: Floats
    moments: Floats
    deviance: float


class CommonSlopes(NamedTuple):
    """The slopes' mean and variance over all series, for inputs that are divided by ``spreads``."""

    centre: Floats
    variances: Floats
    spreads: Floats
    multiplies: bool


def fit_known_effects(
    panel: Panel, seasons: list[float], cuts: Indices, common: CommonSlopes | None
) -> tuple[Adjustment, Floats, CommonSlopes | None]:
    """Also, for each series and input, the change in the target for one unit more of the input.

    The ``common`` slopes are found too, unless they are given.
    """
    found, n_inputs = Adjustment.none(panel), panel.known.shape[1]
    if not n_inputs:
        return found, np.empty((len(panel), 0)), None
    inputs, units, spreads = _comparable(panel, cuts)
    spreads = common.spreads if common else spreads
    inputs, levels = inputs / spreads, panel.means(np.abs(panel.values), cuts)

    @cache
    def regress(series: int, in_logs: bool) -> _Regression:
        rows = np.arange(max(panel.starts[series], cuts[series] - MOST_STEPS), cuts[series])
        rows = rows[~np.isnan(panel.values[rows])]
        y = panel.values[rows] / (levels[series] or 1)
        fit = _regress(np.log(y) if in_logs else y, inputs[rows], panel.steps[rows], seasons)
        return fit._replace(deviance=fit.deviance + 2 * np.log(y).sum()) if in_logs else fit

    is_positive, is_still = panel.is_positive(cuts), panel.is_still(cuts)
    if common is None:
        positive = np.flatnonzero(is_positive)
        gain = sum(regress(i, False).deviance - regress(i, True).deviance for i in positive)
        fits = [regress(i, x) for i, x in enumerate(is_positive & (gain > 0))]
        common = CommonSlopes(*_common_slopes(fits), spreads, bool(gain > 0))
    effects, prior = np.empty((len(panel), n_inputs)), np.diag(1 / common.variances)
    for series, in_logs in enumerate(is_positive & common.multiplies):
        own, rows = regress(series, in_logs), panel.rows(series)
        slopes = np.linalg.solve(own.precision + prior, own.moments + prior @ common.centre)
        slopes *= ~is_still[series]
        if in_logs:
            found.factor[rows] = np.exp((inputs[rows] @ slopes).clip(-5, 5))
        else:
            found.shift[rows] = levels[series] * (inputs[rows] @ slopes)
        effects[series] = levels[series] * slopes / (units[series] * spreads)
    return found, effects, common


def _comparable(panel: Panel, cuts: Indices) -> tuple[Floats, Floats, Floats]:
    """Inputs as departures from each series' usual value, its units for them, and their spreads.

    One that is always positive, as a price is, counts as a share of that value, so that cheap and
    dear products can learn from each other.
    """
    columns, units, spreads = [], [], []
    for cells in panel.known.T:
        usual = panel.means(cells, cuts)
        unit = np.ones(len(panel)) if (cells <= 0).any() else np.nan_to_num(usual, nan=1)
        columns.append(np.nan_to_num((cells - usual[panel.series]) / unit[panel.series]))
        units.append(unit)
        spread = np.abs(columns[-1][panel.before(cuts)]).max(initial=0)
        is_varied = spread > 1e-9 * np.fmax.reduce(np.abs(cells)) / unit.max()
        spreads.append(spread if is_varied else np.inf)
    return np.column_stack(columns), np.column_stack(units), np.array(spreads)


def _regress(y: Floats, inputs: Floats, steps: Indices, seasons: list[float]) -> _Regression:
    n_rows, n_inputs = inputs.shape
    nothing = _Regression(np.zeros((n_inputs, n_inputs)), np.zeros(n_inputs), 0.0)
    if n_rows < 6 or not np.ptp(y):
        return nothing
    nuisances = _nuisances(steps, seasons)
    table, fits = np.column_stack([y, inputs, nuisances]), []
    for weight in _LEVEL_WEIGHTS:
        # What exponential smoothing fails to foresee. The first column absorbs its starting level.
        surprises = lfilter([1, -1], [1, weight - 1], table, axis=0)
        wanted, others = np.split(surprises, [1 + n_inputs], axis=1)
        explained, _, rank, _ = np.linalg.lstsq(others, wanted)
        left = wanted - others @ explained
        target, columns = left[:, 0], left[:, 1:]
        gram, moments = columns.T @ columns, columns.T @ target
        slopes = np.linalg.solve(gram + 1e-8 * np.eye(n_inputs), moments)
        squares = max(np.sum((target - columns @ slopes) ** 2), 1e-10 * n_rows * y.var())
        if (spare := n_rows - rank - np.count_nonzero(gram.diagonal() > 1e-8)) >= 2:
            noise = squares / spare
            fits.append(_Regression(gram / noise, moments / noise, n_rows * np.log(squares)))
    return min(fits, key=lambda fit: fit.deviance, default=nothing)


def _nuisances(steps: Indices, seasons: list[float]) -> Floats:
    columns = [np.ones((len(steps), 1)), (steps[:, None] - steps[0]) / len(steps)]
    for season in (x for x in seasons if len(steps) >= 2 * round(x)):
        if season <= LONGEST_FREE_SEASON and len(steps) >= 3 * round(season):
            columns.append(np.eye(round(season))[phases(steps, season), 1:])
        else:
            harmonics = np.arange(1, min(MOST_HARMONICS, round(season / 4)) + 1)
            angles = 2 * np.pi * steps[:, None] * harmonics / season
            columns += [np.sin(angles), np.cos(angles)]
    return np.hstack(columns)


def _common_slopes(fits: list[_Regression]) -> tuple[Floats, Floats]:
    """The mean and variance of the slopes over the series, by expectation-maximisation."""
    precisions = np.array([fit.precision for fit in fits])
    moments = np.array([fit.moments for fit in fits])
    identity = np.eye(moments.shape[1])
    variances, centre_variances = np.ones((2, len(identity)))
    for _ in range(30):
        covariances = np.linalg.inv(precisions + identity / variances)
        # What each series says of the mean, which is itself drawn towards no effect.
        shares = covariances / variances[:, None]
        doubt = np.linalg.inv((shares @ precisions).sum(axis=0) + identity / centre_variances)
        centre = doubt @ np.einsum("sij,sj->i", shares, moments)
        centre_variances = centre**2 + doubt.diagonal() + 1e-10
        slopes = np.einsum("sij,sj->si", covariances, moments + centre / variances)
        doubts = np.einsum("sii->si", covariances)
        variances = ((slopes - centre) ** 2 + doubts).mean(axis=0) + 1e-10
    return centre, variances
