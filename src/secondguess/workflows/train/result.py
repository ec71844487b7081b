"""The result of training a model."""

from dataclasses import dataclass

import pandas as pd

from secondguess.core.metrics import Predictions
from secondguess.core.prepared import PreparedModel
from secondguess.evaluation.leaks import Leak
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.report.document import Document
from secondguess.report.scorecard import ScoredResult
from secondguess.table.examples import Examples
from secondguess.workflows.train.document import training_document
from secondguess.workflows.train.splits import Splits


@dataclass(frozen=True, eq=False, repr=False)
class Training(ScoredResult):
    """What ``train`` made. ``to_frame`` has each ``metric``, ``expected`` and ``baseline``, and
    the ``low`` and ``high`` ends of the interval.

    Attributes
    ----------
    model : classifier or regressor
        Fitted on all rows. It remembers its objective, and how the training file was read.
    scores, intervals : dict
        What to expect on new rows, by metric, and the ends of its 95% interval. Shares are
        fractions.
    thresholds, lift : DataFrame or None
        Out of fold, what each threshold would give, and each tenth of the ranking holds.
    periods : DataFrame or None
        With ``time``, each period's ``start``, ``end`` and ``rows``, and its scores.
    """

    model: PreparedModel
    _name: str
    _path: str | None
    _examples: Examples
    _scorecard: Scorecard
    _leaks: list[Leak]
    _remarks: list[str]
    _splits: Splits

    @property
    def _held_out(self) -> Predictions:
        """Each row's answer from a model, and a threshold, that did not see it."""
        return self._scorecard.rows

    @property
    def periods(self) -> pd.DataFrame | None:
        return self._splits.periods(self._held_out, self._scorecard.lead)

    def _document(self) -> Document:
        return training_document(self)
