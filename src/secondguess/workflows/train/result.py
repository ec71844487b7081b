"""The result of training a model."""

from dataclasses import dataclass

from secondguess.core.metrics import Metric, Predictions
from secondguess.core.prepared import PreparedClassifier
from secondguess.evaluation.leaks import Leak
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.table.examples import Examples
from secondguess.workflows.train.document import training_document


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """What ``train`` made. ``to_frame`` has each ``metric``, ``expected`` and ``baseline``.

    Attributes
    ----------
    model : classifier
        Fitted on all rows. It remembers its threshold, and how the training file was read.
    scores : dict
        What to expect on new rows, by metric. Shares are fractions.
    """

    model: PreparedClassifier
    name: str
    path: str | None
    examples: Examples
    # Each row's answer from a model, and a threshold, that did not see it.
    held_out: Predictions
    leaks: list[Leak]
    chosen_for: Metric | None
    remarks: list[str]

    @property
    def scores(self) -> dict[str, float]:
        metrics = self.model._objective.metrics
        return {metric.name: metric.compute(self.held_out) for metric in metrics}

    def _document(self) -> Document:
        return training_document(self)
