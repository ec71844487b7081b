"""The thresholds that a segment may use: round numbers, spread over a column's values."""

from collections.abc import Iterator

import numpy as np

from secondguess.runtime.arrays import Floats

# A column is cut into about this many parts, then more finely.
FINENESS = (4, 16, 64, 256)


def round_cuts(cells: Floats, is_date: bool) -> tuple[Floats, Floats]:
    """Ascending thresholds that each part the cells differently, and the fineness of each."""
    ordered = np.sort(cells[~np.isnan(cells)])
    distinct = np.unique(ordered)
    if len(distinct) < 2:
        return np.empty(0), np.empty(0)
    windows = [
        (*_windows(values, parts), np.full(parts, min(parts, len(distinct) - 1)))
        for parts in FINENESS
        # By distinct values too, or a column that is mostly zeros would have hardly any cuts.
        for values in (ordered[ordered < distinct[-1]], distinct[:-1])
    ]
    low, high, fineness = map(np.concatenate, zip(*windows, strict=True))
    cuts = roundest(low, distinct[np.searchsorted(distinct, high, "right")], is_date)
    _, coarsest = np.unique(np.searchsorted(distinct, cuts, "right"), return_index=True)
    return cuts[coarsest], fineness[coarsest].astype(np.float64)


def roundest(low: Floats, below: Floats, is_date: bool = False) -> Floats:
    """The roundest number, or date, in each range from ``low`` to just under ``below``."""
    found = np.full(len(low), np.nan)
    for rounded in _dates_from(low) if is_date else _numbers_from(low, below):
        fits = np.isnan(found) & (low <= rounded) & (rounded < below)
        found[fits] = rounded[fits]
        if not np.isnan(found).any():
            break
    return np.where(np.isnan(found), low, found)


def _windows(values: Floats, parts: int) -> tuple[Floats, Floats]:
    """The first and last of each equal part of some ascending values."""
    ends = values[np.linspace(0, len(values) - 1, parts + 1).round().astype(np.intp)]
    return ends[:-1], ends[1:]


def _numbers_from(low: Floats, below: Floats) -> Iterator[Floats]:
    """``low`` rounded up, ever more finely: to ..., 100, 50, 10, 5, 1, 0.5, ..."""
    largest = np.floor(np.log10(np.maximum(np.abs(low), np.abs(below)))).clip(-280, 280) + 1
    for digits in range(16):
        power = largest - digits
        # Dividing by 1000 gives the nearest float to a decimal; multiplying by 0.001 does not.
        up, down = 10.0 ** np.maximum(power, 0), 10.0 ** np.maximum(-power, 0)
        units = np.round(low * down / up, 9)
        for step in (5, 1):
            yield np.ceil(units / step) * step * up / down + 0.0  # The sum turns -0 into 0.


def _dates_from(low: Floats) -> Iterator[Floats]:
    """``low`` rounded up to a year, a month, a day and so on."""
    just_before = (np.ceil(low) - 1).astype(np.int64).astype("datetime64[s]")
    for unit in "YMDhms":
        start = just_before.astype(f"datetime64[{unit}]") + np.timedelta64(1, unit)  # type: ignore[call-overload]
        yield start.astype("datetime64[s]").astype(np.float64)
