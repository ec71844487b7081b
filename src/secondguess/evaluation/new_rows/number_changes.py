"""Telling what has become of a column of numbers: a new unit, or time that has moved on."""

import re

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.table.preparing.planning import name_words
from secondguess.table.schema import Column

_CALENDAR = re.compile(r"\b(year|yr|epoch|timestamp|period|week|batch)\b")
_FIFTY_YEARS = 50 * 365 * 86_400
# A counter goes on from where it was: within this many times its earlier range.
_FARTHEST_STEP = 20
_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]
# Prices and populations drift by less than this factor, and few units are closer.
_LEAST_FACTOR = 1.5


def moves_on(column: Column, old: Floats, new: Floats) -> bool:
    """Whether a date or a counter has only gone on. Cells are present, and in the rows' order."""
    if len(old) < 2 or not len(new) or new.max() <= old.max():
        return False
    if column.kind == "date":
        is_earlier = np.quantile(new, 0.05) < old.min()
        return not is_earlier and np.median(new) < old.max() + _FIFTY_YEARS
    span, step = np.ptp(old), new.min() - old.max()
    if step > _FARTHEST_STEP * span:
        return False
    are_whole = (old % 1 == 0).all() and (new % 1 == 0).all()
    steps = np.diff(old)
    is_sorted = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.999 and len(old) >= 20
    # A table may be sorted by anything, but only a counter fills its range evenly.
    even = np.linspace(old.min(), old.max(), len(old))
    is_even = np.abs(np.sort(old) - even).mean() < 0.05 * span
    is_distinct = len(np.unique(old)) > 0.99 * len(old)
    is_named = _CALENDAR.search(name_words(column.name)) is not None
    is_counter = is_even and (is_sorted or (is_distinct and are_whole))
    is_later = np.quantile(new, 0.01) >= np.quantile(old, 0.99)
    return bool(is_later and (is_counter or (is_named and are_whole)))


def unit_factor(old: Floats, new: Floats) -> float | None:
    """What the old numbers were multiplied by, if that gives the new ones. It may be negative."""
    old, new = old[old != 0], new[new != 0]
    if min(len(old), len(new)) < len(_QUANTILES):
        return None
    before, after = (np.quantile(np.abs(x), _QUANTILES) for x in (old, new))
    ratios = np.log(after / before)
    typical = float(np.median(ratios))
    was, now = np.sign(old).mean(), np.sign(new).mean()
    sign = -1 if abs(was) > 0.3 and abs(was + now) < abs(was) / 2 else 1
    is_scaled = abs(typical) > np.log(_LEAST_FACTOR)
    if not is_scaled:
        return -1.0 if sign < 0 else None
    if np.abs(ratios - typical).mean() > 0.1 * abs(typical):
        return None
    power = round(typical / np.log(10))
    is_decimal = power != 0 and abs(typical - power * np.log(10)) < np.log(_LEAST_FACTOR)
    return sign * (10.0**power if is_decimal else float(f"{np.exp(typical):.2g}"))


def factor_text(factor: float) -> str:
    """To follow "the values are"."""
    if factor == -1:
        return "of the opposite sign"
    size = abs(factor)
    text = (
        f"about {size:,g} times as large"
        if size > 1
        else f"about 1/{float(f'{1 / size:.2g}'):,g} as large"
    )
    return text + ", and of the opposite sign" * (factor < 0)
