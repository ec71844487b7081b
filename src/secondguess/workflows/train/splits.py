"""How ``train`` held rows out: in words, by period, and with signs that the score will not last."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds
from secondguess.evaluation.experiments.problem import period_spans
from secondguess.evaluation.split_checks.probe import find_fall
from secondguess.evaluation.split_checks.run import SplitWarning
from secondguess.report.data import json_records
from secondguess.report.document import Grid
from secondguess.report.numbers import score_text
from secondguess.report.validation import flag_cautions, periods_grid
from secondguess.runtime.arrays import Codes, Mask
from secondguess.runtime.errors import counted
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.split_keys import SplitKeys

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


# Of few groups, a fifth is much to learn without, so the scores would be too gloomy. Twice the
# folds take twice the time, which only a small table can spare.
_FEW_GROUPS, _SMALL_TABLE = 20, 20_000


def count_folds(model: Any, examples: Examples) -> int:
    """The model's own number, if it has an unusual one."""
    if isinstance(own := getattr(model, "cv", None), int) and own != DEFAULT_FOLDS:
        return own
    has_few = examples.groups is not None and len(np.unique(examples.groups)) <= _FEW_GROUPS
    return 2 * DEFAULT_FOLDS if has_few and len(examples) <= _SMALL_TABLE else DEFAULT_FOLDS


@dataclass(frozen=True, eq=False)
class Splits:
    """``scored`` marks the examples whose held-out answers give the scores."""

    examples: Examples
    keys: SplitKeys
    folds: Folds
    scored: Mask
    warnings: list[SplitWarning]

    @property
    def scored_folds(self) -> Folds:
        return self.folds.take(self.scored)

    @property
    def scored_groups(self) -> Codes | None:
        """The user's groups. Copies need none, as each is scored once."""
        groups = self.examples.groups
        return None if groups is None or self.keys.groups is None else groups[self.scored]

    def periods(self, held_out: Predictions, lead: Metric) -> pd.DataFrame | None:
        """Each period's ``start``, ``end`` and ``rows``, and the scores of a fit on all before."""
        if (times := self.examples.times) is None:
            return None
        parts = [held_out.take(test) for _, test in self.scored_folds]
        periods = period_spans(times, self.folds, self.keys.clock)
        if (positive := held_out.positive) is not None:
            shares = [np.average(rows.truth == positive, weights=rows.weights) for rows in parts]
            periods["positive_share"] = shares
        return periods.assign(**{m.name: list(map(m.compute, parts)) for m in _metrics(lead)})

    def grids(self, held_out: Predictions, lead: Metric) -> list[Grid]:
        if (periods := self.periods(held_out, lead)) is None:
            return []
        figures = {}
        if held_out.positive is not None:
            heading = f"share of {self.examples.target.values[held_out.positive]!r}"
            figures[heading] = [f"{share:.1%}" for share in periods["positive_share"]]
        figures |= {m.title: [score_text(m, x) for x in periods[m.name]] for m in _metrics(lead)}
        return [periods_grid(periods, self.keys.clock, figures, "Scores")]

    def caution(self) -> str:
        """For the end of the headline, if a flag seems to be missing. It starts with a space."""
        return flag_cautions(self.warnings)

    def decay(self, held_out: Predictions) -> str:
        """A warning to go before the headline, if the periods show that it will not last."""
        if not self.folds.forward or len(self.folds) < 2:
            return ""
        return decay_warning(held_out, self.scored_folds.fold_of, self.examples.target)

    def notes(self) -> list[str]:
        groups, n_unscored = self.scored_groups, int(np.count_nonzero(~self.scored))
        if self.folds.forward:
            return [
                "Each row was scored by a model of earlier rows only, so the first "
                f"{counted(n_unscored, 'row')} have no score. The model learned from all rows."
            ]
        if groups is not None:
            of = "" if self.keys.group_column is None else f" of {self.keys.group_column!r}"
            return [
                f"The {len(np.unique(groups)):,} groups{of} were held out whole, so the scores are "
                "those on new groups."
            ]
        if n_unscored:
            return [f"Copies stayed in one fold, and the scores leave out {n_unscored:,} of them."]
        return []

    def facts(self, held_out: Predictions, lead: Metric) -> dict[str, Any]:
        periods = self.periods(held_out, lead)
        return {
            "group_column": self.keys.group_column,
            "time_column": self.keys.time_column,
            "copies": 0 if self.folds.forward else int(np.count_nonzero(~self.scored)),
            "periods": [] if periods is None else json_records(periods),
            "decay": self.decay(held_out) or None,
            "split_warnings": [warning.facts() for warning in self.warnings],
        }


def _metrics(lead: Metric) -> list[Metric]:
    names = ["rmse", "mae", "r2"] if lead.has_units else ["accuracy", "auc", "log_loss"]
    return list(dict.fromkeys([lead, *map((METRICS | REGRESSION_METRICS).__getitem__, names)]))
