"""The result of scoring a model."""

from dataclasses import dataclass

from secondguess.core.metrics import Metric, Predictions
from secondguess.evaluation.intervals import Estimate
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.workflows.evaluate.document import evaluation_document


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What ``evaluate`` found. ``to_frame`` has each ``metric``'s ``score``, ``low`` and ``high``.

    Attributes
    ----------
    scores : dict
        By metric. Shares are fractions.
    """

    # The model's classes, and then any that only these rows have.
    target: Column
    n_rows: int
    # ``exact`` gives every score but AUC. ``curves`` are the rows, or a sample of a long file's.
    exact: Predictions
    curves: Predictions
    estimates: dict[Metric, Estimate]
    threshold: float | None
    trained_share: float

    @property
    def scores(self) -> dict[str, float]:
        return {metric.name: estimate.score for metric, estimate in self.estimates.items()}

    @property
    def class_totals(self) -> Floats:
        return self.exact.confusion.sum(axis=1)

    def _document(self) -> Document:
        return evaluation_document(self)
