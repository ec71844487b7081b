"""The result of explaining a model."""

from dataclasses import dataclass, field

import pandas as pd

from secondguess.core.model import TableModel
from secondguess.core.objective import Objective
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import whole
from secondguess.workflows.explain.document import explanation_document
from secondguess.workflows.explain.row import RowExplanation
from secondguess.workflows.explain.table_effects import TableEffects


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What ``explain`` found.

    Attributes
    ----------
    importances : DataFrame or None
        With labelled rows, what the model loses when each ``column`` is shuffled:
        ``log_loss_added`` and ``accuracy_lost``, each with its ``_sd``. Under costs, a threshold
        or a rare class, the metric that leads follows, as in ``cost_added``, and sets the order.
        For a numeric target: ``rmse_added``, ``mae_added`` and that of any other loss.
    effects : DataFrame
        A Shapley value for each row and column. A row's add up to the model's output for its
        ``explained_class``, or to a regressor's prediction, less its ``baseline``. They are
        computed when first read.
    errors : DataFrame
        The 95% margin of each effect: zero where they are exact.
    explained_class, baseline : Series
        By row: the class that the effects are about, and its mean output on the ``background``.
        A regressor has no class.
    scale : {"probability", "log-odds", "prediction"}
        What that output is.
    background : DataFrame
        The usual rows that each row is compared with.
    """

    _model: TableModel
    importances: pd.DataFrame | None = None
    # Of the rows on which the importances were measured.
    _n_rows: int = 0
    _trained_share: float = 0.0
    _row: RowExplanation | None = None
    _objective: Objective = field(default_factory=Objective)
    _table_effects: TableEffects | None = None

    @property
    def effects(self) -> pd.DataFrame:
        return self._rows.frame(self._rows.of_all.values)

    @property
    def errors(self) -> pd.DataFrame:
        return self._rows.frame(self._rows.of_all.errors)

    @property
    def baseline(self) -> pd.Series:
        return pd.Series(self._rows.of_all.baseline, self._rows.index, name="baseline", copy=True)

    @property
    def explained_class(self) -> pd.Series:
        if self._model._is_numeric:
            raise OptionError("The model predicts a number, so its effects are about no class.")
        return pd.Series(self._rows.subjects(), self._rows.index, name="class")

    @property
    def scale(self) -> str:
        return self._rows.explainer.scale.name

    @property
    def background(self) -> pd.DataFrame:
        return self._rows.explainer.background.to_frame()

    def reasons(self, count: int = 3) -> pd.DataFrame:
        """Each row's chief reasons for its answer, as ``predict`` gives them."""
        whole(1).check("count", count)
        return self._rows.reasons(count)

    @property
    def _rows(self) -> TableEffects:
        if self._table_effects is None:
            raise OptionError("Effects are about rows. Give explain some, after the model.")
        return self._table_effects

    def _document(self) -> Document:
        return explanation_document(self)
