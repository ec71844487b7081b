"""Faults in some of a column's rows: values in surplus, among others that are as they were.

Such a value says nothing of the one that it replaced, as a value that drifted does.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.workflows.monitor.evidence import (
    Evidence,
    commonest,
    range_shares,
    shares_between,
)

# Once a column has changed, this chance is enough to say where else it has.
_LOOSE_LEVEL = 0.002
_MOST_VALUES, _MOST_RANGES = 40, 3
# A stray value is this many times as common as it was. Drift seldom does that to a range.
_SURGE = 4
# If more of the rows are in new ranges, the whole column has moved.
_MOST_SHARE = 0.75
# A date or a counter does not go on by this many times its range.
_FARTHEST_STEP = 20
# The factors between units that are tried, and the shares of the rows that may be in the other.
_FACTORS = 10.0 ** (np.append(np.arange(-450, -8), np.arange(9, 451)) / 50)
_SHARES = np.geomspace(0.001, 1, 30)


class Span(NamedTuple):
    """The values from ``low`` to ``high``. NaN stands for the missing ones."""

    low: float
    high: float

    def holds(self, cells: Floats) -> Mask:
        return np.isnan(cells) if np.isnan(self.low) else (cells >= self.low) & (cells <= self.high)


MISSING = Span(np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class OtherUnit:
    """Some cells were multiplied by ``factor``: between each two ``edges``, these ``shares``."""

    factor: float
    edges: Floats
    shares: Floats

    def chances(self, cells: Floats) -> Floats:
        return self.shares[np.searchsorted(self.edges, cells)] * (np.abs(cells) > 0)


@dataclass(frozen=True)
class Strays:
    """Cells in ``surplus`` took the place of those in ``deficit``, and if ``is_random`` of any.

    Of the other cells, some may be in another ``unit``, or else the ``rest_differs`` as a whole.
    """

    surplus: tuple[Span, ...] = ()
    deficit: tuple[Span, ...] = ()
    is_random: bool = True
    rest_differs: bool = True
    unit: OtherUnit | None = None

    def rest(self, cells: Floats) -> Mask:
        return (span_codes((*self.surplus, *self.deficit), cells) < 0) & ~np.isnan(cells)


def span_codes(spans: tuple[Span, ...], cells: Floats) -> Indices:
    """The position of the first span that holds each cell, or -1."""
    codes = np.full(len(cells), -1)
    for at, span in reversed(list(enumerate(spans))):
        codes[span.holds(cells)] = at
    return codes


def stray_categories(old: Floats, new: Floats, are_new: bool, evidence: Evidence) -> Strays:
    """``are_new`` if more values are unseen than chance explains."""
    loose = replace(evidence, level=_LOOSE_LEVEL)
    unseen = np.setdiff1d(new[~np.isnan(new)], old) if are_new else np.empty(0)
    surplus = _moved_values(old, new, loose)[0]
    if len(unseen) > _MOST_VALUES:  # Too many to take one by one.
        return Strays()
    found = Strays(tuple(dict.fromkeys([*surplus, *(Span(x, x) for x in unseen.tolist())])))
    found = _with_rest(found, old, new, loose, is_nominal=True)
    return Strays() if found.rest_differs else found


def stray_numbers(
    old: Floats, new: Floats, missing: tuple[Span, ...], evidence: Evidence
) -> Strays:
    """The fewest that leave the rest as it was: the ``missing``, spikes, and ranges that filled."""
    loose = replace(evidence, level=_LOOSE_LEVEL)
    is_old, is_new = ~np.isnan(old), ~np.isnan(new)
    before, after, present = old[is_old], new[is_new], evidence.of(is_old, is_new)
    spikes = _spikes(before, after, present)
    ranges = _filled_ranges(before, after, spikes, present)
    if (spikes or ranges) and _is_shifted(before, after, loose.of(is_old, is_new)):
        spikes = ranges = ()
    if ranges:
        # Whole numbers in another unit repeat too, so they are first taken as no spikes.
        for apart in dict.fromkeys([tuple(x for x in spikes if not x.low), spikes]):
            found = Strays((*missing, *apart), rest_differs=False)
            is_old, is_new = found.rest(old), found.rest(new)
            if unit := _other_unit(old[is_old], new[is_new], ranges, loose.of(is_old, is_new)):
                return replace(found, unit=unit)
    for n_spans in range(len(spans := (*spikes, *ranges)) + 1):
        found = _with_rest(Strays((*missing, *spans[:n_spans])), old, new, loose)
        if not found.rest_differs:
            return found
    # Beside a drift, only what no drift gives is told from it.
    foreign = [x for x in spikes if _stands_out(x.low, before, after)]
    foreign += [x for x in ranges if _is_far(x, before, after)]
    found = _with_rest(Strays((*missing, *foreign)), old, new, loose)
    return Strays(found.surplus) if found.rest_differs else found


def strays_in_time(old: Floats, new: Floats, evidence: Evidence) -> tuple[Span, ...]:
    """Of a date or a counter that has moved on: spikes that it cannot have moved to."""
    values, reach = commonest(old, new), np.ptp(old)
    shares = shares_between(values, values, old, new)
    is_far = (values < old.min() - reach) | (values > np.median(new) + _FARTHEST_STEP * reach)
    is_stray = is_far & evidence.differ(shares.was, shares.now) & (shares.now < 0.5)
    return tuple(Span(x, x) for x in values[is_stray].tolist())


def _moved_values(
    old: Floats, new: Floats, evidence: Evidence
) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """Those that have clearly gained, and those that have clearly lost. Missing counts as one."""
    spans = [Span(x, x) for x in commonest(old, new, _MOST_VALUES).tolist()]
    was, now = (np.array([x.holds(cells).mean() for x in spans]) for cells in (old, new))
    moves = (now - was) * evidence.differ(was, now)
    gained, lost = (tuple(spans[at] for at in np.flatnonzero(x)) for x in (moves > 0, moves < 0))
    return gained, lost


def _with_rest(
    found: Strays, old: Floats, new: Floats, evidence: Evidence, is_nominal: bool = False
) -> Strays:
    """With the value that the strays came from, if there is one, and whether that is all."""
    if not found.surplus:
        return found
    is_old, is_new = (span_codes(found.surplus, x) < 0 for x in (old, new))
    if is_old.any() and is_new.any():
        lost = _moved_values(old[is_old], new[is_new], evidence.of(is_old, is_new))[1]
        losses = {x: x.holds(old).mean() - x.holds(new).mean() for x in lost}
        # No more values gave way than took their place.
        most = sorted(lost, key=lambda x: -losses[x])[: len(found.surplus)]
        found = replace(found, deficit=tuple(most))
    is_old, is_new = found.rest(old), found.rest(new)
    if found.deficit and not evidence.differ(*(x.mean(keepdims=True) for x in (is_old, is_new))):
        found = replace(found, is_random=False)
    elif found.deficit and is_new.mean() > is_old.mean():  # The rest gained from the deficit too.
        return found
    if not is_old.any() or not is_new.any():
        return replace(found, rest_differs=bool(is_new.any()))
    rest = old[is_old], new[is_new], evidence.of(is_old, is_new)
    return replace(found, rest_differs=any(_moved_values(*rest)) if is_nominal else _differ(*rest))


def _differ(old: Floats, new: Floats, evidence: Evidence) -> bool:
    shares = range_shares(old, new)
    return bool(evidence.differ(shares.was, shares.now).any())


def _spikes(old: Floats, new: Floats, evidence: Evidence) -> tuple[Span, ...]:
    values, counts = np.unique(new, return_counts=True)
    # In a column of codes, a few strays are not among the commonest. Unseen ones are tried too.
    is_unseen = ~np.isin(values, old) & (counts > 2)
    values = np.union1d(commonest(old, new, _MOST_VALUES), values[is_unseen])
    shares = shares_between(values, values, old, new)
    gains = (shares.now - shares.was) * evidence.differ(shares.was, shares.now)
    most = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains > 0), _MOST_RANGES)]
    return tuple(Span(x, x) for x in values[most].tolist() if not _is_gathered(x, old, new))


def _is_gathered(value: float, old: Floats, new: Floats) -> bool:
    """Whether the old values of a spike's ranks are gone, as after a cap or rounding."""
    ranks = [(new < value).mean(), (new <= value).mean()]
    span = Span(*np.quantile(old, ranks, method="nearest"))
    was, now = ((span.holds(x) & (x != value)).mean() for x in (old, new))
    return bool(now < was / _SURGE * (new != value).mean())


def _filled_ranges(
    old: Floats, new: Floats, spikes: tuple[Span, ...], evidence: Evidence
) -> tuple[Span, ...]:
    """Each is the run of values over which the new share most exceeds ``_SURGE`` times the old."""
    found: tuple[Span, ...] = ()
    for _ in range(_MOST_RANGES):
        is_old, is_new = (span_codes((*spikes, *found), x) < 0 for x in (old, new))
        if not is_old.any() or not is_new.any():
            break
        before, after, rest = old[is_old], new[is_new], evidence.of(is_old, is_new)
        values = np.union1d(before, after)
        each = shares_between(values, values, before, after)
        sums = np.append(0, (each.now - _SURGE * each.was).cumsum())
        if not (end := (sums - np.minimum.accumulate(sums)).argmax()):
            break
        start = sums[:end].argmin()
        was, now = (x[start:end].sum(keepdims=True) for x in (each.was, each.now))
        # The run was the best of many, though of far fewer if it is a tail.
        n_runs = _MOST_VALUES if start == 0 or end == len(values) else _MOST_VALUES * len(values)
        if not replace(rest, level=rest.level / n_runs).differ(was, now)[0]:
            break
        found += (Span(float(values[start]), float(values[end - 1])),)
    return found if found and (span_codes(found, new) >= 0).mean() <= _MOST_SHARE else ()


def _other_unit(
    old: Floats, new: Floats, ranges: tuple[Span, ...], evidence: Evidence
) -> OtherUnit | None:
    """The likeliest mixture of the old cells and a multiple of them, if the new ones fit it."""
    filled = new[(span_codes(ranges, new) >= 0) & (new != 0)]
    if not old.any() or not len(filled):
        return None
    cuts = [(old[old != 0], 17), (filled, 9), (new[new != 0], 17)]
    edges = np.concatenate([np.quantile(x, np.linspace(0, 1, n)) for x, n in cuts])
    repeated = commonest(old, new)
    edges = np.unique([*edges, *repeated, *np.nextafter(repeated, -np.inf)])
    # A narrow column falls between the usual factors.
    factors = np.append(_FACTORS, np.median(np.abs(filled)) / np.median(np.abs(old[old != 0])))
    factors = factors[np.abs(np.log(factors)) >= np.log(1.5)]

    def binned(cells: Floats, ends: Floats) -> Floats:
        below = np.searchsorted(np.sort(cells), ends, "right")
        return np.diff(below, prepend=0, append=len(cells)) / len(cells)

    was, now = binned(old, edges), binned(new, edges)
    scaled = _SHARES[:, None, None] * binned(old, edges / factors[:, None] * (1 + 1e-12))
    mixed = (1 - _SHARES[:, None, None]) * was + scaled
    fits = np.log(mixed + 0.1 / len(old)) @ now
    best = np.unravel_index(fits.argmax(), fits.shape)
    if _SHARES[best[0]] > _MOST_SHARE or evidence.differ(mixed[best], now).any():
        return None
    shares = np.divide(scaled[best], mixed[best], out=np.zeros(len(now)), where=mixed[best] > 0)
    return OtherUnit(float(factors[best[1]]), edges, shares)


def _is_shifted(old: Floats, new: Floats, evidence: Evidence) -> bool:
    """Ages that are all one more look much like the youngest having become the oldest."""
    steps = [step for step in (new.min() - old.min(), new.max() - old.max()) if step % 1 == 0]
    return any(step and not _differ(old, new - step, evidence) for step in steps)


def _stands_out(value: float, old: Floats, new: Floats) -> bool:
    """Whether a spike is far from the old values, or far above them and its new neighbours."""
    values, counts = np.unique(new, return_counts=True)
    at = int(np.searchsorted(values, value))
    beside = np.append(counts[max(at - 2, 0) : at], counts[at + 1 : at + 3]).max(initial=0)
    usual = max(beside / len(new), (old == value).mean())
    return counts[at] / len(new) > _SURGE * usual or _is_far(Span(value, value), old, new)


def _is_far(span: Span, old: Floats, new: Floats) -> bool:
    """Whether its cells are mostly further from all others than those are from each other."""
    others = np.append(old[~span.holds(old)], new[~span.holds(new)])
    middle = np.median(new[span.holds(new)])
    return bool(len(others) and np.abs(others - middle).min() > np.ptp(others))
