"""The findings on a period's rows, and the record that a history keeps of them."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.scoring.metrics import Metric
from secondguess.io.outputs import FilePath
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.temporal import DAY
from secondguess.workflows.monitor.alarms import (
    Findings,
    Precedent,
    Subject,
    Verdict,
    findings_of,
    judge,
    largest,
    newly_accepted,
)
from secondguess.workflows.monitor.columns import Change, Kind, range_text
from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.estimating import Expectation
from secondguess.workflows.monitor.history import Figure, PeriodKey, Run, open_history
from secondguess.workflows.monitor.true_scores import TrueScores

# Rows that span this many days of one month go by its name.
_MOST_OF_A_MONTH = 20


@dataclass(frozen=True, eq=False)
class Period:
    """The findings on all the new rows, or on those of one period."""

    name: str
    n_rows: int
    comparison: RowComparison
    expectation: Expectation
    # Whether they were compared with the reference rows of their time of year alone.
    is_seasonal: bool
    # The mean prediction of each base rate.
    predicted: dict[Metric, float]
    truth: TrueScores | None
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.comparison.changes if change.kind != Kind.MOVES_ON]

    @property
    def scores(self) -> dict[str, float]:
        estimates = self.expectation.estimates if self.expectation.is_whole else {}
        return {metric.name: found.score for metric, found in estimates.items()}

    @property
    def true_scores(self) -> dict[str, float]:
        return {x.metric.name: x.found.score for x in (self.truth.checks if self.truth else ())}


@dataclass(frozen=True)
class Memory:
    """The history's runs, this one among them, and what has been accepted there or now."""

    runs: list[Run] = field(default_factory=list)
    accepted: Findings = field(default_factory=dict)
    period: str = ""


def judged(
    periods: list[Period], wanted: dict[Subject, float | None], history: FilePath | None, run: Run
) -> tuple[list[Period], Memory]:
    """With their verdicts. The whole comes first, and ``run`` says whose rows those are."""
    found = largest(findings_of(period.comparison, period.truth) for period in periods)

    def with_verdicts(accepted: Findings, precedent: Precedent | None = None) -> list[Period]:
        verdicts = (judge(x.comparison, x.truth, accepted, precedent) for x in periods)
        return [replace(x, verdict=verdict) for x, verdict in zip(periods, verdicts, strict=True)]

    if history is None:
        accepted = newly_accepted(wanted, found, {}, {})
        return with_verdicts(accepted), Memory(accepted=accepted)
    with open_history(history) as past:
        last = {
            subject: finding
            for earlier in past.runs()
            for subject, finding in earlier.findings.items()
            if subject.is_column or earlier.version == run.version
        }
        past.accept(newly_accepted(wanted, found, last, past.accepted(run.version)), run.version)
        accepted = past.accepted(run.version)
        periods = with_verdicts(accepted, _precedent(past.runs()))
        run = past.record(_with_figures(replace(run, findings=found), periods))
        return periods, Memory(past.runs(), accepted, run.key.period)


def _precedent(runs: list[Run]) -> Precedent | None:
    """Of the periods since labels last called for a correction."""
    since = takewhile(lambda run: run.next_step != "correct", reversed(runs))
    if not (cleared := [run for run in since if run.is_cleared]):
        return None
    worst = max(cleared, key=lambda run: run.harm)
    columns = frozenset(x.name for run in cleared for x in run.findings if x.is_column)
    return Precedent(worst.key.period, worst.harm, columns)


def leading(periods: list[Period]) -> Period:
    """The whole if it raises the alarm, or else the period whose alarm is the most harmful."""
    alarming = [period for period in periods if period.verdict.alarm]
    if not alarming or alarming[0] is periods[0]:
        return periods[0]
    return max(alarming, key=lambda period: period.comparison.harm)


def _with_figures(run: Run, periods: list[Period]) -> Run:
    whole = periods[0]
    figures = {m.name: _figure(m, predicted=x) for m, x in whole.predicted.items()}
    for check in whole.truth.checks if whole.truth else ():
        figures[check.metric.name] = _figure(
            check.metric,
            predicted=whole.predicted.get(check.metric, np.nan),
            **vars(check.found),
            promised=check.promised.score if check.promised else np.nan,
            is_alarm=check in whole.verdict.checks,
        )
    return replace(
        run,
        n_labelled=whole.truth.n_rows if whole.truth else 0,
        harm=whole.comparison.harm,
        alarm_harm=whole.comparison.stakes.alarm,
        next_step=leading(periods).verdict.next_step,
        is_cleared=whole.verdict.is_cleared,
        figures=list(figures.values()),
    )


def _figure(metric: Metric, **values: Any) -> Figure:
    return Figure(metric.name, metric.title, unit_of(metric), not metric.sign, **values)


def unit_of(metric: Metric) -> str:
    return "share" if metric.is_share else "quantity" if metric.has_units else ""


def period_key(
    name: str | None, rows: Table, n_rows: int, source: Any, times: tuple[Column, Floats] | None
) -> PeriodKey:
    """Without a ``name``, it goes by the rows' times, or else by their file."""
    # A sum, which has no order and gives no row away.
    digest = hashlib.sha256(f"{row_hashes(rows).sum()} {n_rows}".encode()).hexdigest()[:32]
    is_path = isinstance(source, str | os.PathLike) and os.path.exists(source)  # noqa: PTH110
    file = Path(source).resolve().name if is_path else None
    start = end = None
    usual = file or ""
    if times is not None:
        start, end = float(np.nanmin(times[1])), float(np.nanmax(times[1]))
        usual = _span_text(times[0], start, end)
    return PeriodKey(name or usual, bool(name), digest, file, start, end, n_rows)


def _span_text(clock: Column, start: float, end: float) -> str:
    if clock.kind != "date":
        return range_text(clock, np.array([start, end]))
    first, last = (clock.spell(x).partition(" ")[0] for x in (start, end))
    if first[:-3] == last[:-3] and end - start >= _MOST_OF_A_MONTH * DAY:
        return first[:-3]
    return first if first == last else f"{first} to {last}"
