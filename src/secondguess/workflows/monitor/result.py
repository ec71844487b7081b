"""The result of monitoring."""

from dataclasses import dataclass

import pandas as pd

from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.workflows.monitor.columns import Change, Kind
from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.document import monitoring_document
from secondguess.workflows.monitor.estimating import Expectation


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
