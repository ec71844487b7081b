"""Rules that describe where a correction changes predictions."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from secondguess.core.scoring.metrics import Predictions
from secondguess.ensembles.correction.changes import ChangeRule
from secondguess.ensembles.correction.evidence import Evidence
from secondguess.evaluation.segments.errors import Deviations, Mistakes, RowErrors
from secondguess.evaluation.segments.search import search_segments
from secondguess.learners.trees.rules import Conditions, meeting
from secondguess.runtime.arrays import Mask

_MAX_KINDS, _MAX_OF_A_KIND, _MAX_RULES = 4, 3, 6
# From this share of the rows, a change is the rule and needs no condition.
_NEARLY_ALL = 0.9
# A rule must move numbers by this share of the old model's typical error.
_NOTICEABLE = 0.2


def fixed_and_broken(before: Predictions, after: Predictions, numeric: bool) -> tuple[Mask, Mask]:
    """The rows that are put right and got wrong; or brought nearer the truth, and further."""
    old, new = (
        np.abs(x.predicted - x.truth) if numeric else x.predicted != x.truth
        for x in (before, after)
    )
    return new < old, new > old


def change_rules(evidence: Evidence) -> list[ChangeRule]:
    """The segments in which changes gather, with the most telling first."""
    if not evidence.examples.is_numeric:
        return sorted(_of_classes(evidence), key=lambda x: -x.changed)[:_MAX_RULES]
    least = _NOTICEABLE * np.abs(evidence.before.predicted - evidence.examples.y).mean()
    rules = [rule for rule in _of_numbers(evidence) if abs(rule.after - rule.before) >= least]
    return sorted(rules, key=lambda x: -x.changed * (x.after - x.before) ** 2)


def _of_classes(evidence: Evidence) -> Iterator[ChangeRule]:
    """For each of the commonest changes, among the rows that had its old prediction."""
    old, new = evidence.before.predicted, evidence.after.predicted
    kinds, counts = np.unique(np.column_stack([old, new])[old != new], axis=0, return_counts=True)
    for before, after in kinds[np.argsort(-counts, kind="stable")[:_MAX_KINDS]]:
        among, changed = old == before, new == after
        found: list[Conditions] = [()]
        if changed[among].mean() < _NEARLY_ALL:
            found = _search(evidence, among, Mistakes.evenly_spread("changes", changed[among]))
        yield from _counted(evidence, found, among, changed)


def _of_numbers(evidence: Evidence) -> Iterator[ChangeRule]:
    """Where predictions rise most, and fall most; and all rows, if nearly all move alike."""
    shifts = evidence.after.predicted - evidence.before.predicted
    everywhere = np.ones(len(shifts), bool)
    for sign in (1, -1):
        if (moves := sign * shifts / (shifts.std() or 1)).max() > 0:
            found = _search(
                evidence, everywhere, Deviations.beyond("", moves, max(moves.mean(), 0))
            )
            yield from _counted(evidence, found, everywhere, shifts != 0)
        if (moves > 0).mean() >= _NEARLY_ALL:
            yield from _counted(evidence, [()], everywhere, shifts != 0)


def _search(evidence: Evidence, among: Mask, changes: RowErrors) -> list[Conditions]:
    found = search_segments(evidence.examples.table.take(among), [changes])
    return [segment.conditions for segment in islice(found, _MAX_OF_A_KIND)]


def _counted(
    evidence: Evidence, found: list[Conditions], among: Mask, changed: Mask
) -> Iterator[ChangeRule]:
    """A rule counts the rows that no earlier rule of its kind has."""
    examples, sides = evidence.examples, (evidence.before, evidence.after)
    fixed, broken = fixed_and_broken(*sides, examples.is_numeric)
    for conditions in found:
        inside = meeting(conditions, examples.table) & among
        among = among & ~inside
        if (here := inside & changed).any():
            before, after = (float(side.predicted[here].mean()) for side in sides)
            counts = (int(mask.sum()) for mask in (inside, here, here & fixed, here & broken))
            yield ChangeRule(conditions, before, after, *counts)
