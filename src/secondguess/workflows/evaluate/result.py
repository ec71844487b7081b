"""The result of scoring a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from secondguess.evaluation.scores.intervals import share_counts
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.subgroups import MIN_ROWS_FOR_GAP, gap, gap_metrics
from secondguess.report.document import Document
from secondguess.report.scorecard import ScoredResult
from secondguess.workflows.evaluate.document import evaluation_document
from secondguess.workflows.evaluate.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(ScoredResult):
    """What ``evaluate`` found. ``to_frame`` has each ``metric``'s ``score``, ``low`` and ``high``.

    Attributes
    ----------
    n_rows : int
        How many rows were scored.
    scores, intervals : dict
        By metric: the score, and the ends of its 95% interval. Shares are fractions.
    thresholds, lift : DataFrame or None
        What each threshold would give, and each tenth of the ranking holds.
    by, gaps : DataFrame or None
        With ``by``, the figures for each value, and the gaps between the values.
    abstention : DataFrame or None
        If rows under each ``confidence`` are ``passed`` to a person, the ``error`` rate of the
        rest. The line that ``abstain`` would choose has its ``target``.
    sets : DataFrame or None
        With ``coverage``: for all rows and then for each ``class``, the ``coverage`` reached and
        the sets' mean ``size``.
    bounds : DataFrame or None
        With ``coverage`` and a regressor: for all rows and then for each fifth of the answers,
        the ``coverage`` reached and the intervals' mean ``width``.
    """

    _scorecard: Scorecard
    _subgroups: dict[Any, Scorecard]
    _by_name: str
    _n_groups: int
    # The model's own, if that gave the answers.
    _threshold: float | None
    _trained_share: float
    _uncertainty: Uncertainty = field(default_factory=Uncertainty)

    @property
    def abstention(self) -> pd.DataFrame | None:
        return self._uncertainty.abstention(self._scorecard)

    @property
    def sets(self) -> pd.DataFrame | None:
        return self._uncertainty.sets(self._scorecard)

    @property
    def bounds(self) -> pd.DataFrame | None:
        return self._uncertainty.bounds(self._scorecard)

    @property
    def n_rows(self) -> int:
        return self._scorecard.n_rows

    @property
    def by(self) -> pd.DataFrame | None:
        """For each ``value``: its ``rows``, and each figure with its ``_low`` and ``_high``."""
        records = [
            {"value": value, "rows": card.n_rows}
            | {
                metric.name + end: figure
                for metric, found in card.estimates.items()
                for end, figure in zip(("", "_low", "_high"), vars(found).values(), strict=True)
            }
            for value, card in self._subgroups.items()
        ]
        return pd.DataFrame(records) if records else None

    @property
    def gaps(self) -> pd.DataFrame | None:
        """Each ``metric``'s ``gap`` from the ``lowest`` value to the ``highest``, with the ``low``
        and ``high`` ends of its interval.
        """
        if not self._subgroups:
            return None
        records, cards = [], self._subgroups
        counts = {value: share_counts(card.rows) for value, card in cards.items()}
        for metric in gap_metrics(self._scorecard.objective):
            sizes = {x: counts[x].get(metric.name, card.n_rows) for x, card in cards.items()}
            large = {x: cards[x].estimates[metric] for x in cards if sizes[x] >= MIN_ROWS_FOR_GAP}
            if found := gap(large, np.inf if metric.has_units else 1):
                records.append({"metric": metric.name} | found)
        return pd.DataFrame(records, columns=["metric", "gap", "low", "high", "highest", "lowest"])

    def _document(self) -> Document:
        return evaluation_document(self)
