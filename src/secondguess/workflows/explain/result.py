"""The result of explaining a model."""

from dataclasses import dataclass, field

import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.objective import Objective
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.workflows.explain.document import explanation_document
from secondguess.workflows.explain.row import RowExplanation


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """What ``explain`` found.

    Attributes
    ----------
    importances : DataFrame or None
        With labelled rows, what the model loses when each ``column`` is shuffled:
        ``log_loss_added`` and ``accuracy_lost``, each with its ``_sd``. Under costs, a threshold
        or a rare class, the metric that leads follows, as in ``cost_added``, and sets the order.
    """

    model: TableClassifier
    importances: pd.DataFrame | None = None
    # Of the rows on which the importances were measured.
    n_rows: int = 0
    trained_share: float = 0.0
    row: RowExplanation | None = None
    objective: Objective = field(default_factory=Objective)

    def _document(self) -> Document:
        return explanation_document(self)
