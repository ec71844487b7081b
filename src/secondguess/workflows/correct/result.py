"""The result of correcting a model."""

from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.core.metrics import Predictions
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.correction.evidence import Evidence, paired_gain, row_log_losses
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.workflows.correct.document import correction_document
from secondguess.workflows.correct.rules import COLUMNS, overruling_rules

# More labels add little if tripling them cut the log loss by less than this share.
_LITTLE = 0.02


class Correction(Result):
    """What ``correct`` did. ``to_frame`` has a row for each ``method`` and ``metric``.

    Its columns are the held-out ``score``, and the ``gain`` over the old model, with a 95%
    interval from ``low`` to ``high``. A positive gain is always an improvement.

    Attributes
    ----------
    model : classifier
        The corrected model. It answers as the old one does unless ``is_corrected``.
    is_corrected : bool
    metric : str
        "cost" if there are costs; or else "log_loss", or "accuracy" for classes alone. With
        classes alone, a threshold counts as the costs that it implies.
    gain : float
        The gain to expect from ``model`` in that metric.
    interval : (float, float)
        The gain's 95% interval.
    changed, fixed, broken : int
        Of the ``n_held_out`` rows, those whose answer it changes, puts right and gets wrong.
    changed_share : float
        The share of new rows' answers that should change. Unlike those counts, it is weighted.
    """

    def __init__(
        self, model: CorrectedClassifier, evidence: Evidence, n_rows: int, path: str | None
    ) -> None:
        self._evidence, self._n_rows, self._path = evidence, n_rows, path
        self.model, self.is_corrected = model, bool(model.members_)
        before = evidence.before
        after = evidence.after if self.is_corrected else before
        self.metric = next(iter(losses := self._losses(before)))
        gain = paired_gain(
            losses[self.metric] - self._losses(after)[self.metric], evidence.examples
        )
        self.gain, self.interval = gain.mean, (gain.low, gain.high)
        changed = before.answers != after.answers
        self.n_held_out, self.changed = len(changed), int(changed.sum())
        self.fixed = int((changed & (after.answers == after.truth)).sum())
        self.broken = int((changed & (before.answers == before.truth)).sum())
        self.changed_share = float(np.average(changed, weights=evidence.examples.weights))
        self._tripling = evidence.tripling()

    @property
    def more_labels_help(self) -> bool | None:
        """Whether the log loss was still falling as labels were added. None if it cannot tell."""
        if (gain := self._tripling) is None:
            return None
        examples, after = self._evidence.examples, self._evidence.after
        loss = np.average(row_log_losses(after.probabilities, examples), weights=examples.weights)
        return False if gain.high < _LITTLE * loss else gain.exceeds(1) or None

    @cached_property
    def rules(self) -> pd.DataFrame:
        """Where answers change ``from`` one class ``to`` another: each ``rule``, with counts."""
        return overruling_rules(self._evidence) if self.changed else pd.DataFrame(columns=COLUMNS)

    def to_frame(self) -> pd.DataFrame:
        """Each method's held-out scores, and its gains over the old model."""
        evidence, records = self._evidence, []
        methods = {"keep": evidence.before, **evidence.alternatives, "pooled": evidence.after}
        old, weights = self._losses(evidence.before), evidence.examples.weights
        for method, predictions in methods.items():
            for metric, losses in self._losses(predictions).items():
                gain = paired_gain(old[metric] - losses, evidence.examples)
                score = float(weights @ losses / weights.sum())
                score = 1 - score if metric == "accuracy" else score
                records.append((method, metric, score, gain.mean, gain.low, gain.high))
        return pd.DataFrame(records, columns=["method", "metric", "score", "gain", "low", "high"])

    def _losses(self, predictions: Predictions) -> dict[str, Floats]:
        """Each row's loss by each metric that applies, the leading one first."""
        objective, losses = self.model._objective, {}
        if objective.has_costs or (objective.sets_answers and not self.model.has_probabilities_):
            costs = mistake_costs(objective, self._evidence.examples.n_classes)
            losses["cost"] = costs[predictions.truth, predictions.answers]
        if self.model.has_probabilities_:
            losses["log_loss"] = row_log_losses(predictions.probabilities, self._evidence.examples)
        return losses | {"accuracy": (predictions.answers != predictions.truth).astype(float)}

    def _document(self) -> Document:
        return correction_document(self)
