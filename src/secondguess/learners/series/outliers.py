"""Lone values far beyond all else in their series, such as a slip of the keyboard."""

import numpy as np

from secondguess.learners.series.panel import Panel
from secondguess.runtime.arrays import Floats, Indices, Mask

FEWEST_CHANGES = 8
# An outlier lies this many times as far from its neighbours as the series' large changes do.
# Slow sellers have a long tail of orders, which their mean must keep.
FAR, FAR_IF_INTERMITTENT = 3.0, 10.0
# With a neighbour on one side only, a jump may be a change of level, unless it is this many levels.
UNCONFIRMED_JUMP = 2.0
# A jump of this share of its size, a season before or after, shows it to be the season's.
ECHO = 0.25


def find_outliers(panel: Panel, values: Floats, seasons: list[float], cuts: Indices) -> Mask:
    """A row from its series' cut on is judged only by those before it."""
    found, is_intermittent = np.zeros(len(values), bool), panel.is_intermittent(cuts)
    for series, cut in enumerate(cuts):
        rows = panel.starts[series] + np.flatnonzero(~np.isnan(values[panel.rows(series)]))
        own, n_seen = values[rows], int(np.searchsorted(rows, cut))
        changes = np.sort(np.abs(np.diff(own[:n_seen])))
        if is_intermittent[series]:
            changes = changes[changes > 0]
        if len(changes) < FEWEST_CHANGES:
            continue
        # Each outlier makes two large changes, and a few must not hide each other.
        large = changes[-1 - 2 * (1 + int(np.sqrt(len(changes)) / 6))]
        jumps, levels = _jumps(own, n_seen)
        least = (FAR_IF_INTERMITTENT if is_intermittent[series] else FAR) * large
        least += 1e-6 * levels
        is_unconfirmed = (rows == rows[0]) | (rows >= rows[n_seen - 1])
        least = np.maximum(least, UNCONFIRMED_JUMP * levels * is_unconfirmed)
        for at in np.flatnonzero(np.abs(jumps) > least):
            known = slice(max(n_seen, at))
            is_echo = _is_a_season_apart(np.abs(rows[known] - rows[at]), seasons)
            found[rows[at]] = not (jumps[known][is_echo] / jumps[at] > ECHO).any()
    return found


def _jumps(values: Floats, n_seen: int) -> tuple[Floats, Floats]:
    """How far each lies outside its two nearest known neighbours, and the size of those."""
    at = np.arange(len(values))
    first, second = at - 1, np.where(at + 1 < n_seen, at + 1, at - 2)
    first[0] = 2
    low, high = np.sort([values[first], values[second]], axis=0)
    return values - values.clip(low, high), np.maximum(-low, high)


def _is_a_season_apart(distances: Indices, seasons: list[float]) -> Mask:
    """A feast falls a step earlier or later in some years, where those have no whole steps."""
    reaches = [np.abs(distances - x) < (1.5 if x % 1 else 0.5) for x in seasons]
    return np.any([np.zeros(len(distances), bool), *reaches], axis=0)
