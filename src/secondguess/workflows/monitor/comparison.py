"""Comparing new rows with the reference, with allowance for rows that belong together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri

from secondguess.core.splitting.folds import effective_rows
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import (
    Change,
    Kind,
    column_change,
    in_own_terms,
    part_change,
)
from secondguess.workflows.monitor.evidence import Evidence
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.harm import Respond, Stakes, find_harms, fit_surrogate
from secondguess.workflows.monitor.relations import (
    LostRelation,
    Resemblance,
    find_resemblance,
    lost_relations,
    stacked,
)
from secondguess.workflows.monitor.texts import (
    movement_from_words,
    variance_from_texts,
    variance_from_words,
    word_change,
)

_MOST_CATEGORIES = 40
_CUTS = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
# A few groups can agree by luck. This is the chance that they differ more than is allowed for.
_LUCK = 0.005


@dataclass(frozen=True, eq=False)
class Groups:
    """Each new row's group. The reference keeps none, so its own are taken to be as large.

    ``old_ratio`` is how many rows the reference stands for, for each that the new rows stand for.
    """

    codes: Indices
    old_ratio: float

    def whole(self, rows: Evidence) -> Evidence:
        """As if the rows of a group were all alike."""
        return self._worth(rows, effective_rows(np.bincount(self.codes).astype(float)))

    def of_column(self, rows: Evidence, column: Column, cells: Floats) -> Evidence:
        """By how far the groups differ in this column of the new rows: its design effect."""
        sizes, least = np.bincount(self.codes), self.whole(rows)
        marks = [x for x in _marks(column, cells) if 0 < x.mean() < 1]
        if not marks or (n_groups := np.count_nonzero(sizes)) < 2:
            return least
        sums = [np.bincount(self.codes, (x - x.mean()) / x.std()) for x in marks]
        effect = max(x @ x for x in sums) / len(cells) * n_groups / chdtri(n_groups - 1, 1 - _LUCK)
        return self._worth(rows, max(len(cells) / max(effect, 1), least.n_new))

    def _worth(self, rows: Evidence, n_new: float) -> Evidence:
        n_old = n_new * max(self.old_ratio, 1)
        return Evidence(min(rows.n_old, n_old), min(rows.n_new, n_new), rows.level)


def _marks(column: Column, cells: Floats) -> list[np.ndarray]:
    """Masks of the kinds of cell whose shares are compared."""
    is_missing = np.isnan(cells)
    if not len(present := cells[~is_missing]):
        return []
    if not column.is_nominal:
        return [is_missing, *(cells <= cut for cut in np.quantile(present, _CUTS))]
    values, counts = np.unique(present, return_counts=True)
    return [is_missing, *(cells == x for x in values[np.argsort(-counts)[:_MOST_CATEGORIES]])]


# The chance of a false finding, for each of the kinds of test, over all the columns.
LEVEL = 0.002
# A change with under this share of an alarm's harm is left out in judging resemblance.
_NEGLIGIBLE = 0.2
# A smaller share of the rows can hide in the classifier's own noise.
_LEAST_EXCESS = 0.1
_REVERSED = -0.5


@dataclass(frozen=True, eq=False)
class RowComparison:
    """``respond`` is None for a model that cannot be called. ``time`` names the column of times."""

    old: Rows
    new: Rows
    old_outputs: Floats
    new_outputs: Floats
    stakes: Stakes
    respond: Respond | None
    time: str | None
    level: float
    seed: int
    groups: Groups | None = None
    # Whether the model is known not to have seen the old rows.
    is_old_unseen: bool = False

    @cached_property
    def changes(self) -> list[Change]:
        """The most harmful first."""
        return sorted(self._findings.values(), key=lambda change: (-change.harm, -change.share))

    @property
    def harm(self) -> float:
        return sum(change.harm for change in self.changes if change.kind != Kind.MOVES_ON)

    @property
    def movement(self) -> float:
        """How far the predictions' mean and spread have moved, on the scale of harm."""
        was, now = (
            _with_deviations(x, self.old_outputs) for x in (self.old_outputs, self.new_outputs)
        )
        return float(
            np.square(now.mean(axis=0) - was.mean(axis=0)).sum() / (self.stakes.variance or 1)
        )

    @cached_property
    def predictions_moved(self) -> bool:
        """Whether given predictions differ in mean or spread, more than a date explains."""
        if self.respond is not None:  # The model is the same, so only its columns can differ.
            return False
        old, new, evidence = self.old_outputs, self.new_outputs, self.evidence
        was, now = (_with_deviations(x, old) for x in (old, new))
        moves = now.mean(axis=0) - was.mean(axis=0)
        variances = np.vstack([was, now]).var(axis=0) * (1 / evidence.n_old + 1 / evidence.n_new)
        is_sure = np.abs(moves) > -ndtri(self.level / 2 / len(moves)) * np.sqrt(variances)
        unexplained = moves @ moves - self.stakes.alarm * self.stakes.variance
        if not is_sure.any() or unexplained <= 0:
            return False
        moving = {at: x for at, x in self._findings.items() if x.kind == Kind.MOVES_ON}
        if not moving:
            return True
        # Trees that saw the new rows too would put any change in the predictions down to the date.
        of_time = self._harms(moving, fit_surrogate(self.old.features, old))
        return bool(unexplained > 2 * sum(of_time.values()))

    @cached_property
    def share_from_texts(self) -> float:
        """The part of the predictions' variance that comes from the words of texts."""
        positions = list(self.old.texts)
        if not positions or self.stakes.variance <= 0:
            return 0.0
        if self.respond:
            variance = variance_from_texts(self.new, positions, self.new_outputs, self.respond)
        else:  # A ridge regression finds about half of it.
            variance = 2 * sum(
                variance_from_words(self.old, x, self.old_outputs) for x in positions
            )
        return min(variance / self.stakes.variance, 1)

    @property
    def alarm(self) -> bool:
        return self.harm >= self.stakes.alarm or self.predictions_moved

    def among(self, old: Mask, new: Mask) -> "RowComparison":
        """Of these rows alone."""
        groups = self.groups and replace(self.groups, codes=self.groups.codes[new])
        return replace(
            self,
            old=self.old.take(old),
            new=self.new.take(new),
            old_outputs=self.old_outputs[old],
            new_outputs=self.new_outputs[new],
            groups=groups,
        )

    @cached_property
    def evidence(self) -> Evidence:
        return self.groups.whole(self._row_evidence) if self.groups else self._row_evidence

    @cached_property
    def resemblance(self) -> Resemblance:
        """By all the columns but those that move on, or whose change does not matter."""
        found, negligible = self._findings.items(), _NEGLIGIBLE * self.stakes.alarm
        idle = {at for at, x in found if x.kind == Kind.MOVES_ON or x.harm < negligible}
        return self._resemblance_without(idle)

    @cached_property
    def _row_evidence(self) -> Evidence:
        return Evidence(self.old.worth(self.new), self.new.worth(self.old), self.level)

    @cached_property
    def _findings(self) -> dict[int, Change]:
        """By position among the features."""
        old, new = self.old.features, self.new.features
        level = self.level / max(len(old.schema), 1)
        of_rows, of_groups = (replace(x, level=level) for x in (self._row_evidence, self.evidence))
        found: dict[int, Change] = {}
        # The predictions can speak for a text only if they come from it alone.
        is_alone = self.is_old_unseen and len(old.schema) == 1
        outputs: Any = (self.old_outputs, self.new_outputs) if is_alone else None
        for at, column in enumerate(old.schema):
            cells = old.cells[:, at], new.cells[:, at]
            each = self.groups.of_column(of_rows, column, cells[1]) if self.groups else of_rows
            whole = column_change(column, *cells, each, column.name == self.time)
            whole = whole and in_own_terms(whole, self.old, at)
            words = word_change(self.old, self.new, self.old.positions[at], of_groups, outputs)
            if words and whole and not np.ptp(cells[1]):  # One text in every row is no new topic.
                whole, words = replace(whole, changed_parts=words.changed_parts), None
            if changes := [
                x for x in (words, whole, part_change(self.old, self.new, at, each)) if x
            ]:
                found[at] = max(changes, key=_interest)
        for at, lost in lost_relations(self.old, new, found, of_groups).items():
            found[at] = self._with_lost_relation(at, found.get(at), lost)
        found |= self._joint_changes(set(found))
        if not found or self.stakes.variance <= 0:
            return found
        # Only the new rows show what the model makes of the changed values.
        outputs = np.vstack([self.old_outputs, self.new_outputs])
        harms = self._harms(found, self.respond or fit_surrogate(stacked(old, new), outputs))
        for at, change in found.items():
            position = self.old.positions[at]
            if self.respond and change.added:
                harms[at] = movement_from_words(self.new, position, change.added, self.respond)
            elif not self.respond and change.changed_parts is not None:  # Trees read no words.
                of_words = variance_from_words(self.old, position, self.old_outputs)
                harms[at] = 2 * of_words * float(change.changed_parts.mean())
        return {at: replace(x, harm=harms[at] / self.stakes.variance) for at, x in found.items()}

    def _harms(self, changes: dict[int, Change], respond: Respond) -> dict[int, float]:
        return find_harms(self.old, self.new, changes, respond, np.random.default_rng(self.seed))

    def _with_lost_relation(self, at: int, change: Change | None, lost: LostRelation) -> Change:
        schema = self.old.features.schema
        name, partner = schema[at].name, schema[lost.partner].name
        is_reversed = lost.kept < _REVERSED
        if change and change.kind in (Kind.SIGN, Kind.UNIT):
            return replace(change, is_reversed=change.is_reversed or is_reversed)
        if change and (change.kind != Kind.DISTRIBUTION or not is_reversed):
            return change
        if is_reversed and not schema[at].is_nominal:
            return Change(name, Kind.SIGN, f"it goes the other way with {partner!r}", 1.0, True)
        detail = f"it no longer goes with {partner!r} as it did"
        return Change(name, Kind.RELATION, detail, min(1 - lost.kept, 1), partner=partner)

    def _joint_changes(self, changed: set[int]) -> dict[int, Change]:
        """What the trees find in the other columns, though no column or correlation shows it."""
        if len(self.old.positions) - len(changed) < 2:
            return {}
        rest = self._resemblance_without(changed)
        if rest.excess < _LEAST_EXCESS:
            return {}
        names, detail = self.old.features.schema.names, "it combines with other columns in new ways"
        # The trees cannot say which of these is at fault, so they share the blame.
        blamed = np.flatnonzero(rest.gains >= rest.gains.max() / 2).tolist()
        return {
            at: Change(names[at], Kind.RELATION, detail, rest.excess / len(blamed)) for at in blamed
        }

    def _resemblance_without(self, left_out: set[int]) -> Resemblance:
        columns = tuple(at for at in range(len(self.old.positions)) if at not in left_out)
        if self.groups:  # Trees would tell any new group from the old ones, which they know.
            columns = ()
        if columns not in self._resemblances:
            found = find_resemblance(self.old, self.new, list(columns), self.evidence)
            self._resemblances[columns] = found
        return self._resemblances[columns]

    @cached_property
    def _resemblances(self) -> dict[tuple[int, ...], Resemblance]:
        return {}


def _interest(change: Change) -> float:
    """New words often bring another length, and are the better clue."""
    return change.share * (2 if any(x.now > x.was for x in change.words) else 1)


def _with_deviations(outputs: Floats, old: Floats) -> Floats:
    """Beside their distances from their mean. Bare classes have no spread but what that gives."""
    if np.isin(old, [0, 1]).all():
        return outputs
    return np.hstack([outputs, np.abs(outputs - outputs.mean(axis=0))])
