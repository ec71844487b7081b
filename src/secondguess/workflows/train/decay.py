"""Signs in the latest period that a score over all periods will not last."""

import numpy as np

from secondguess.core.metrics import Predictions
from secondguess.evaluation.split_checks.probe import find_fall
from secondguess.report.numbers import score_text
from secondguess.runtime.arrays import Codes
from secondguess.table.schema import Column

# A class's share must move by all of these: in points, as a part of itself, and beyond chance.
_MIN_SHIFT, _MIN_RELATIVE_SHIFT, _STANDARD_ERRORS = 0.03, 1 / 3, 4.0


def decay_warning(rows: Predictions, period_of: Codes, target: Column) -> str:
    """Empty if the latest period is like those before it."""
    is_latest = period_of == period_of.max()
    first, earlier, latest = map(rows.take, (period_of == period_of.min(), ~is_latest, is_latest))
    # A steady decline hides in the mean of the earlier periods.
    signs = [_fall(earlier, latest, "before it") or _fall(first, latest, "in the first")]
    signs += [] if rows.is_numeric else [_shift(earlier, latest, target)]
    if not any(signs):
        return ""
    return (
        "Warning: the data change over time, so later rows may do much worse than these scores. "
        f"In the latest period, {'; and '.join(filter(None, signs))}."
    )


def _fall(before: Predictions, latest: Predictions, when: str) -> str:
    if (fall := find_fall(before, latest)) is None:
        return ""
    now, then = (score_text(fall.metric, score) for score in (fall.after, fall.before))
    return f"the {fall.metric.title} is {now}, against {then} {when}"


def _shift(earlier: Predictions, latest: Predictions, target: Column) -> str:
    """Of the class whose share moved furthest, for its size."""
    then, now = (
        np.bincount(rows.truth, rows.weights, len(target.values)) / rows.weights.sum()
        for rows in (earlier, latest)
    )
    shift, larger, mean = np.abs(now - then), np.maximum(now, then), (now + then) / 2
    error = np.sqrt(mean * (1 - mean) * (1 / len(earlier.truth) + 1 / len(latest.truth)))
    least = np.maximum(_MIN_RELATIVE_SHIFT * larger, _STANDARD_ERRORS * error).clip(_MIN_SHIFT)
    if not (moved := np.flatnonzero(shift > least)).size:
        return ""
    at = moved[np.argmax(shift[moved] / larger[moved])]
    return f"the share of {target.values[at]!r} is {now[at]:.1%}, against {then[at]:.1%} before it"
