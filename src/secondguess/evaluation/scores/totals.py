"""Actual against expected: whether the predictions of some rows add up to what happened."""

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from secondguess.core.scoring.metrics import Predictions
from secondguess.evaluation.scores.intervals import CONFIDENCE
from secondguess.runtime.arrays import Codes, Floats

_TAIL = (1 - CONFIDENCE) / 2


def tenth_of(rows: Predictions) -> Codes:
    """By the expected rate, from 0 for the highest. Each has a tenth of the exposure, as nearly as
    rows of one rate can stay together.
    """
    rank = rows.rank_of_rate
    sizes = np.bincount(rank, rows.sizes)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return np.minimum(10 * middles, 9).astype(np.int32)[rank]


def actual_against_expected(
    rows: Predictions, part_of: Codes, groups: Codes | None, inflation: float, scale: float
) -> pd.DataFrame:
    """A line for each part that has rows, under its code.

    The rows stand for ``scale`` times as many. For ``groups`` and ``inflation``, see ``estimate``.
    """
    actual, expected = (rows.weights * x for x in rows.amounts)
    sums = {"rows": np.ones(len(actual)), "exposure": rows.sizes}
    by_row = pd.DataFrame(sums | {"actual": actual, "expected": expected})
    table = by_row.groupby(part_of).sum()
    ratios = table["actual"] / table["expected"].where(table["expected"] > 0)
    residuals = pd.Series(actual - ratios.fillna(0).loc[part_of].to_numpy() * expected)
    units = np.arange(len(actual)) if groups is None else groups
    by_unit = residuals.groupby([part_of, units]).sum()
    n_units = by_unit.groupby(level=0).size()
    variances = (by_unit**2).groupby(level=0).sum() * n_units / (n_units - 1).where(n_units > 1)
    large = _large_amount(by_unit.to_numpy())
    if not actual.any():  # One more would be one row of a class, but an amount of unknown size.
        large = np.nan if rows.is_numeric else float(rows.weights.mean())
    ends = _gamma_interval(
        table["actual"].to_numpy(), variances.to_numpy(), large, inflation / scale
    )
    low, high = ends / table["expected"].where(ratios.notna()).to_numpy()
    table = (table * scale).assign(ratio=ratios, low=low, high=high)
    table["rows"] = table["rows"].round().astype(int)
    return table.drop(columns=["exposure"] * (rows.exposures is None))


def _large_amount(residuals: Floats) -> float:
    """The size of those that make up the variance."""
    sizes = np.abs(residuals)
    shares = (sizes / (sizes.max() or 1)) ** 2
    return float(shares @ sizes / (shares.sum() or 1))


def _gamma_interval(totals: Floats, variances: Floats, large: float, inflation: float) -> Floats:
    """Fay and Feuer's (1997). A part that lacks its share of large claims looks both lower and
    surer than it is, so the high end allows for one more.
    """
    ends = []
    for extra, level in [(0, _TAIL), (large, 1 - _TAIL)]:
        mean, variance = totals + extra * inflation, (variances + extra**2 * inflation) * inflation
        with np.errstate(divide="ignore", invalid="ignore"):
            end = gammaincinv(mean**2 / variance, level) * variance / mean
        ends.append(np.where(variance == 0, mean, np.where(mean == 0, 0, end)))
    return np.array(ends)
