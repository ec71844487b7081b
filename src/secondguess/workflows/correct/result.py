"""The result of correcting a model."""

from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.core.metrics import Predictions
from secondguess.core.objective import Objective
from secondguess.core.regression_metrics import rmse
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import Evidence, Gain, paired_gain
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.workflows.correct.document import correction_document
from secondguess.workflows.correct.rules import fixed_and_broken

# More labels add little if tripling them cut the loss by less than this share.
_LITTLE = 0.02
_RULE_COLUMNS = ["from", "to", "rule", "rows", "changed", "fixed", "broken"]


class Correction(Result):
    """What ``correct`` did. ``to_frame`` has a row for each ``method`` and ``metric``.

    Its columns are the held-out ``score``, and the ``gain`` over the old model, with a 95%
    interval from ``low`` to ``high``. A positive gain is always an improvement.

    Attributes
    ----------
    model : classifier or regressor
        The corrected model. It answers as the old one does unless ``is_corrected``.
    is_corrected : bool
    metric : str
        "cost" if there are costs; or else "log_loss", or "accuracy" for classes alone. With
        classes alone, a threshold counts as the costs that it implies. For a number, the loss's
        own: "rmse", "mae", "poisson_deviance" or "pinball_loss".
    gain : float
        The gain to expect from ``model`` in that metric.
    interval : (float, float)
        The gain's 95% interval.
    n_held_out, changed, fixed, broken : int
        The held-out rows, and those whose answer it changes, puts right and gets wrong.
        A number is fixed if it comes nearer the truth, and broken if it goes further.
    changed_share : float
        The share of new rows' answers that should change. Unlike those counts, it is weighted.
    """

    def __init__(
        self, model: CorrectedModel, evidence: Evidence, n_rows: int, path: str | None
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
        fixed, broken = fixed_and_broken(before, after, model._is_numeric)
        self.fixed, self.broken = int(fixed.sum()), int(broken.sum())
        self.changed_share = float(np.average(changed, weights=evidence.examples.weights))

    @cached_property
    def _tripling(self) -> Gain | None:
        """It fits again, so it waits to be asked for."""
        with single_threaded_blas():
            return self._evidence.tripling()

    @property
    def _pooled_loss(self) -> float:
        after = self._evidence.after
        losses = self.model.link_.row_losses(after.probabilities, after.truth)
        return float(np.average(losses, weights=after.weights))

    @property
    def more_labels_help(self) -> bool | None:
        """Whether the loss was still falling as labels were added. None if it cannot tell."""
        if (gain := self._tripling) is None:
            return None
        return False if gain.high <= _LITTLE * self._pooled_loss else gain.exceeds(1) or None

    @property
    def rules(self) -> pd.DataFrame:
        """Where answers change ``from`` one class ``to`` another: each ``rule``, with counts.

        For a number, ``from`` and ``to`` are the mean answers of the rows that change.
        """
        classes = self.model.target_.values
        records = [
            (
                *(classes[int(x)] if classes else x for x in (rule.before, rule.after)),
                *(str(rule), rule.rows, rule.changed, rule.fixed, rule.broken),
            )
            for rule in self.model.rules_
        ]
        return pd.DataFrame(records, columns=_RULE_COLUMNS)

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
        model, objective, losses = self.model, self.model._objective, {}
        if model._is_numeric:
            return _numeric_losses(objective, predictions)
        if objective.has_costs or (objective.sets_answers and model._has_classes_alone):
            costs = mistake_costs(objective, self._evidence.examples.n_classes)
            losses["cost"] = costs[predictions.truth, predictions.answers]
        if not model._has_classes_alone:
            losses["log_loss"] = model.link_.row_losses(
                predictions.probabilities, predictions.truth
            )
        return losses | {"accuracy": (predictions.answers != predictions.truth).astype(float)}

    def _document(self) -> Document:
        return correction_document(self)


def _numeric_losses(objective: Objective, predictions: Predictions) -> dict[str, Floats]:
    errors, root = predictions.answers - predictions.truth, rmse(predictions)
    # The root's tangent: these have the RMSE as their mean, and its standard error too.
    losses = {"rmse": root / 2 + errors**2 / (2 * root or 1), "mae": np.abs(errors)}
    lead = objective.lead.name
    return {lead: losses.get(lead, objective.row_costs(predictions))} | losses
