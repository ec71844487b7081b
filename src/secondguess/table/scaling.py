"""Putting columns of numbers on a common scale, whatever their units."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from secondguess.runtime.arrays import Floats

Scale = Literal["none", "standard", "range", "robust"]
_LARGEST = float(np.finfo(np.float64).max)
_ROUNDING = 1e-14  # Some fifty steps between floats, as a long sum may gather.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps x to (x - centre) / spread, by column. A constant column has an infinite spread."""

    centre: Floats
    spread: Floats

    def apply(self, numbers: Floats) -> Floats:
        with np.errstate(over="ignore"):  # Halved, so that the difference cannot overflow.
            return (numbers / 2 - self.centre / 2) / self.spread * 2


def fit_scaling(numbers: Floats, weights: Floats, scale: Scale) -> Scaling:
    """Learn a Scaling from the known cells of a matrix of shape (rows, columns).

    "standard" uses the mean and deviation, "range" maps to [0, 1], and "robust" uses the median
    and the interquartile range, or the deviation where the quartiles coincide.
    """
    centre, spread = np.zeros(numbers.shape[1]), np.ones(numbers.shape[1])
    if scale != "none":
        for position, cells in enumerate(numbers.T):
            known = ~np.isnan(cells) & (weights > 0)
            centre[position], spread[position] = _measure(cells[known], weights[known], scale)
    return Scaling(centre, spread)


def is_constant(numbers: Floats) -> bool:
    """Whether they differ by no more than rounding, as 0.3 and 0.1 + 0.2 do. NaN always differs."""
    return math.isclose(numbers.min(), numbers.max(), rel_tol=_ROUNDING)


def _measure(cells: Floats, weights: Floats, scale: Scale) -> tuple[float, float]:
    low, high = (cells.min(), cells.max()) if len(cells) else (0.0, 0.0)
    if not len(cells) or is_constant(cells):
        return low, np.inf
    if high / 2 - low / 2 > _LARGEST / 2:  # The range itself would overflow.
        centre, spread = _measure(cells / 2, weights, scale)
        return 2 * centre, 2 * min(spread, _LARGEST / 2)
    if scale == "range":
        return low, high - low
    unit = (cells - low) / (high - low)  # So that squares neither overflow nor vanish.
    mean = np.average(unit, weights=weights)
    deviation = np.sqrt(np.average((unit - mean) ** 2, weights=weights)) * (high - low)
    if scale == "standard":
        return low + mean * (high - low), deviation
    quartiles = np.quantile(cells, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    return quartiles[1], deviation if is_constant(quartiles) else quartiles[2] - quartiles[0]
