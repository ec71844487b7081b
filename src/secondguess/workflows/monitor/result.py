"""The result of monitoring, with its report and pictures."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words, score_text, share_text
from secondguess.report.plots import style
from secondguess.report.plots.bars import bars_picture, name_rows, rows_size
from secondguess.report.result import Result
from secondguess.report.scorecard import estimate_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted, listing
from secondguess.table.schema import Column
from secondguess.workflows.monitor.columns import Change, Kind, range_text
from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.estimating import UNLIKE, Expectation
from secondguess.workflows.monitor.harm import ALARM_HARM

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 8


def column_picture(column: Column, old: Floats, new: Floats) -> Picture:
    names, codes = (_by_value if column.is_nominal else _by_range)(column, old, new)
    names = [*names, "(missing)"]
    is_missing = np.isnan(np.append(old, new))
    sides = np.split(np.where(is_missing, len(names) - 1, codes), [len(old)])
    shares = np.array([np.bincount(side, minlength=len(names)) / len(side) for side in sides])
    shown = np.flatnonzero(shares.any(axis=0))
    names = [names[at] for at in shown]

    def draw(ax: Axes) -> None:
        bars = [
            ax.barh(np.arange(len(shown)) + offset, side[shown], height=0.2, color=colour)
            for side, offset, colour in zip(
                shares, (-0.1, 0.1), (style.MUTED, style.ORANGE), strict=True
            )
        ]
        name_rows(ax, names)
        ax.set_xlabel("share of rows")
        style.percent_ticks(ax.xaxis)
        placing = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 2}
        style.legend(ax, bars, ["reference", "new"], **placing)

    width, height = rows_size(names)
    return Picture(column.name, draw, (width, height + 0.3))


def _by_value(column: Column, old: Floats, new: Floats) -> tuple[list[str], np.ndarray]:
    """The values whose shares moved most, and then all others."""
    sides = [np.nan_to_num(x, nan=len(column.values)).astype(np.intp) for x in (old, new)]
    was, now = (np.bincount(x, minlength=len(column.values) + 1) / len(x) for x in sides)
    most = np.argsort(-np.abs(now - was)[:-1], kind="stable")[:_MOST_BARS]
    bar_of = np.full(len(was), len(most))
    bar_of[most] = np.arange(len(most))
    return [*map(column.spell, most), "(others)"], bar_of[np.concatenate(sides)]


def _by_range(column: Column, old: Floats, new: Floats) -> tuple[list[str], np.ndarray]:
    """Ranges cut at the quartiles of each side, so that both show whatever their scales."""
    present = [x[~np.isnan(x)] for x in (old, new)]
    cuts = [np.quantile(x, [0, 0.25, 0.5, 0.75], method="lower") for x in present if len(x)]
    edges, cells = np.unique(np.concatenate(cuts)), np.append(old, new)
    codes = np.searchsorted(edges, cells, "right") - 1
    return [range_text(column, cells[codes == x]) for x in range(len(edges))], codes


@dataclass(frozen=True, eq=False)
class Period:
    """The findings on all the new rows, or on those of one period."""

    name: str
    n_rows: int
    comparison: RowComparison
    expectation: Expectation
    # Whether they were compared with the reference rows of their time of year alone.
    is_seasonal: bool

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.comparison.changes if change.kind != Kind.MOVES_ON]

    @property
    def scores(self) -> dict[str, float]:
        estimates = self.expectation.estimates if self.expectation.is_whole else {}
        return {metric.name: found.score for metric, found in estimates.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Result):
    """What ``monitor`` found. ``to_frame`` has each changed ``column``, with its ``harm``.

    Attributes
    ----------
    alarm : bool
        Whether something changed that could matter, in all the rows or in any period.
    changed : list of str
        The columns that changed, the most harmful first.
    n_rows : int
        How many new rows there are.
    scores, intervals : dict
        By metric: the score to expect on the new rows, and the ends of its 95% interval. Both are
        empty if it cannot vouch for all the rows.
    unvouched_share : float
        The share of the new rows that it cannot vouch for.
    partial_scores : dict
        The scores to expect on the other rows, if those stand clearly apart.
    periods : DataFrame or None
        With ``time``, the findings for each period.
    to_label : DataFrame or None
        With ``to_label``, the picked rows and their ``secondguess_weight``.
    """

    _whole: Period
    _by_period: list[Period]
    _n_sampled: int
    _n_reference_rows: int
    _is_profile: bool
    _is_numeric: bool
    to_label: pd.DataFrame | None = None
    _output: str | None = None

    @property
    def n_rows(self) -> int:
        return self._whole.n_rows

    @property
    def alarm(self) -> bool:
        return any(period.comparison.alarm for period in [self._whole, *self._by_period])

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
                "alarm": period.comparison.alarm,
                "harm": period.comparison.harm,
                "changed": [change.column for change in period.changes],
                "unvouched_share": period.expectation.unvouched_share,
            }
            | period.scores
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
        return monitoring_document(self)


_CHANGES_SHOWN = 15
_COLUMNS_DRAWN = 5
_PERIODS_NAMED = 3
_FIELDS = ["column", "kind", "harm", "share", "detail", "period"]


def monitoring_document(found: Monitoring) -> Document:
    records = pd.DataFrame(
        [asdict(x) | {"kind": str(x.kind), "period": at.name or None} for x, at in found._changes],
        columns=_FIELDS,
    )
    facts = {
        "alarm": found.alarm,
        "changed": found.changed,
        "rows": found.n_rows,
        "reference_rows": found._n_reference_rows,
        "scores": found.scores,
        "intervals": found.intervals,
        "unvouched_share": found.unvouched_share,
        "partial_scores": found.partial_scores,
    }
    if (periods := found.periods) is not None:
        facts["periods"] = json_records(periods)
    finding = f"{_verdict(found)} {_expectation_text(found._whole)}"
    return Document(finding, [*_grids(found), *_pictures(found)], _notes(found), records, facts)


def _alarm_harm(found: Monitoring) -> float:
    return found._whole.comparison.stakes.alarm


def _harm_text(harm: float) -> str:
    return f"{harm:.2%}" if 0.00005 <= harm < 0.001 else share_text(harm)


def _verdict(found: Monitoring) -> str:
    rows, whole = counted(found.n_rows, "new row"), found._whole
    if not found.alarm:
        if not found.changed:
            return f"No alarm: no change was found in {rows}."
        return (
            f"No alarm: {counted(len(found.changed), 'column')} changed in {rows}, "
            "but too little for this model to be harmed."
        )
    alarming = [period for period in found._by_period if period.comparison.alarm]
    worst = whole if whole.comparison.alarm else max(alarming, key=lambda x: x.comparison.harm)
    if worst.comparison.harm < _alarm_harm(found):
        text = f"Alarm: the predictions have changed in {rows}, though the columns do not say why."
    else:
        first, *others = worst.changes
        more = f" {counted(len(others), 'other column')} changed too." if others else ""
        where = f"period {worst.name}" if worst.name else rows
        text = f"Alarm: {first.column!r} has changed in {where}: {first.detail}.{more}"
    if alarming and worst is whole:
        names = [period.name for period in alarming]
        named = in_words(names) if len(names) <= _PERIODS_NAMED else f"first in {names[0]}"
        text += f" It shows in {len(names)} of {counted(len(found._by_period), 'period')}: {named}."
    return text


def _expectation_text(period: Period) -> str:
    expectation = period.expectation
    scores = [estimate_text(m, x, f" {m.title}") for m, x in expectation.estimates.items()]
    if expectation.is_whole:
        return f"Expect {in_words(scores)}."
    share = expectation.unvouched_share
    rows = "these rows" if share > 0.995 else f"{max(share, 0.01):.0%} of these rows"
    if scores:
        rest = f"On the others, expect {in_words(scores)}."
        return f"It cannot vouch for the score on {rows}: {expectation.reason}. {rest}"
    if share <= 0.995 and expectation.reason == UNLIKE:
        return f"It cannot vouch for the score: at least {rows} do not resemble the reference rows."
    return f"It cannot vouch for the score on these rows: {expectation.reason}."


def _grids(found: Monitoring) -> list[Part]:
    comparison = found._whole.comparison
    summary = [
        ("new rows", f"{found.n_rows:,}"),
        ("reference rows", f"{found._n_reference_rows:,}"),
        ("columns compared", f"{len(comparison.old.positions):,}"),
        ("harm of all changes", _harm_text(comparison.harm)),
    ]
    if comparison.resemblance.gains.any():
        summary.append(("AUC of telling new rows from old", f"{comparison.resemblance.auc:.2f}"))
    grids: list[Part] = [Grid(["", "figure"], [[Cell(a), Cell(b)] for a, b in summary], "In all")]
    if changes := found._changes[:_CHANGES_SHOWN]:
        rows = [
            [
                Cell(change.column, "strong" if change.harm >= _alarm_harm(found) else "plain"),
                Cell(change.detail + f" (in {period.name})" * bool(period.name)),
                Cell(_harm_text(change.harm)),
            ]
            for change, period in changes
        ]
        grids.insert(0, Grid(["column", "change", "harm"], rows, "What changed", n_labels=2))
    if found._by_period:
        grids.append(_periods_grid(found._by_period))
    return grids


def _periods_grid(periods: list[Period]) -> Grid:
    metrics = list(dict.fromkeys(m for x in periods if x.scores for m in x.expectation.estimates))
    rows = [
        [
            Cell(period.name),
            Cell("alarm", "strong") if period.comparison.alarm else Cell(""),
            Cell(period.changes[0].column if period.changes else ""),
            Cell(f"{period.n_rows:,}"),
            Cell(_harm_text(period.comparison.harm)),
            Cell(f"{period.expectation.unvouched_share:.0%}"),
            *(Cell(score_text(m, period.scores.get(m.name, float("nan")))) for m in metrics),
        ]
        for period in periods
    ]
    header = ["period", "alarm", "chief change", "rows", "harm", "not vouched for"]
    return Grid([*header, *(metric.title for metric in metrics)], rows, "By period", n_labels=3)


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
        pictures.append(column_picture(old.schema[at], old.cells[:, at], new.cells[:, at]))
    return pictures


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
        which = (
            in_words(seasonal) if len(seasonal) <= _PERIODS_NAMED else f"{len(seasonal)} periods"
        )
        notes.append(
            "The reference varies with the season, so its rows of the same time of year "
            f"were used for {which}."
        )
    if found._whole.expectation.estimates:
        source = "held-out training rows" if found._is_profile else "reference rows"
        notes.append(
            f"The estimate is the score on the {source}, with a 95% interval. It holds if like "
            f"rows still have like {targets}, which only labels can show."
        )
    if len(comparison.new) < found.n_rows:
        notes.append(
            f"The findings come from {counted(len(comparison.new), 'new row')}, drawn at random."
            + " The periods' sizes are estimated from a sample too."
            * (found._n_sampled < found.n_rows and bool(found._by_period))
        )
    if found.to_label is not None:
        place = f"in {found._output}" if found._output else "in .to_label"
        notes.append(
            f"The {counted(len(found.to_label), 'row')} to label are {place}. Fill in their "
            f"{targets}, keep their weights, and give them to evaluate for the score or to correct."
        )
    elif found.alarm:
        notes.append("To measure the score, pick rows to label with --to-label 200 -o rows.csv.")
    return notes
