"""The size of error to expect in each row: a product of one factor for each of a few columns."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask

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
        knots = present[(ends[:-1] + ends[1:]) // 2]
    return np.where(is_missing, len(knots), np.searchsorted(starts, cells, "right") - 1), knots
