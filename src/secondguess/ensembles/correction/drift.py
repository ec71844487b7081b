"""Following a world that moves: a level that drifts, and weights that favour recent rows.

Each is used only as far as it helps to predict later rows from earlier ones.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.correction.candidates import AdditiveCorrection, fit_offset, old_scores
from secondguess.ensembles.correction.evidence import log_likelihood_ratio
from secondguess.ensembles.correction.links import TINY, Link
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples

# The log likelihood ratio from which a drifting level, or a half-life, is used.
LEAST_SUPPORT = 3.0
# The level moves between blocks of rows: at most this many, of at least this size.
_MAX_BLOCKS, _BLOCK_ROWS = 240, 20
# The variance that the level may gain over one horizon, on the link's scale.
_VARIANCES = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3])
# In horizons, the half-life of the mean that the level falls back to.
_MEMORY = 0.5
# How much of its departure from that mean is expected to last through a horizon, and how many
# horizons of rows it takes to say as much.
_USUAL_PERSISTENCE, _PRIOR_HORIZONS = 0.8, 3.0
_N_LEADS, _NEWTON_STEPS = 4, 3
# In horizons. With less, too few rows would be left to learn from.
_SHORTEST_HALF_LIFE = 0.3
_LEAST_WEIGHT = 1e-3
_RIDGE = 10.0
_FEWEST_MOMENTS = 3


@dataclass(frozen=True, eq=False)
class Arrival:
    """What is known of how the rows came, beyond any times of their own.

    ``order`` stands in for times, if the rows drift along it. That takes more evidence where it
    ``is_guess``. ``n_new`` counts the rows since the last correction, if there was one.
    """

    order: Floats | None = None
    is_guess: bool = False
    n_new: int | None = None

    @property
    def proof(self) -> float:
        return LEAST_SUPPORT * (2 if self.is_guess else 1)

    def horizon(self, n_rows: int) -> float:
        """How many rows the correction is likely to serve for, until the next."""
        return float(np.clip(self.n_new or n_rows, min(n_rows / 2, 100), n_rows / 2))


@dataclass(frozen=True, eq=False)
class Drift:
    """``levels`` are each row's shift of the scores, in hindsight. ``forecasts`` are the shifts to
    expect after each row, from it and earlier rows alone, and ``doubt`` is their mean squared
    error over a horizon. ``half_life`` is in rows.
    """

    link: Link
    times: Floats
    levels: Floats
    forecasts: Floats
    doubt: float = 0.0
    half_life: float = np.inf
    support: float = 0.0

    @classmethod
    def none(cls, link: Link, examples: Examples) -> "Drift":
        still = np.zeros((len(examples), examples.n_outputs))
        return cls(link, np.zeros(len(examples)), still, still)

    def weights(self, rows: Indices | slice = slice(None)) -> Floats:
        """Of these rows, as seen from the last of them."""
        ranks = rankdata(self.times[rows])
        return np.maximum(0.5 ** ((ranks.max() - ranks) / self.half_life), _LEAST_WEIGHT)

    def forecast(self, rows: Indices | slice = slice(None)) -> Floats:
        """The shifts to expect after these rows."""
        return np.asarray(self.forecasts[rows][self.times[rows].argmax()])

    def held_out_forecasts(self, folds: Folds) -> Floats:
        """For each row, from the rows that its fold learns from."""
        shifts = np.zeros_like(self.forecasts)
        if self.forecasts.any():
            for train, test in folds:
                shifts[test] = self.forecast(train)
        return shifts

    def steadied(self, stacked: Examples) -> Examples:
        """As if the level had stood still, so that no column is learned as a stand-in for time."""
        if not self.levels.any():
            return stacked
        return self.link.unshifted(stacked, _recalibrated(self.link, stacked), self.levels)


def recent_folds(examples: Examples, n_folds: int, arrival: Arrival, seed: int) -> Folds:
    """Folds forward in time, most of which test the last horizon, so that a late change shows."""
    times, n_rows = examples.times, len(examples)
    assert times is not None
    if examples.gap:
        return inner_folds(examples, n_folds, seed)
    horizon, n_late = arrival.horizon(n_rows), n_folds - n_folds // 2
    order = np.lexsort((random_generator(seed).random(n_rows), times))
    before = rankdata(times, "min") - 1
    if arrival.n_new and len(np.unique(times[order[-arrival.n_new :]])) < _FEWEST_MOMENTS:
        # With one time a period, no fold could otherwise learn from any new row.
        before[order] = np.arange(n_rows)
    late = horizon * np.arange(1, n_late + 1) / (n_late + 1)
    early = np.geomspace(late[-1], 0.75 * n_rows, n_folds - n_late + 1)[1:]
    periods = np.searchsorted(np.sort(n_rows - np.append(late, early)), before, side="right")
    if len(np.unique(periods)) >= _FEWEST_MOMENTS:
        examples = replace(examples, times=periods * 1.0)
    return inner_folds(examples, n_folds, seed)


def find_drift(link: Link, stacked: Examples, folds: Folds, horizon: float) -> Drift:
    """From rows with times, whose last columns are the old scores."""
    drift = _with_level(link, stacked, horizon)
    return _with_half_life(drift, drift.steadied(stacked), folds, horizon)


def _recalibrated(link: Link, stacked: Examples) -> Floats:
    return fit_offset(link, stacked).scores(old_scores(stacked.table, stacked.n_outputs))


def _with_level(link: Link, stacked: Examples, horizon: float) -> Drift:
    """A random walk, of the variance that best predicts each block of rows from those before."""
    times, n_rows = stacked.times, len(stacked)
    assert times is not None
    before = rankdata(times, "min").astype(np.intp) - 1
    blocks = before // max(_BLOCK_ROWS, n_rows // _MAX_BLOCKS)
    _, block_of, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    scores, steps = _recalibrated(link, stacked), np.outer(sizes / horizon, _VARIANCES)
    means, variances = _filtered(link, scores, stacked, block_of, steps)
    known = np.minimum(before, np.searchsorted(np.sort(times), times - stacked.gap, side="right"))

    def earlier(of_blocks: Floats, lead: Any = 0) -> Floats:
        """For each row, as it stood when the labels of that many rows before were the latest."""
        ends = np.searchsorted(np.cumsum(sizes), known - lead, side="right")
        return np.vstack([np.zeros_like(of_blocks[:1]), of_blocks])[ends]

    each = (scores + earlier(x) for x in means.swapaxes(0, 1))
    losses = np.array([link.loss_and_gradient(x, stacked.y)[0] for x in each])
    at = int((losses @ stacked.weights).argmin())
    support = log_likelihood_ratio(losses[0] - losses[at], replace(stacked, times=None))
    if support <= LEAST_SUPPORT:
        return replace(Drift.none(link, stacked), times=times)
    latest, levels = means[:, at], means[:, at].copy()
    for block in reversed(range(len(sizes) - 1)):  # Rauch, Tung and Striebel's smoother.
        gain = variances[block, at] / (variances[block, at] + steps[block + 1, at])
        levels[block] += gain * (levels[block + 1] - levels[block])

    # Part of the latest move may be a blip, which gives way to the mean of the last horizon or so.
    ends = np.cumsum(sizes)
    shares = np.tril(sizes * 0.5 ** (abs(ends[:, None] - ends) / (_MEMORY * horizon)))
    usual, levels = shares @ latest / shares.sum(axis=1, keepdims=True), levels[block_of]
    leads = horizon * (np.arange(_N_LEADS)[:, None] + 0.5) / _N_LEADS
    moved, stayed = earlier(latest - usual, leads), levels - earlier(usual, leads)
    seen = (moved * stayed).sum() / (np.square(moved).sum() + TINY)
    evidence = [n_rows, _PRIOR_HORIZONS * horizon]
    persistence = np.clip(np.average([seen, _USUAL_PERSISTENCE], weights=evidence), 0, 1)
    forecasts = usual + persistence * (latest - usual)
    doubt = np.square(stayed - persistence * moved).mean() + variances[-1, at].mean()
    return Drift(link, times, levels, forecasts[block_of], float(doubt), support=support)


def _filtered(
    link: Link, scores: Floats, examples: Examples, block_of: Indices, steps: Floats
) -> tuple[Floats, Floats]:
    """An iterated Kalman filter for each of the variances, of which ``steps`` has a block's share.

    It gives the level's mean and variance after each block, of shape (blocks, variances, outputs).
    """
    shape = (steps.shape[1], examples.n_outputs)
    mean, variance, history = np.zeros(shape), np.ones(shape), []
    for block, step in enumerate(steps):
        rows = block_of == block
        y, weights = np.tile(examples.y[rows], len(step)), examples.weights[rows]
        prior, spread = mean, variance + step[:, None]
        for _ in range(_NEWTON_STEPS):
            moved = (scores[rows] + mean[:, None]).reshape(len(y), -1)
            slope, curvature = (
                weights @ x.reshape(len(step), len(weights), -1)
                for x in (link.loss_and_gradient(moved, y)[1], link.curvatures(moved, y))
            )
            variance = 1 / (curvature + 1 / spread)
            mean = mean - np.clip(variance * (slope + (mean - prior) / spread), -1, 1)
        history.append((mean, variance))
    means, variances = np.array(history).swapaxes(0, 1)
    return means, variances


def _with_half_life(drift: Drift, steadied: Examples, folds: Folds, horizon: float) -> Drift:
    """Shortened for as long as that helps an additive correction. Every fold has an equal say."""
    link, tested = drift.link, folds.tested
    terms = AdditiveCorrection(link)._fit_terms(steadied)[0]
    old, fold_of = old_scores(steadied.table, steadied.n_outputs), folds.fold_of[tested]
    judged = replace(steadied.take(tested), times=None)
    judged = judged.with_weights(judged.weights / np.bincount(fold_of)[fold_of])

    def losses(tried: Drift) -> Floats:
        scores = np.zeros_like(old)
        for train, test in folds:
            rows, recency = steadied.take(train), tried.weights(train)
            rows = rows.with_weights(rows.weights * recency)
            # Rows that count for less leave more to the penalty.
            offset = fit_offset(link, rows, terms[train], _RIDGE * link.noise / recency.mean())
            scores[test] = offset.scores(old[test], terms[test])
        return link.loss_and_gradient(scores[tested], judged.y)[0]

    best, half_life = drift, len(steadied) / 4
    least = even = losses(drift)
    while half_life >= _SHORTEST_HALF_LIFE * horizon:
        found = losses(tried := replace(drift, half_life=half_life))
        if judged.weights @ found >= judged.weights @ least:
            break
        best, least, half_life = tried, found, half_life / 2
    support = log_likelihood_ratio(even - least, judged)
    return replace(best, support=drift.support + support) if support > LEAST_SUPPORT else drift
