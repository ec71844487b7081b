"""What a change does to the predictions: undo it in the new rows, and see how far they move.

Harm is the mean squared movement, as a share of the predictions' variance. If they were right
before, that is the share of the model's lead over a constant prediction that the change can cost.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.table import Table
from secondguess.table.temporal import DAY
from secondguess.workflows.monitor.columns import Change, Kind, parts_of
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.relations import fit_trees, predict_trees
from secondguess.workflows.monitor.sampling import some_of
from secondguess.workflows.monitor.strays import Strays, span_codes

Respond = Callable[[Rows], Floats]

# Changes whose harms add up to this raise the alarm.
ALARM_HARM = 0.01
# An accurate regressor alarms sooner: when this share could be added to its squared error.
_ALARM_ERROR = 0.05
_LEAST_ALARM = 1e-4
PROBE_ROWS = 400
_WEEK = 7 * DAY
_MATCHING_ROUNDS = 15
_SURROGATE_ROUNDS = 60
_SURROGATE_OUTPUTS = 6


class Stakes(NamedTuple):
    """The ``variance`` of the usual predictions, and the harm that raises the ``alarm``."""

    variance: float
    alarm: float


def find_stakes(outputs: Floats, squared_error: float | None) -> Stakes:
    """``squared_error`` is a regressor's mean one, if that is known."""
    variance = float(outputs.var(axis=0).sum())
    if squared_error is None or not variance:
        return Stakes(variance, ALARM_HARM)
    alarm = np.clip(_ALARM_ERROR * squared_error / variance, _LEAST_ALARM, ALARM_HARM)
    return Stakes(variance, float(f"{alarm:.1g}"))


def find_harms(
    old: Rows, new: Rows, changes: dict[int, Change], respond: Respond, rng: np.random.Generator
) -> dict[int, float]:
    """The mean squared movement from each change, by position among the features.

    The other changes are undone meanwhile, since a large one can leave no room for a second.
    """
    found, undone = new.table.cells, new.table.cells.copy()
    are_stray, extents = {}, {}
    for feature, change in changes.items():
        donors, are_stray[feature] = _donors(old, new, feature, change, rng)
        extents[feature] = _extents(old, new, feature, change, donors)
        rows, position = np.flatnonzero(donors >= 0), new.positions[feature]
        taken = old.table.cells[donors[rows], position]
        if new.table.schema[position].kind == "date":
            taken = _date_undone(found[rows, position], taken, change)
        undone[rows, position] = taken
    harms = dict.fromkeys(changes, 0.0)
    for feature, is_stray in are_stray.items():
        position = new.positions[feature]
        own, taken = found[:, position], undone[:, position]
        is_moved = (own != taken) & ~(np.isnan(own) & np.isnan(taken))
        # A few strays can do more harm than a drift of all the rest, so each has its own probes.
        for moved in (is_moved & is_stray, is_moved & ~is_stray):
            weights = moved * extents[feature]
            if len(probes := _evenly(own, weights, min((weights > 0).sum(), PROBE_ROWS), rng)):
                cells = undone[np.tile(probes, 2)]
                cells[len(probes) :, position] = own[probes]
                outputs = respond(Rows(Table(new.table.schema, cells), new.steps))
                before, after = np.split(outputs, 2)
                movement = ((after - before) ** 2).sum(axis=1).mean()
                harms[feature] += float(movement * weights.mean())
    return harms


def _extents(old: Rows, new: Rows, feature: int, change: Change, donors: Indices) -> Floats:
    """How much of each cell has changed. A donor gives a whole text, where only a part of it has.

    Words add up, so changing some part of them has that part of the squared movement.
    """
    if change.changed_parts is not None:
        return change.changed_parts
    is_text = new.positions[feature] in old.texts and not old.features.schema[feature].is_nominal
    if not is_text or change.kind == Kind.RELATION:
        return np.ones(len(new))
    lengths = old.features.cells[donors, feature], new.features.cells[:, feature]
    return np.nan_to_num(1 - np.minimum(*lengths) / np.maximum(*lengths).clip(1), nan=1)


def fit_surrogate(features: Table, outputs: Floats) -> Respond:
    """Trees that imitate the predictions, in place of a model that cannot be called."""
    centred = outputs - outputs.mean(axis=0)
    # Principal axes keep distances, and need fewer trees than the classes would.
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    axes = axes[:, sizes >= 0.01 * sizes.sum() / len(sizes)][:, -_SURROGATE_OUTPUTS:]
    unit = centred.std() or 1.0  # LightGBM works in single precision.
    forests = [fit_trees(features, y / unit, _SURROGATE_ROUNDS) for y in (centred @ axes).T]
    return lambda rows: unit * np.column_stack([predict_trees(x, rows.features) for x in forests])


def _date_undone(own: Floats, taken: Floats, change: Change) -> Floats:
    """Only in what has changed: a date that moved on keeps its weekday and its time of day."""
    if change.kind == Kind.MOVES_ON:
        kept = own - ((own - taken) / _WEEK).round() * _WEEK
    elif change.parts:
        kept = own - own % DAY + taken % DAY
    else:
        return taken
    return np.where(np.isnan(kept), taken, kept)


def _donors(
    old: Rows, new: Rows, feature: int, change: Change, rng: np.random.Generator
) -> tuple[Indices, Mask]:
    """For each new row, the old row whose cell would undo the change, or -1 to keep its own.

    Then, which of the rows are strays.
    """
    no_strays = np.zeros(len(new), bool)
    if change.kind == Kind.RELATION:  # The right cells are unknown, but as far off as random ones.
        donors = rng.integers(len(old), size=len(new))
        return np.where(rng.random(len(new)) < change.share, donors, -1), no_strays
    if change.changed_parts is not None:
        donors = rng.choice(np.flatnonzero(old.table.codes(old.positions[feature]) >= 0), len(new))
        return np.where(change.changed_parts > 0, donors, -1), no_strays
    if change.parts:
        parts = np.vstack([parts_of(rows, feature)[:, change.parts] for rows in (old, new)])
        patterns = np.unique(np.nan_to_num(parts, nan=-1), axis=0, return_inverse=True)[1].ravel()
        before, after = np.split(patterns.astype(float), [len(old)])
        return _category_donors(before, after, rng), no_strays
    before, after = (rows.features.cells[:, feature] for rows in (old, new))
    strays = change.strays
    donors = _stray_donors(before, after, strays, rng)
    if len(rows := np.flatnonzero(donors >= 0)):
        donors[rows] = _matched(old.features, new.features.take(rows), feature, donors[rows])
    if strays.unit:
        chances = strays.unit.chances(after) * strays.rest(after)
        rows = _evenly(after, chances, round(chances.sum()), rng)
        order = np.argsort(before)[: np.count_nonzero(~np.isnan(before))]
        ends = before[order[:-1]] / 2 + before[order[1:]] / 2
        donors[rows] = order[np.searchsorted(ends, after[rows] / strays.unit.factor)]
    is_stray = donors >= 0
    if (strays.rest_differs or change.is_reversed) and len(rest := after[~is_stray]):
        undo = _category_donors if old.features.schema[feature].is_nominal else _number_donors
        donors[~is_stray] = undo(before, -rest if change.is_reversed else rest, rng)
    return donors, is_stray


def _stray_donors(old: Floats, new: Floats, strays: Strays, rng: np.random.Generator) -> Indices:
    """As many cells as are in surplus give way to those that they can have replaced."""
    donors, spans = np.full(len(new), -1), (*strays.surplus, *strays.deficit)
    before, after = (span_codes(spans, x) + 1 for x in (old, new))
    was, now = (np.bincount(x, minlength=len(spans) + 1) / len(x) for x in (before, after))
    # A fault that strikes at random leaves this share of every value.
    kept = min(now[0] / was[0], 1) if was[0] and strays.is_random else 1.0
    left = np.where(np.arange(len(was)) > len(strays.surplus), now, kept * was)
    if not (lost := (was - left).clip(0)[before] / was[before]).any():
        return donors
    for code in range(1, len(strays.surplus) + 1):
        n_strays = round(max(now[code] - left[code], 0) * len(new))
        rows = some_of(np.flatnonzero(after == code), n_strays, rng)
        donors[rows] = rng.permutation(_evenly(old, lost, len(rows), rng))
    return donors


def _evenly(cells: Floats, weights: Floats, size: int, rng: np.random.Generator) -> Indices:
    """Rows drawn by weight, at even steps through their values, so that a few stand for all."""
    order = np.lexsort([rng.random(len(cells)), cells])
    totals = weights[order].cumsum()
    return order[np.searchsorted(totals, (np.arange(size) + 0.5) * totals[-1] / max(size, 1))]


def _matched(old: Table, new: Table, feature: int, donors: Indices) -> Indices:
    """The donors, reordered so that each goes to a row whose other cells suggest its value."""
    others = [at for at in range(len(old.schema)) if at != feature]
    codes = np.unique(old.cells[:, feature], return_inverse=True)[1]
    if not others or not np.ptp(codes[donors]):
        return donors
    trees = fit_trees(old.select(others), codes / codes.max(), _MATCHING_ROUNDS)
    theirs, ours = (predict_trees(trees, x.select(others)) for x in (old.take(donors), new))
    return donors[np.argsort(theirs, kind="stable")][np.argsort(np.argsort(ours, kind="stable"))]


def _category_donors(old: Floats, new: Floats, rng: np.random.Generator) -> Indices:
    """Values in surplus give way to those in deficit. A missing value counts as one."""
    codes = np.unique(np.append(old, new), return_inverse=True)[1]
    before, after = codes[: len(old)], codes[len(old) :]
    was, now = (np.bincount(x, minlength=codes.max() + 1) / len(x) for x in (before, after))
    deficit = (was - now).clip(0)[before] / was[before]
    if not deficit.any():
        return np.full(len(new), -1)
    donors = rng.choice(len(old), len(new), p=deficit / deficit.sum())
    return np.where(rng.random(len(new)) < 1 - was[after] / now[after], donors, -1)


def _number_donors(old: Floats, new: Floats, rng: np.random.Generator) -> Indices:
    """Each number becomes the old one of the same rank, and as many are missing as were."""
    donors = _category_donors(np.isnan(old) * 1.0, np.isnan(new) * 1.0, rng)
    present, known = np.flatnonzero(~np.isnan(new)), np.flatnonzero(~np.isnan(old))
    if len(present) and len(known):
        present = present[np.lexsort([rng.random(len(present)), new[present]])]
        ranks = ((np.arange(len(present)) + 0.5) * len(known) / len(present)).astype(np.intp)
        matched = known[np.argsort(old[known], kind="stable")][ranks]
        donors[present] = np.where(donors[present] < 0, matched, donors[present])
    return donors
