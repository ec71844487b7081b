"""The result of monitoring, and its report."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric
from secondguess.related.freshness import TableWarning
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import in_words, score_text
from secondguess.report.plots.bars import bars_picture
from secondguess.report.result import Result
from secondguess.report.scorecard import estimate_text, interval_text
from secondguess.runtime.errors import counted, listing
from secondguess.workflows.label_coverage import labelled_text, unlike_text
from secondguess.workflows.monitor.alarms import NextStep, Subject
from secondguess.workflows.monitor.columns import Change, Kind
from secondguess.workflows.monitor.estimating import MIN_SCORED_ROWS
from secondguess.workflows.monitor.harm import ALARM_HARM
from secondguess.workflows.monitor.periods import Memory, Period, leading
from secondguess.workflows.monitor.plots import column_picture, words_picture
from secondguess.workflows.monitor.trend import harm_text, trend_frame, trend_parts
from secondguess.workflows.monitor.true_scores import Check
from secondguess.workflows.monitor.wording import PERIODS_NAMED, accept_flag, finding_text

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Result):
    """What ``monitor`` found. ``to_frame`` has each changed ``column``, with its ``harm``.

    Attributes
    ----------
    alarm : bool
        Whether something changed that could matter, in all the rows or in any period.
    next_step : {"mend", "label", "correct"} or None
        What an alarm calls for: to mend the data, label some rows, or correct the model.
    changed : list of str
        The columns that changed, the most harmful first.
    stale : list of str
        The related tables that lack their latest rows, or their earliest.
    n_rows, n_labelled : int
        How many new rows there are, and how many of them have a label.
    true_scores : dict
        By metric, the score on the rows that have a label; and their ``base_rate``.
    scores, intervals : dict
        By metric: the score to expect on the new rows, and the ends of its 95% interval. Both are
        empty if it cannot vouch for all the rows.
    unvouched_share : float
        The share of the new rows that it cannot vouch for.
    partial_scores : dict
        The scores to expect on the other rows, if those stand clearly apart.
    periods : DataFrame or None
        With ``time``, the findings for each period.
    history : DataFrame or None
        With ``history``, a row for each period and version of the model that it holds.
    to_label : DataFrame or None
        With ``to_label``, the picked rows and their ``secondguess_weight``.
    """

    _whole: Period
    _by_period: list[Period]
    _n_sampled: int
    _n_reference_rows: int
    _is_profile: bool
    _is_numeric: bool
    _memory: Memory
    to_label: pd.DataFrame | None = None
    _output: str | None = None
    _of_related: tuple[TableWarning, ...] = ()
    _version: str | None = None

    @property
    def n_rows(self) -> int:
        return self._whole.n_rows

    @property
    def n_labelled(self) -> int:
        return self._whole.truth.n_rows if self._whole.truth else 0

    @property
    def alarm(self) -> bool:
        return self.next_step is not None

    @property
    def next_step(self) -> NextStep | None:
        return "mend" if self.stale else leading(self._periods).verdict.next_step

    @property
    def stale(self) -> list[str]:
        return list(dict.fromkeys(x.table for x in self._of_related if x.is_fault))

    @property
    def true_scores(self) -> dict[str, float]:
        return self._whole.true_scores

    @property
    def history(self) -> pd.DataFrame | None:
        return trend_frame(self._memory.runs) if self._memory.runs else None

    @property
    def _periods(self) -> list[Period]:
        return [self._whole, *self._by_period]

    @property
    def changed(self) -> list[str]:
        return [change.column for change, _ in self._changes]

    @property
    def scores(self) -> dict[str, float]:
        return self._whole.scores

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        estimates = self._whole.expectation.estimates.items()
        return {m.name: (found.low, found.high) for m, found in estimates if m.name in self.scores}

    @property
    def unvouched_share(self) -> float:
        return self._whole.expectation.unvouched_share

    @property
    def partial_scores(self) -> dict[str, float]:
        estimates = {} if self.scores else self._whole.expectation.estimates
        return {metric.name: found.score for metric, found in estimates.items()}

    @property
    def periods(self) -> pd.DataFrame | None:
        records = [
            {
                "period": period.name,
                "rows": period.n_rows,
                "alarm": period.verdict.alarm,
                "harm": period.comparison.harm,
                "changed": [change.column for change in period.changes],
                "unvouched_share": period.expectation.unvouched_share,
            }
            | period.scores
            | {f"true_{name}": score for name, score in period.true_scores.items()}
            for period in self._by_period
        ]
        return pd.DataFrame(records) if records else None

    @property
    def _changes(self) -> list[tuple[Change, Period]]:
        """Each column's change in all the rows, or else in the period where it did most harm."""
        found = {change.column: (change, self._whole) for change in self._whole.changes}
        of_periods = [(change, period) for period in self._by_period for change in period.changes]
        for change, period in sorted(of_periods, key=lambda pair: -pair[0].harm):
            found.setdefault(change.column, (change, period))
        return sorted(found.values(), key=lambda pair: -pair[0].harm * pair[1].n_rows)

    def _document(self) -> Document:
        return monitoring_document(self).of_version(self._version)


_CHANGES_IN_BRIEF, _CHANGES_SHOWN = 6, 15
_COLUMNS_DRAWN = 5
_CHECKS_IN_BRIEF = 8
_FIELDS = ["column", "kind", "harm", "share", "detail", "period"]


def monitoring_document(found: Monitoring) -> Document:
    records = pd.DataFrame(
        [asdict(x) | {"kind": str(x.kind), "period": at.name or None} for x, at in found._changes],
        columns=_FIELDS,
    )
    facts = {
        "alarm": found.alarm,
        "next_step": found.next_step,
        "changed": found.changed,
        "stale": found.stale,
        "rows": found.n_rows,
        "reference_rows": found._n_reference_rows,
        "scores": found.scores,
        "intervals": found.intervals,
        "unvouched_share": found.unvouched_share,
        "partial_scores": found.partial_scores,
        "labelled_rows": found.n_labelled,
        "true_scores": found.true_scores,
    }
    if (history := found.history) is not None:
        facts["history"] = json_records(history)
    if (periods := found.periods) is not None:
        facts["periods"] = json_records(periods)
    finding = finding_text(found._periods, len(found.changed), found._memory.accepted)
    if found.stale:  # Any other finding may be only a sign of that.
        finding = " ".join(["Alarm:", *(x.message for x in found._of_related if x.is_fault)])
    evidence = [*_grids(found), *trend_parts(found._memory.runs), *_pictures(found)]
    return Document(finding, evidence, [*_label_notes(found), *_notes(found)], records, facts)


def _alarm_harm(found: Monitoring) -> float:
    return found._whole.comparison.stakes.alarm


def _grids(found: Monitoring) -> list[Part]:
    comparison = found._whole.comparison
    summary = [
        ("new rows", f"{found.n_rows:,}"),
        ("reference rows", f"{found._n_reference_rows:,}"),
        ("columns compared", f"{len(comparison.old.positions):,}"),
        ("harm of all changes", harm_text(comparison.harm)),
    ]
    if comparison.resemblance.gains.any():
        summary.append(("AUC of telling new rows from old", f"{comparison.resemblance.auc:.2f}"))
    grids: list[Part] = [Grid(["", "figure"], [[Cell(a), Cell(b)] for a, b in summary], "In all")]
    if changes := found._changes[:_CHANGES_SHOWN]:
        rows = [_change_cells(*pair) for pair in changes]
        n_large = sum(x.harm >= _alarm_harm(found) / 10 for x, _ in changes)
        header, n_brief = ["column", "change", "harm"], max(n_large, _CHANGES_IN_BRIEF)
        grids.insert(0, Grid(header, rows, "What changed", n_labels=2, n_brief=n_brief))
    if found._whole.truth:
        grids.insert(0, _truth_grid(found._whole))
    if found._by_period:
        grids.append(_periods_grid(found._by_period))
    return grids


def _change_cells(change: Change, period: Period) -> list[Cell]:
    is_accepted = Subject(change.column, True) in period.verdict.accepted
    is_large = change in period.verdict.changes and change.harm >= period.comparison.stakes.alarm
    remarks = f" (in {period.name})" * bool(period.name) + " (accepted)" * is_accepted
    name = Cell(change.column, "strong" if is_large else "plain")
    return [name, Cell(change.detail + remarks), Cell(harm_text(change.harm))]


def _truth_grid(period: Period) -> Grid:
    assert period.truth is not None

    def row(check: Check) -> list[Cell]:
        metric, is_alarm = check.metric, check in period.verdict.checks
        move = {1: "higher", -1: "lower", 0: ""}[check.direction]
        return [
            Cell(metric.title, "strong" if is_alarm else "plain"),
            Cell(move + " (accepted)" * (check.fails and not is_alarm)),
            Cell(score_text(metric, check.found.score)),
            Cell(interval_text(metric, check.found), "faint"),
            Cell(score_text(metric, check.promised.score if check.promised else np.nan)),
        ]

    checks = sorted(period.truth.checks, key=lambda check: (check.is_rate, not check.fails))
    header = ["", "", "found", "95% interval", "reference"]
    title = f"On {counted(period.truth.n_rows, 'labelled row')}"
    return Grid(header, list(map(row, checks)), title, n_labels=2, n_brief=_CHECKS_IN_BRIEF)


def _periods_grid(periods: list[Period]) -> Grid:
    true = list({x.metric: 0 for at in periods if at.truth for x in at.truth.scores})[:1]
    metrics = list(dict.fromkeys(m for x in periods if x.scores for m in x.expectation.estimates))

    def expected(period: Period, metric: Metric) -> Cell:
        found = period.expectation.estimates.get(metric) if period.scores else None
        if found and period.expectation.may_hide_topics:
            return Cell(estimate_text(metric, found))
        return Cell(score_text(metric, found.score if found else np.nan))

    rows = [
        [
            Cell(period.name),
            Cell("alarm", "strong") if period.verdict.alarm else Cell(""),
            Cell(period.changes[0].column if period.changes else ""),
            Cell(f"{period.n_rows:,}"),
            Cell(harm_text(period.comparison.harm)),
            Cell(f"{period.expectation.unvouched_share:.0%}"),
            *(expected(period, metric) for metric in metrics),
            *(Cell(score_text(m, period.true_scores.get(m.name, np.nan))) for m in true),
        ]
        for period in periods
    ]
    header = ["period", "alarm", "chief change", "rows", "harm", "not vouched for"]
    header += [*(metric.title for metric in metrics), *(f"true {x.title}" for x in true)]
    return Grid(header, rows, "By period", n_labels=3)


def _pictures(found: Monitoring) -> list[Part]:
    bars = {
        "Harm by column": {x.column: x.harm for x, _ in found._changes[:_CHANGES_SHOWN]},
        "Harm by period": {period.name: period.comparison.harm for period in found._by_period},
    }
    caption = "The upright line is the harm that raises the alarm."
    pictures: list[Part] = [
        bars_picture(
            title, [*harms], [*harms.values()], "harm", None, _alarm_harm(found), True, caption
        )
        for title, harms in bars.items()
        if harms
    ]
    for change, period in found._changes[:_COLUMNS_DRAWN]:
        old, new = period.comparison.old.features, period.comparison.new.features
        at = old.schema.names.index(change.column)
        cells = old.schema[at], old.cells[:, at], new.cells[:, at]
        pictures.append(words_picture(change) if change.words else column_picture(*cells))
    return pictures


def _label_notes(found: Monitoring) -> list[str]:
    if (truth := found._whole.truth) is None:
        return []
    notes = [labelled_text(truth.n_rows, found.n_rows)] * (truth.n_rows < found.n_rows)
    if truth.n_scored < truth.n_rows:
        notes.append(
            f"The scores are those of {truth.n_scored:,} of the labelled rows, drawn at random. "
            "evaluate scores them all."
        )
    if truth.has_other_exposures:
        notes.append(
            "Amounts and errors grow with the exposure, which has changed. So the reference "
            "mean is the predicted one, and the score that of rows with like predictions."
        )
    if truth.n_rows < MIN_SCORED_ROWS:
        notes.append(f"Labels can raise the alarm once there are {MIN_SCORED_ROWS}.")
    if truth.difference:
        notes.append(unlike_text(truth.difference))
    if truth.trained_share:
        notes.append(
            f"Warning: the model was trained on about {truth.trained_share:.0%} of the labelled "
            "rows, so their scores are too good."
        )
    if truth.unpromised:
        notes.append(f"No score was promised, so none can raise the alarm: {truth.unpromised}.")
    return notes


def _notes(found: Monitoring) -> list[str]:
    comparison, notes = found._whole.comparison, []
    targets = "targets" if found._is_numeric else "classes"
    if found.changed:
        notes.append(
            "Harm is how far a change moves predictions, as a share of their variance. It is no "
            "measured loss: a model may cope with a real shift. The alarm is raised when the harms "
            f"add up to {100 * _alarm_harm(found):g}%"
            + ", which is lower than usual because the model is so accurate"
            * (_alarm_harm(found) < ALARM_HARM)
            + "."
        )
        if comparison.respond is None:
            notes.append("The harms are measured on trees that imitate the given predictions.")
    if (n_more := len(found.changed) - _CHANGES_SHOWN) > 0:
        notes.append(f"--format csv lists {counted(n_more, 'more changed column')}.")
    if moving := [x.column for x in comparison.changes if x.kind == Kind.MOVES_ON]:
        notes.append(f"Moving on with time, which is no alarm: {listing(moving)}.")
    if seasonal := [
        x.name or "the new rows" for x in [found._whole, *found._by_period] if x.is_seasonal
    ]:
        which = in_words(seasonal) if len(seasonal) <= PERIODS_NAMED else f"{len(seasonal)} periods"
        notes.append(
            "The reference varies with the season, so its rows of the same time of year "
            f"were used for {which}."
        )
    if found._whole.expectation.estimates and found.n_labelled < MIN_SCORED_ROWS:
        source = "held-out training rows" if found._is_profile else "reference rows"
        notes.append(
            f"The estimate is the score on the {source}, with a 95% interval. It holds if like "
            f"rows still have like {targets}, which only labels can show."
        )
    if len(comparison.new) < found.n_rows:
        rows = counted(len(comparison.new), "new row")
        notes.append(
            f"The columns were compared on {rows}, drawn at random."
            + " The periods' sizes are estimated from a sample too."
            * (found._n_sampled < found.n_rows and bool(found._by_period))
        )
    if found.to_label is not None:
        place = f"in {found._output}" if found._output else "in .to_label"
        notes.append(
            f"The {counted(len(found.to_label), 'row')} to label are {place}. Fill in their "
            f"{targets}, keep their weights, and give them to evaluate for the score or to correct."
        )
    elif found.next_step == "label":
        notes.append("To measure the score, pick rows to label with --to-label 200 -o rows.csv.")
    if found.alarm:
        flag = accept_flag(found._periods, found._memory.accepted)
        kept = " The history keeps that, until it grows." * bool(found._memory.runs)
        notes.append(f"If the change is known and needs nothing done, give {flag}.{kept}")
    if found._memory.runs:
        notes.append(f"The history has these rows as {found._memory.period!r}.")
    return notes
