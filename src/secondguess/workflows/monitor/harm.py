"""What a change does to the predictions: undo it in the new rows, and see how far they move.

Harm is the mean squared movement, as a share of the predictions' variance. If they were right
before, that is the share of the model's lead over a constant prediction that the change can cost.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.table import Table
from secondguess.workflows.monitor.columns import Change, Kind, parts_of
from secondguess.workflows.monitor.rows import Rows
from secondguess.workflows.monitor.sampling import some_of
from secondguess.workflows.monitor.trees import fit_trees, predict_trees

Respond = Callable[[Rows], Floats]

# Changes whose harms add up to this raise the alarm.
ALARM_HARM = 0.01
# An accurate regressor alarms sooner: when this share could be added to its squared error.
_ALARM_ERROR = 0.05
_LEAST_ALARM = 1e-4
PROBE_ROWS = 400
_DAY, _WEEK = 86_400, 7 * 86_400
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
    for feature, change in changes.items():
        donors, position = _donors(old, new, feature, change, rng), new.positions[feature]
        rows = np.flatnonzero(donors >= 0)
        taken = old.table.cells[donors[rows], position]
        if new.table.schema[position].kind == "date":
            taken = _date_undone(found[rows, position], taken, change)
        undone[rows, position] = taken
    harms = dict.fromkeys(changes, 0.0)
    for feature in changes:
        position = new.positions[feature]
        own, taken = found[:, position], undone[:, position]
        moved = np.flatnonzero((own != taken) & ~(np.isnan(own) & np.isnan(taken)))
        if len(probes := some_of(moved, PROBE_ROWS, rng)):
            cells = undone[np.tile(probes, 2)]
            cells[len(probes) :, position] = own[probes]
            before, after = np.split(respond(Rows(Table(new.table.schema, cells), new.steps)), 2)
            harms[feature] = float(
                ((after - before) ** 2).sum(axis=1).mean() * len(moved) / len(new)
            )
    return harms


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
        kept = own - own % _DAY + taken % _DAY
    else:
        return taken
    return np.where(np.isnan(kept), taken, kept)


def _donors(
    old: Rows, new: Rows, feature: int, change: Change, rng: np.random.Generator
) -> Indices:
    """For each new row, the old row whose cell would undo the change, or -1 to keep its own."""
    if change.kind == Kind.RELATION:  # The right cells are unknown, but as far off as random ones.
        donors = rng.integers(len(old), size=len(new))
        return np.where(rng.random(len(new)) < change.share, donors, -1)
    if change.parts:
        parts = np.vstack([parts_of(rows, feature)[:, change.parts] for rows in (old, new)])
        patterns = np.unique(np.nan_to_num(parts, nan=-1), axis=0, return_inverse=True)[1].ravel()
        before, after = np.split(patterns.astype(float), [len(old)])
        return _category_donors(before, after, rng)
    before, after = (rows.features.cells[:, feature] for rows in (old, new))
    if old.features.schema[feature].is_nominal:
        return _category_donors(before, after, rng)
    return _number_donors(before, -after if change.is_reversed else after, rng)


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
