"""How ``train`` held rows out: in words, by period, and with signs that the score will not last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.exposure import exposures_in
from secondguess.core.estimators.profile import as_held_out
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import objective_of
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS
from secondguess.core.scoring.threshold_tuning import out_of_fold_predictions
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.evaluation.experiments.problem import period_spans
from secondguess.evaluation.scores.intervals import CROSS_VALIDATED
from secondguess.evaluation.scores.scorecard import Scorecard, ranked_within
from secondguess.evaluation.split_checks.probe import find_fall
from secondguess.report.data import json_records
from secondguess.report.document import Grid
from secondguess.report.numbers import score_text
from secondguess.report.validation import periods_grid
from secondguess.runtime.arrays import Codes, Floats, Mask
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
        "Warning: the data change over time, so later rows may do worse still. "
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


@dataclass(frozen=True, eq=False)
class Splits:
    """Rows held out in one way. ``outputs`` are out of fold, and only the ``scored`` ones count.

    Those that ``chose`` the features from related tables are never among them.
    """

    examples: Examples
    keys: SplitKeys
    folds: Folds
    scored: Mask
    outputs: Floats
    chose: Mask | None = None

    @property
    def period_of(self) -> Codes:
        """Of each scored row."""
        return self.folds.fold_of[self.scored]

    @property
    def where(self) -> str:
        """The rows that the scores are for."""
        name = self.keys.group_column
        rows = "later rows" if self.folds.forward else "new rows"
        if self.keys.groups is None:
            return f"on {rows}"
        return f"on {rows} of new groups" if name is None else f"on {rows} with a new {name!r}"

    def predictions(self, model: TableModel) -> Predictions:
        """Of the scored rows. If a threshold is to be chosen, other rows choose each row's."""
        objective, rows = objective_of(model), self.examples.take(self.scored)
        outputs = self.outputs[self.scored]
        exposures = exposures_in(rows.table, model._exposure_column)
        held_out = Predictions(
            rows.y, model._decide(outputs), outputs, rows.weights, objective.positive, exposures
        )
        if not objective.needs_threshold:
            return held_out
        folds = Folds(self.period_of, self.folds.forward)
        if len(folds) < 2:
            folds = inner_folds(replace(rows, times=None), DEFAULT_FOLDS, 0)
        return replace(held_out, predicted=out_of_fold_predictions(objective, held_out, folds))

    def leading(self, held_out: Predictions, lead: Metric) -> Mask:
        """The scored rows that new ones will be like: the latest, if those are clearly worse."""
        is_latest = self.period_of == self.period_of.max()
        if self.decay(held_out):
            latest, earlier = held_out.take(is_latest), held_out.take(~is_latest)
            is_worse = lead.sign * (lead.compute(latest) - lead.compute(held_out)) < 0
            if is_worse or find_fall(earlier, latest):
                return is_latest
        return np.ones(len(is_latest), bool)

    def held_out_outputs(self, leading: Mask) -> Floats:
        """For all rows, with zeros outside the folds that these scored rows are in."""
        kept = np.isin(self.folds.fold_of, self.period_of[leading]) & self._may_score
        return as_held_out(self.outputs * kept[:, None], kept)

    def scorecard(
        self, model: TableModel, held_out: Predictions, leading: Mask, seed: int
    ) -> Scorecard:
        objective, rows = objective_of(model), held_out.take(leading)
        groups, inflation, ranks, periods = None, CROSS_VALIDATED, None, None
        if self.keys.groups is not None and self.examples.groups is not None:
            groups = self.examples.groups[self.scored][leading]
        if self.folds.forward and np.ptp(self.period_of):
            # New rows are one more period, which varies as these do, and not as their mean does.
            periods = held_out, self.period_of
            inflation = max(inflation, len(np.unique(self.period_of[leading])))
            ranks = None if rows.is_numeric else ranked_within(rows, self.period_of[leading])
        scores = {
            metric: metric.compute(ranks if ranks and metric.basis == "ranking" else rows)
            for metric in objective.metrics
        }
        card = Scorecard(
            objective, model.target_, scores, rows, rows.confusion, len(rows.truth), seed, groups
        )
        return replace(card, inflation=inflation, ranks=ranks, periods=periods)

    def periods(self, held_out: Predictions, lead: Metric) -> pd.DataFrame | None:
        """Each period's ``start``, ``end`` and ``rows``, and the scores of a fit on all before."""
        if (times := self.examples.times) is None:
            return None
        folds = self.folds.take(self.scored)
        parts = [held_out.take(test) for _, test in folds]
        periods = period_spans(times[self.scored], folds, self.keys.clock)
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

    def decay(self, held_out: Predictions) -> str:
        """A warning to go before the headline, if the periods show that it will not last."""
        if not self.folds.forward or not np.ptp(self.period_of):
            return ""
        return decay_warning(held_out, self.period_of, self.examples.target)

    def notes(self) -> list[str]:
        notes, name = [], self.keys.group_column
        if self.folds.forward:
            gap = f" by {self.keys.gap_text} or more" * bool(self.keys.gap)
            notes.append(
                f"Each was scored by a model of rows that were earlier{gap}. The model itself "
                "learned from all rows."
            )
        if self.keys.groups is not None and self.examples.groups is not None:
            n_groups = len(np.unique(self.examples.groups[self.scored]))
            of = "" if name is None else f" of {name!r}"
            notes.append(f"The {n_groups:,} groups{of} stayed whole.")
        if self.chose is not None:
            notes.append(
                f"The scores leave out {self.chose.sum():,} rows, since they chose the features."
            )
        if self._n_copies:
            notes.append(
                f"Copies stayed in one fold, and the scores leave out {self._n_copies:,} of them."
            )
        return notes

    def facts(self, held_out: Predictions, lead: Metric) -> dict[str, Any]:
        periods = self.periods(held_out, lead)
        return {
            "group_column": self.keys.group_column,
            "time_column": self.keys.time_column,
            "gap": self.keys.gap_text,
            "copies": self._n_copies,
            "periods": [] if periods is None else json_records(periods),
            "decay": self.decay(held_out) or None,
        }

    @property
    def _n_copies(self) -> int:
        return int(np.count_nonzero(self._may_score & ~self.scored))

    @property
    def _may_score(self) -> Mask:
        return self.folds.tested if self.chose is None else self.folds.tested & ~self.chose


def _metrics(lead: Metric) -> list[Metric]:
    names = ["rmse", "mae", "r2"] if lead.has_units else ["accuracy", "auc", "log_loss"]
    return list(dict.fromkeys([lead, *map((METRICS | REGRESSION_METRICS).__getitem__, names)]))
