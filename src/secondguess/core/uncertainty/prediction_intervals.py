"""Conformal prediction intervals for a number, as wide as the error to expect in each row.

Each error is divided by the spread to expect in its row, and the quantiles of those scores give the
bounds. The spread is learned too, so a row's score uses a spread that was fitted without it.
With enough rows, each range of predictions has its own quantiles, as its errors may lean one way.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np
from scipy.stats import rankdata

from secondguess.core.splitting.folds import design_effect, inner_folds
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import DataError, counted
from secondguess.runtime.parallel import random_generator
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.blurring import blurred
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_MAX_FACTORS = 12
_BINS, _ROWS_A_BIN = (2, 16), 100
# Each bin is taken to have this many more rows, whose errors are of the size expected so far.
_PRIOR_ROWS = 20.0
# A column's effect must stand this many standard errors clear of chance.
_MIN_Z_SCORE = 3.5
# In sizes expected so far. A larger error counts as this, so that a few outliers decide nothing.
_LARGEST = 6.0


@dataclass(frozen=True, eq=False)
class SpreadFactor:
    """Its logarithm runs straight between ``logs`` at the ``knots``, which may be codes."""

    column: int
    knots: Floats
    logs: Floats
    log_if_missing: float

    def log_of(self, cells: Floats) -> Floats:
        own = cells[:, self.column]
        return np.where(np.isnan(own), self.log_if_missing, np.interp(own, self.knots, self.logs))


Spread = tuple[SpreadFactor, ...]


def spread_of(factors: Spread, cells: Floats) -> Floats:
    return np.exp(sum((factor.log_of(cells) for factor in factors), np.zeros(len(cells))))


def geometric_mean(spreads: list[Spread]) -> Spread:
    return tuple(
        replace(x, logs=x.logs / len(spreads), log_if_missing=x.log_if_missing / len(spreads))
        for spread in spreads
        for x in spread
    )


def fit_spread(cells: Floats, is_nominal: Mask, sizes: Floats, weights: Floats) -> Spread:
    """Greedily, from the ``sizes`` of held-out errors. A column may be chosen again.

    The ``weights`` count independent rows.
    """
    binned = [_bin(own, nominal) for own, nominal in zip(cells.T, is_nominal, strict=True)]
    factors = []
    for _ in range(_MAX_FACTORS if sizes.any() else 0):
        ratios = np.minimum(sizes / np.average(sizes, weights=weights), _LARGEST)
        excess = ratios / np.average(ratios, weights=weights) - 1
        variance = np.average(excess**2, weights=weights) + 1e-12
        best, best_z_score = None, _MIN_Z_SCORE
        for column, (bins, knots) in enumerate(binned):
            sums, totals = (
                np.bincount(bins, x, len(knots) + 1) for x in (weights * excess, weights)
            )
            effects, degrees = sums / (totals + _PRIOR_ROWS), totals / (totals + _PRIOR_ROWS)
            z_score = (effects @ sums / variance - degrees.sum()) / np.sqrt(2 * degrees @ degrees)
            if z_score > best_z_score:
                logs, best_z_score = np.log1p(effects), z_score
                best = SpreadFactor(column, knots, logs[:-1], float(logs[-1]))
        if best is None:
            break
        factors.append(best)
        sizes = sizes / np.exp(best.log_of(cells))
    return tuple(factors)


def _bin(cells: Floats, is_nominal: bool) -> tuple[Indices, Floats]:
    """Each row's bin, with a last one for missing values, and the middle of each other bin."""
    is_missing = np.isnan(cells)
    present = np.sort(cells[~is_missing]) if not is_missing.all() else np.zeros(1)
    n_bins = int(np.clip(len(present) // _ROWS_A_BIN, *_BINS))
    if is_nominal:
        # With a knot to spare, so that a later code takes no other value's factor.
        starts = knots = np.arange(present[-1] + 2)
    elif len(values := np.unique(present)) <= n_bins:
        starts = knots = values
    else:
        starts = np.unique(present[np.arange(n_bins) * len(present) // n_bins])
        ends = np.append(np.searchsorted(present, starts), len(present))
        knots = np.sort(blurred(present))[(ends[:-1] + ends[1:]) // 2]
    return np.where(is_missing, len(knots), np.searchsorted(starts, cells, "right") - 1), knots


_MAX_ROWS, _MAX_CELLS, _MIN_ROWS = 10_000, 500_000, 2000
_FOLDS = 5
# Between logarithms of spreads, as a root mean square. Real tables gave 0.01 to 0.19.
_MAX_DISAGREEMENT = 0.2
# The fewest rows in a range of predictions, and the fewest that its quantiles must leave outside.
_ROWS_A_RANGE, _MISSES_A_RANGE = 500, 4
# With this many scores, the misses are split between the two sides so as to narrow the interval.
_ROWS_TO_SPLIT, _SPLITS, _USUAL_COVERAGE = 1000, (0.5, 0.35, 0.65, 0.2, 0.8), 0.9
# The least or greatest target is a bound if this share of the rows, and so many, have it.
_SHARE_AT_BOUND, _ROWS_AT_BOUND = 0.02, 20


@dataclass(frozen=True, eq=False)
class PredictionIntervals:
    """The ``factors`` read a table's columns, and then the prediction.

    The held-out rows' ``predicted`` ascend, and their ``weights`` count independent rows.
    ``share_below`` is the part of the misses that are to fall below the interval. No target lies
    beyond ``floor`` or ``ceiling``.
    """

    factors: Spread
    predicted: Floats
    scores: Floats
    weights: Floats
    share_below: float
    floor: float
    ceiling: float

    _upgrades: ClassVar = [Upgrade("predicted", rename={"answers": "predicted"})]

    def around(self, table: Table, predicted: Floats, coverage: float) -> Floats:
        """Of shape (rows, 2)."""
        spreads = spread_of(self.factors, np.column_stack([table.cells, predicted]))
        scores = _joined(predicted, *self.score_bounds(coverage))
        return np.clip(predicted[:, None] + spreads[:, None] * scores, self.floor, self.ceiling)

    def score_bounds(self, coverage: float) -> tuple[Floats, Floats]:
        """The middle prediction of each range, and the low and high bound of its scores."""
        size = max(_ROWS_A_RANGE, _MISSES_A_RANGE / (1 - coverage))
        n_ranges = max(int(round(self.weights.sum()) / size), 1)
        shares = np.arange(n_ranges) / n_ranges
        edges = np.quantile(self.predicted, shares, weights=self.weights, method="inverted_cdf")
        starts = np.unique(np.searchsorted(self.predicted, edges))
        # Equal predictions stay together, so a range that they leave too small joins the next.
        before = np.append(0, np.cumsum(self.weights))[starts]
        starts = starts[np.diff(before, prepend=-size) >= size / 2]
        ranges = [slice(*ends) for ends in pairwise([*starts, len(self.scores)])]
        middles = np.array([self.predicted[(x.start + x.stop) // 2] for x in ranges])
        bounds = [
            _conformal_bounds(self.scores[x], self.weights[x], coverage, self.share_below)
            for x in ranges
        ]
        if len(ranges) == 1:
            return middles, np.array(bounds)
        # Joining the ranges by lines changes what they hold, especially of a rating.
        low, high = _joined(self.predicted, middles, np.array(bounds)).T
        outside = np.maximum(low - self.scores, self.scores - high)
        level = coverage + 1 / size  # Each range's bounds were fitted to these very rows.
        margin = np.quantile(outside, level, weights=self.weights, method="inverted_cdf")
        return middles, np.sort(np.add(bounds, [-margin, margin]), axis=1)


def fit_intervals(examples: Examples, predicted: Floats) -> PredictionIntervals:
    """From rows of positive weight, and the predictions of a model that did not see them."""
    floor, ceiling = _bounds(examples)
    most = int(np.clip(_MAX_CELLS // (len(examples.table.schema) + 1), _MIN_ROWS, _MAX_ROWS))
    rows = np.sort(random_generator(0).permutation(len(examples))[:most])
    examples, predicted = examples.take(rows), predicted[rows]
    errors = examples.y - predicted
    sizes = np.abs(errors) / (np.abs(errors).max() or 1)
    weights = _as_independent_rows(examples, sizes)
    cells = np.asfortranarray(np.column_stack([examples.table.cells, predicted]))
    is_nominal = np.append(examples.table.schema.is_nominal, False)

    factors, spreads = fit_spread(cells, is_nominal, sizes, weights), np.ones(len(rows))
    scored = np.ones(len(rows), bool)
    if factors:
        folds, of_folds = inner_folds(examples, _FOLDS, 0), []
        for train, test in folds:
            of_folds.append(fit_spread(cells[train], is_nominal, sizes[train], weights[train]))
            spreads[test] = spread_of(of_folds[-1], cells[test])
        if _helps(spreads[folds.tested], sizes[folds.tested], weights[folds.tested]):
            scored, factors = folds.tested, _like_the_folds(factors, of_folds, cells)
        else:
            factors, spreads = (), np.ones(len(rows))
    order = np.flatnonzero(scored)[np.argsort(predicted[scored], kind="stable")]
    # An exact prediction and its exact error would give a row's target.
    held_out = np.sort(blurred(predicted[order])), (errors / spreads)[order], weights[order]
    splits = _SPLITS if weights[order].sum() >= _ROWS_TO_SPLIT else [0.5]
    tried = [PredictionIntervals(factors, *held_out, float(x), floor, ceiling) for x in splits]
    if len(tried) == 1:
        return tried[0]
    return min(tried, key=lambda x: np.diff(x.score_bounds(_USUAL_COVERAGE)[1]).sum())


def _like_the_folds(of_all: Spread, of_folds: list[Spread], cells: Floats) -> Spread:
    """The scores were made with the folds' spreads, and suit no spread that is far from those."""
    mean = geometric_mean(of_folds)
    gaps = np.log(spread_of(of_all, cells) / spread_of(mean, cells))
    return of_all if np.sqrt(np.mean(gaps**2)) <= _MAX_DISAGREEMENT else mean


def _joined(predicted: Floats, middles: Floats, bounds: Floats) -> Floats:
    return np.column_stack([np.interp(predicted, middles, side) for side in bounds.T])


def _conformal_bounds(
    scores: Floats, weights: Floats, coverage: float, share_below: float
) -> Floats:
    """What a new row's score stays within, with at least this chance."""
    n_rows = round(weights.sum())
    # A new score is as likely to fall in any one of the gaps that the others leave.
    n_missed = math.floor(round((n_rows + 1) * (1 - coverage), 9))
    if n_missed < 2:
        found, more = f"there are those of {counted(len(scores), 'row')}", "rows"
        if n_rows < len(scores):
            found += f", which for their groups or weights tell only as much as {n_rows:,}"
            more = "rows or groups"
        raise DataError(
            f"Intervals with {100 * coverage:g}% coverage need the errors of at least "
            f"{math.ceil(round(2 / (1 - coverage), 6)) - 1:,} held-out rows, and {found}. "
            f"Ask for less coverage, or give more {more}."
        )
    below = min(max(round(share_below * n_missed), 1), n_missed - 1)
    ranks = np.array([below, n_rows + 1 - (n_missed - below)])
    return np.quantile(scores, (ranks - 0.5) / n_rows, weights=weights, method="inverted_cdf")


def _as_independent_rows(examples: Examples, sizes: Floats) -> Floats:
    """The weights, scaled to add up to as many independent rows as would tell as much.

    That is fewer if the weights are uneven, or if a group's errors are of like sizes.
    """
    weights, ranks = examples.weights / examples.weights.max(), rankdata(sizes)
    effect = design_effect(weights * (ranks - np.average(ranks, weights=weights)), examples.groups)
    return weights * (weights.sum() / (weights @ weights) / effect)


def _helps(spreads: Floats, sizes: Floats, weights: Floats) -> bool:
    """Whether the errors are likelier with these spreads than with one, if Laplace-distributed."""
    typical = np.exp(np.average(np.log(spreads), weights=weights))
    return bool(typical * (weights @ (sizes / spreads)) < weights @ sizes)


def _bounds(examples: Examples) -> tuple[float, float]:
    """Zero for amounts, and the ends of a scale such as a rating. In time, a scale may grow."""
    y = examples.y
    many = max(_SHARE_AT_BOUND * len(y), _ROWS_AT_BOUND) if examples.times is None else math.inf
    low, high = float(y.min()), float(y.max())
    floor = low if (y == low).sum() >= many else 0.0 if low >= 0 else -math.inf
    return floor, high if (y == high).sum() >= many else math.inf
