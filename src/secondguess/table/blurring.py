"""Numbers that are distributed as a column's are, without being any one row's own."""

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.table.temporal import DAY

# A number that this many rows share is nobody's own.
FEW = 5
_MOST_DECIMALS = 6


def blurred(cells: Floats, least: int = FEW) -> Floats:
    """Each number that under ``least`` rows have becomes a smoothed quantile of the same rank.

    The quantiles run straight between the means of ``least`` neighbours, and have the column's own
    number of decimals.
    """
    order = np.argsort(cells, kind="stable")[: np.count_nonzero(~np.isnan(cells))]
    if not (n := len(order)):
        return cells
    values = cells[order]
    counts = np.unique(values, return_counts=True)[1]
    starts = np.arange(n_blocks := max(n // least, 1)) * n // n_blocks
    sizes = np.diff(starts, append=n)
    # A lone outlier could be worked out from its block's mean.
    inner = values.clip(values[1], values[-2]) if n > 2 else values
    means = np.add.reduceat(inner / sizes.repeat(sizes), starts)
    ranks, halves = starts + (sizes - 1) / 2, means / 2  # Halves cannot overflow.
    if n_blocks > 1:
        # The tails run on, or new rows would often seem to lie beyond all the old ones.
        ends = halves[[0, -1]] + (halves[[0, -1]] - halves[[1, -2]]) / 2
        few = max(least // 2, 2)
        low, high = ends.clip((values[:few] / few).sum() / 2, (values[-few:] / few).sum() / 2)
        ranks, halves = np.r_[0, ranks, n - 1], np.r_[low, halves, high]
    smooth = np.interp(np.arange(n), ranks, halves) * 2
    with np.errstate(over="ignore", invalid="ignore"):
        exact = (x for x in range(_MOST_DECIMALS + 1) if (values.round(x) == values).all())
        if (decimals := next(exact, None)) is not None:
            smooth = smooth.round(decimals)
    result = cells.copy()
    result[order] = np.where(counts.repeat(counts) >= least, values, smooth)
    return result


def blurred_dates(seconds: Floats, least: int = FEW) -> Floats:
    """Days and times of day apart. A date keeps its weekday."""
    days, times = np.divmod(seconds, DAY)
    days += ((blurred(days, least) - days) / 7).round() * 7
    return days * DAY + blurred(times, least)


def round_range(low: float, high: float) -> tuple[float, float]:
    """Widened to round numbers, by up to a fifth at each end."""
    step = _power_of_ten(high / 5 - low / 5)
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)


def coarse(numbers: Floats, scales: Floats) -> Floats:
    """Rounded by under a twentieth of each one's scale, and of itself."""
    steps = _power_of_ten(np.clip(scales, np.abs(numbers) / 1e13, np.abs(numbers)) / 10)
    return (numbers / steps).round() * steps


def _power_of_ten(sizes: Floats | float) -> Floats:
    return 10.0 ** np.floor(np.log10(np.maximum(sizes, 1e-290)))
