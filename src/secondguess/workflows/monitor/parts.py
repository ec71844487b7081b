"""Changes in what a model reads from a cell: the words of a text, and the time of day of a date."""

from dataclasses import replace

import numpy as np

from secondguess.report.numbers import share_text
from secondguess.runtime.arrays import Floats
from secondguess.table.preparing.dates import SplitDate
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import Change, Evidence, Kind, column_change
from secondguess.workflows.monitor.rows import Rows

_DAY = 86_400
# A shorter stretch may hold some hours more often than others.
_LEAST_DAYS = 7
_MOST_WORDS = 8
_HOURS = Column("hour", "nominal", tuple(f"{hour:02}:00" for hour in range(24)))


def part_change(old: Rows, new: Rows, feature: int, evidence: Evidence) -> Change | None:
    step, name = old.steps[old.positions[feature]], old.features.schema[feature].name
    if isinstance(step, TextFeatures) and step.words:
        return _of_words(name, step.words, parts_of(old, feature), parts_of(new, feature), evidence)
    if isinstance(step, SplitDate) and "hour" in step.parts:
        seconds = new.features.cells[:, feature]
        if np.fmax.reduce(seconds) - np.fmin.reduce(seconds) >= _LEAST_DAYS * _DAY:
            at = step.parts.index("hour")
            before, after = (parts_of(x, feature)[:, at] for x in (old, new))
            return _of_hours(name, at, before, after, evidence)
    return None


def in_own_terms(change: Change, rows: Rows, feature: int) -> Change:
    """A text is compared by its length, which has no unit and is not the value that users see."""
    is_text = isinstance(rows.steps[rows.positions[feature]], TextFeatures)
    if not is_text or change.kind in (Kind.MISSING, Kind.MOVES_ON):
        return change
    detail = f"its length in characters differs: {change.detail}"
    return replace(change, kind=Kind.DISTRIBUTION, detail=detail)


def parts_of(rows: Rows, feature: int) -> Floats:
    """What is read from a column beside its feature, in whole numbers. NaN for a missing cell."""
    position = rows.positions[feature]
    cells = rows.table.cells[:, position]
    _, *parts = rows.steps[position].apply(rows.table.schema[position], cells)
    return np.where(np.isnan(cells)[:, None], np.nan, np.column_stack([x for _, x in parts]) // 1)


def _of_words(
    name: str, words: tuple[str, ...], old: Floats, new: Floats, evidence: Evidence
) -> Change | None:
    old, new = (x[~np.isnan(x[:, 0])] for x in (old, new))
    if not len(old) or not len(new):
        return None
    was, now = old.mean(axis=0), new.mean(axis=0)
    present = Evidence(min(evidence.n_old, len(old)), min(evidence.n_new, len(new)), evidence.level)
    moves = np.abs(now - was) * present.differ(was, now)
    if not moves.any():
        return None
    most = np.argsort(-moves, kind="stable")[: min(np.count_nonzero(moves), _MOST_WORDS)].tolist()
    at = most[0]
    detail = f"{share_text(now[at])} of texts have {words[at]!r}, against {share_text(was[at])}"
    return Change(name, Kind.DISTRIBUTION, detail, float(moves[at]), parts=tuple(most))


def _of_hours(name: str, at: int, old: Floats, new: Floats, evidence: Evidence) -> Change | None:
    change = column_change(_HOURS, old, new, evidence)
    if change is None or change.kind == Kind.MISSING:
        return None
    detail = f"its times of day differ: {change.detail}"
    return Change(name, Kind.DISTRIBUTION, detail, change.share, parts=(at,))
