"""Every method's forecasts from some origins, with nothing learned past some cuts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from secondguess.ensembles.forecasting.intervals import usual_errors
from secondguess.learners.series.history import History
from secondguess.learners.series.network import RecurrentNetwork
from secondguess.learners.series.smoothing import MOST_STEPS, Smoother
from secondguess.learners.series.trees import Trees
from secondguess.learners.series.windows import MOST_CELLS, WindowReader
from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.parallel import in_threads, random_generator, spawn_seeds
from secondguess.runtime.progress import progress_bar

SMOOTHING, THETA, SEASONAL, NETWORK, TREES = "smoothing", "theta", "seasonal", "network", "trees"
MEMBERS = (SMOOTHING, THETA, SEASONAL, NETWORK, TREES)
LEARNERS = (NETWORK, TREES)
# Shown beside the members, but never one of them.
LAST_VALUE = "last value"
FEWEST_WINDOWS = 10
_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Settings:
    """``learners`` are those of the network and the trees that are wanted."""

    window: int
    cell: str
    learners: tuple[str, ...]
    random_state: int
    n_jobs: int | None


class Forecasts(NamedTuple):
    """Arrays have a row for each origin, and a column for each step ahead.

    ``spreads`` is the size of error that each series' own past suggests. ``n_windows`` is how many
    the network and the trees had to learn from; with too few, they are not among the ``methods``.
    ``roughness`` has a row for each of some earlier origins: the smoother's errors there, in
    sample, over its mean before. It is NaN where they were not measured.
    """

    methods: dict[str, Floats]
    spreads: Floats
    n_windows: int
    roughness: Floats


def forecast_members(
    history: History, origins: Indices, settings: Settings, earlier: Indices
) -> Forecasts:
    """No origin is before its series' cut, and the ``earlier`` ones are. Both are sorted."""
    panel, learn = history.panel, partial(_learned, history, origins, settings)
    is_recent = history.cuts[panel.series[earlier]] - earlier < MOST_STEPS // 2
    both = np.union1d(origins, earlier[is_recent])
    # statsmodels holds the interpreter's lock, so it gets one thread and the learners the others.
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(learn) if effective_n_jobs(settings.n_jobs) > 1 else None
        methods, spreads, plain = _smoothed(history, both)
        learned, n_windows = learning.result() if learning else learn()
    is_new, roughness = np.isin(both, origins), np.full((len(earlier), panel.horizon), np.nan)
    errors = history.adjusted[panel.ahead(both)] - (methods[SMOOTHING] + methods[THETA]) / 2
    roughness[is_recent] = (errors / np.where(plain > 0, plain, np.nan))[~is_new]
    rows = panel.ahead(origins)
    methods = {name: history.inner.restored(x[is_new], rows) for name, x in methods.items()}
    methods |= learned
    methods = {name: history.outer.restored(x, rows) for name, x in methods.items()}
    if history.baseline_season > 1:
        methods[SEASONAL] = repeating(history, origins, round(history.baseline_season))
    methods[LAST_VALUE] = repeating(history, origins, 1)
    has_floor = panel.is_never_negative(history.cuts) | history.is_intermittent
    floors = np.where(has_floor, 0, -np.inf)[panel.series[rows]]
    methods = {name: np.maximum(x, floors) for name, x in methods.items()}
    spreads = spreads[is_new] * history.outer.then(history.inner).factor[rows]
    return Forecasts(methods, spreads, n_windows, roughness)


def repeating(history: History, origins: Indices, period: int) -> Floats:
    """The last ``period`` values over again; or the last value, in a series that has fewer."""
    panel, last = history.panel, origins[:, None] - 1
    rows = origins[:, None] - period + np.arange(panel.horizon) % period
    rows = np.where(rows >= panel.starts[panel.series[last]], rows, last)
    return panel.filled(panel.values)[rows]


def _smoothed(history: History, origins: Indices) -> tuple[dict[str, Floats], Floats, Floats]:
    panel, ahead = history.panel, np.arange(history.panel.horizon)
    smoothing, theta, spreads, plain = np.empty((4, len(origins), panel.horizon))
    tested, firsts = np.unique(panel.series[origins], return_index=True)
    with progress_bar(len(tested), verb="Smoothing") as advance:
        for series, rows in zip(tested, np.split(np.arange(len(origins)), firsts[1:]), strict=True):
            smoother = Smoother(history, series)
            smoothing[rows] = smoother.smoothing(origins[rows], ahead)
            theta[rows] = smoother.theta(origins[rows], ahead)
            spreads[rows], plain[rows] = usual_errors(history, smoother, origins[rows])
            advance()
    return {SMOOTHING: smoothing, THETA: theta}, spreads, plain


def _learned(
    history: History, origins: Indices, settings: Settings
) -> tuple[dict[str, Floats], int]:
    if not settings.learners:
        return {}, 0
    seeds = dict(zip(("windows", *LEARNERS), spawn_seeds(settings.random_state, 3), strict=True))
    reader = WindowReader(history, settings.window)
    teacher = WindowReader(history.teacher, settings.window) if history.teacher else reader
    training_origins = teacher.training_origins(random_generator(seeds["windows"]))
    if len(training_origins) < FEWEST_WINDOWS:
        return {}, len(training_origins)
    windows = teacher.windows(training_origins)
    futures = teacher.futures(windows)

    def fit(name: str) -> RecurrentNetwork | Trees:
        random = random_generator(seeds[name])
        if name == NETWORK:
            return RecurrentNetwork(settings.cell, windows, futures, random)
        return Trees(history, windows, futures, random)

    learners = list(in_threads(fit, settings.learners, settings.n_jobs))
    found = np.empty((len(learners), len(origins), history.panel.horizon))
    size = max(min(_PAIRS_AT_ONCE // history.panel.horizon, MOST_CELLS // reader.width), 1)
    for batch in batch_slices(len(origins), size):
        new = reader.windows(origins[batch])
        found[:, batch] = [new.restored(learner.forecast(new)) for learner in learners]
    return dict(zip(settings.learners, found, strict=True)), len(training_origins)
