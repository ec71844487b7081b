"""The pool: a backtest weighs the methods, and says how far their weighted mean can be trusted.

The backtest holds back some steps from the end of every series. At each origin it uses weights
chosen on dates before that origin, so its errors owe nothing to their own future.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from secondguess.ensembles.forecasting.intervals import HALF_LIFE, Calibration, bent, straightened
from secondguess.ensembles.forecasting.members import (
    LEARNERS,
    MEMBERS,
    NETWORK,
    SEASONAL,
    SMOOTHING,
    THETA,
    TREES,
    Forecasts,
    Settings,
    forecast_members,
)
from secondguess.learners.series.history import History, fit_history
from secondguess.learners.series.panel import Panel
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.parallel import single_threaded_blas

POOL = "pool"
FEWEST_HELD_BACK, MOST_HELD_BACK = 12, 2000
# The backtest has about so many forecasts, from between so many origins a series.
BACKTEST_SIZE, FEWEST_ORIGINS, MOST_ORIGINS = 300_000, 5, 500
REWEIGHTINGS = 5
MOST_WEIGHED = 100_000
# The weights before any test, with no windows to learn from and with very many; and halfway.
HALF_WEIGHT_WINDOWS, HALF_WEIGHT_SERIES = 1500, 100
_PRIORS = {
    SMOOTHING: (0.35, 0.2),
    THETA: (0.35, 0.2),
    SEASONAL: (0.0, 0.0),
    NETWORK: (0.0, 0.2),
    TREES: (0.3, 0.4),
}
# How hard weights are drawn to those: for one independent error, and however many there are,
# since all series share one stretch of time.
PULL, LEAST_PULL = 4.0, 0.08
# Each kind of series has its own weights and intervals. For its weights, a series is new until it
# has shown a season; for its intervals, until it has ``NEW_LENGTH`` steps.
USUAL, NEW, INTERMITTENT = range(3)
NEW_LENGTH = 12


@dataclass(frozen=True, eq=False)
class Backtest:
    """Arrays have a row for each origin and a column for each step ahead. ``truth`` may be NaN."""

    history: History
    origins: Indices
    members: Forecasts

    @cached_property
    def series(self) -> Indices:
        return self.history.panel.series[self.origins]

    @cached_property
    def truth(self) -> Floats:
        return self.history.panel.values[self.history.panel.ahead(self.origins)]

    @cached_property
    def dates(self) -> Indices:
        """Of the steps ahead, on the calendar that all series share."""
        return self.history.panel.steps[self.history.panel.ahead(self.origins)]

    @cached_property
    def steps_left(self) -> Indices:
        """From each origin to its series' end."""
        return self.history.panel.ends[self.series] - self.origins

    @cached_property
    def kinds(self) -> Indices:
        return _kinds(self.history, self.origins, self.history.season)

    @cached_property
    def has_moved(self) -> Mask:
        """A constant series has no scale: beside its errors of zero, any other would look huge."""
        return ~self.history.opened.is_still(self.history.cuts)[self.series, None]

    def n_independent(self, used: Mask) -> float:
        """Roughly what these of the errors are worth, since those of nearby steps are alike."""
        rows = self.history.panel.ahead(self.origins)[used]
        return len(np.unique(rows)) / np.sqrt(self.history.panel.horizon)


@dataclass(frozen=True, eq=False)
class Pool:
    """``forecasts``, the ``members``' and each of the ``weights`` have a row for each series.

    ``tested`` has the forecasts that the pool would have made in the backtest.
    """

    forecasts: Floats
    members: Forecasts
    weights: dict[str, Floats]
    history: History
    backtest: Backtest
    tested: Floats

    def expected_errors(self) -> Floats:
        """The mean size of each forecast's error.

        Unlike the backtest's, it is for the level and the season that lie ahead.
        """
        found = self.members.spreads.copy()
        for _, rows, calibration in self._calibrations(only_tops=False):
            found[rows] *= calibration.mean()
        return found

    def bounds(self, coverage: float) -> tuple[Floats, Floats]:
        """Low and high, shaped as the forecasts.

        An intermittent series' low is zero, or its returns if those are common, so only its top is
        sought.
        """
        panel, spreads = self.history.panel, self.members.spreads
        is_intermittent, bottoms = self.history.is_intermittent, np.zeros(len(panel))
        for series in np.flatnonzero(
            is_intermittent & ~panel.is_never_negative(panel.ends)
        ).tolist():
            values = panel.values[panel.rows(series)]
            bottoms[series] = min(np.nanquantile(values, (1 - coverage) / 2, method="higher"), 0)
        below = panel.means(1.0 * (panel.values < bottoms[panel.series]), panel.ends)
        under_top = coverage + below[is_intermittent].sum() / max(is_intermittent.sum(), 1)
        reach = spreads.copy()
        for kind, rows, calibration in self._calibrations(only_tops=True):
            is_top = kind == INTERMITTENT
            reach[rows] *= calibration.quantile(
                min(under_top, (1 + coverage) / 2) if is_top else coverage
            )
        levels = self._levels(np.arange(len(panel)), self.forecasts, spreads)
        low, high = (self.forecasts + bent(x, levels) for x in (-reach, reach))
        floors = np.where(panel.is_never_negative(panel.ends), 0, -np.inf)[:, None]
        return np.where(is_intermittent[:, None], bottoms[:, None], np.maximum(low, floors)), high

    def _levels(self, series: Indices, forecasts: Floats, spreads: Floats) -> Floats:
        """For ``straightened``. The spread keeps a forecast of zero from having no room."""
        history = self.history
        is_amount = history.panel.is_never_negative(history.cuts) & ~history.is_intermittent
        return np.where(is_amount[series, None] & (spreads > 0), forecasts + spreads, np.inf)

    def _calibrations(self, *, only_tops: bool) -> Iterator[tuple[int, Mask, Calibration]]:
        """Each kind, its series and its backtest. For their tops, slow sellers keep the signs."""
        backtest, panel, spreads = self.backtest, self.history.panel, self.backtest.members.spreads
        levels = self._levels(backtest.series, self.tested, spreads)
        errors = straightened(backtest.truth - self.tested, levels)
        ratios = errors / np.where(spreads > 0, spreads, np.nan)
        n_periods = backtest.steps_left.max() / panel.horizon
        n_earlier = np.minimum(backtest.history.cuts - panel.starts, 2 * HALF_LIFE)
        then, now = (_kinds(self.history, x, NEW_LENGTH) for x in (backtest.origins, panel.ends))
        for kind in np.unique(now):
            used = (then == kind)[:, None] & ~np.isnan(ratios) & backtest.has_moved
            own = ratios if only_tops and kind == INTERMITTENT else np.abs(ratios)
            sizes, roughness = np.where(used, [own, self.members.roughness], np.nan)
            counts = (
                backtest.n_independent(used),
                n_earlier[now == kind].mean() / np.sqrt(panel.horizon),
            )
            yield kind, now == kind, Calibration(sizes, roughness, *counts, n_periods)


def held_back(panel: Panel) -> int:
    """A fifth of a longish series, or a horizon and a half, but never more than half of it.

    Many series need fewer steps to tell as much, and those are tested by fresher methods.
    """
    length = int(np.quantile(panel.lengths, 0.75, method="higher"))
    enough = max(int(min(length / 5, MOST_HELD_BACK) / np.sqrt(len(panel))), FEWEST_HELD_BACK)
    wanted = max(min(length // 5, enough), -(-3 * panel.horizon // 2))
    return max(min(wanted, length // 2), 1)


def backtest_cuts(panel: Panel) -> tuple[Indices, Indices]:
    """Series teach each other only what came before one date, at which most start their test.

    One that is short, or ends late, keeps more for itself. One that ended by then is not tested.
    """
    held, halves = held_back(panel), panel.lengths // 2
    end = np.quantile(panel.steps[panel.ends], 0.5, weights=halves, method="inverted_cdf")
    n_shared = np.bincount(panel.series[panel.steps < end - held], minlength=len(panel))
    shared_cuts = np.minimum(panel.starts + n_shared, panel.ends)
    return np.maximum(shared_cuts, panel.ends - np.minimum(held, halves)), shared_cuts


def run_backtest(panel: Panel, seasons: list[float], settings: Settings) -> Backtest:
    history = fit_history(panel, seasons, *backtest_cuts(panel))
    count = np.clip(BACKTEST_SIZE // (len(panel) * panel.horizon), FEWEST_ORIGINS, MOST_ORIGINS)
    spans = (panel.ends - history.cuts)[:, None]
    origins = panel.ends[:, None] - np.ceil(spans * np.arange(count, 0, -1) / count).astype(np.intp)
    origins = np.unique(origins[spans[:, 0] > 0])
    return Backtest(history, origins, forecast_members(history, origins, settings, origins[:0]))


def fit_pool(
    panel: Panel, seasons: list[float], settings: Settings, only: str | None = None
) -> Pool:
    """With ``only``, that one method has all the weight."""
    with single_threaded_blas():
        backtest = run_backtest(panel, seasons, settings)
        history = fit_history(panel, seasons, panel.ends)
        final = forecast_members(history, panel.ends, settings, backtest.origins)
        return combine(backtest, history, final, only)


def combine(backtest: Backtest, history: History, final: Forecasts, only: str | None) -> Pool:
    members = backtest.members
    names = [only] if only else [name for name in MEMBERS if name in members.methods]
    stacked = np.stack([members.methods[name] for name in names], axis=2)
    tested = np.empty_like(backtest.truth)
    dates = backtest.dates[:, 0]
    for stage in filter(len, np.array_split(np.unique(dates)[::-1], REWEIGHTINGS)):
        rows = np.isin(dates, stage)
        weights = _weights(backtest, stacked, names, members.n_windows, stage.min())
        tested[rows] = np.einsum("ohm,om->oh", stacked[rows], weights[backtest.kinds[rows]])
    weights = _weights(backtest, stacked, names, final.n_windows, np.inf)
    weights = weights[_kinds(history, history.panel.ends, history.season)]
    forecasts = np.einsum("msh,sm->sh", [final.methods[name] for name in names], weights)
    named = dict(zip(names, weights.T, strict=True))
    return Pool(forecasts, final, named, history, backtest, tested)


def _kinds(history: History, origins: Indices, new_length: float) -> Indices:
    series = history.panel.series[origins]
    kinds = np.where(origins - history.panel.starts[series] < new_length, NEW, USUAL)
    return np.where(history.is_intermittent[series], INTERMITTENT, kinds)


def _prior(names: list[str], n_windows: int, n_series: int, kind: int) -> Floats:
    share = n_windows / (n_windows + HALF_WEIGHT_WINDOWS)
    weights = np.array([_PRIORS[name] for name in names]) @ [1 - share, share]
    if kind == NEW:  # Only other series' first steps show the learners how a new one goes on.
        weights[np.isin(names, LEARNERS)] *= n_series / (n_series + HALF_WEIGHT_SERIES)
    weights += 1e-12
    return weights / weights.sum()


def _weights(
    backtest: Backtest, stacked: Floats, names: list[str], n_windows: int, until: float
) -> Floats:
    """For each kind of series, from the errors seen before a date."""
    is_seen = (backtest.dates < until) & ~np.isnan(backtest.truth) & backtest.has_moved
    found = []
    for kind in (USUAL, NEW, INTERMITTENT):
        used = is_seen & (backtest.kinds == kind)[:, None]
        prior = _prior(names, n_windows, len(backtest.history.panel), kind)
        # Where most values are zero, so is the forecast with the least absolute error.
        power = 2 if kind == INTERMITTENT else 1
        if len(prior) == 1 or not used.any():
            found.append(prior)
            continue
        rows, steps = (x[:: -(-used.sum() // MOST_WEIGHED)] for x in np.nonzero(used))
        errors = stacked[rows, steps] - backtest.truth[rows, steps, None]
        series = backtest.series[rows]
        # A series that was still and then moved would otherwise outweigh all the others.
        own = np.bincount(series, np.abs(errors @ prior)) / np.bincount(series).clip(min=1)
        scales = np.maximum(backtest.history.usual_changes[series], own[series] / 3)
        errors /= np.where(scales > 0, scales, np.inf)[:, None]
        pull = LEAST_PULL + PULL / backtest.n_independent(used)
        found.append(_best_weights(errors, 1 / np.bincount(steps)[steps], power, prior, pull))
    return np.array(found)


def _best_weights(
    errors: Floats, row_weights: Floats, power: int, prior: Floats, pull: float
) -> Floats:
    """Those that minimise the logarithm of the error, plus ``pull`` times their squared distance
    from the prior. They are at least 0, and sum to 1.
    """
    row_weights = row_weights / row_weights.sum()
    if (unit := row_weights @ np.abs(errors @ prior)) < 1e-12:
        return prior
    errors = errors / unit

    def objective(weights: Floats) -> tuple[float, Floats]:
        pooled = errors @ weights
        sizes = np.hypot(pooled, 1e-3)  # Smooth at zero, for the search's sake.
        loss, away = row_weights @ sizes**power, weights - prior
        slopes = (row_weights * pooled * sizes ** (power - 2)) @ errors / loss
        return np.log(loss) / power + pull * away @ away, slopes + 2 * pull * away

    sum_to_one = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like}
    bounds = [(0, 1)] * len(prior)
    best = minimize(objective, prior, jac=True, bounds=bounds, constraints=sum_to_one).x
    best = np.where(best < 0.005, 0, best)
    return best / best.sum()
