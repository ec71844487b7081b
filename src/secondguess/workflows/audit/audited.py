"""What is audited: labelled rows, a model's predictions for them, and its kinds of mistake."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import entr, logit
from sklearn.linear_model import LogisticRegression

from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.core.scoring.threshold_tuning import choose_and_tell
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.evaluation.new_rows import trained_share
from secondguess.evaluation.segments.errors import LEAST_CHANCE, Mistakes
from secondguess.io.datasets import Dataset
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.runtime.errors import OptionError
from secondguess.table.examples import Examples, encode_weights
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys
from secondguess.table.table import Table
from secondguess.workflows.labelled import labelled_rows
from secondguess.workflows.losses import judged_by
from secondguess.workflows.options import check_splittable

ERRORS, MISSES, FALSE_ALARMS, COSTLY_ERRORS = "errors", "misses", "false alarms", "costly errors"
# Those of a numeric target.
TOO_HIGH, TOO_LOW, FAR_OFF = "too high", "too low", "far off"
_KNOT_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
_COMMONEST_CLASSES = 10


def mistake_cells(objective: Objective, n_classes: int) -> dict[str, Mask]:
    """For each kind of mistake, its cells in the confusion matrix."""
    wrong = ~np.eye(n_classes, dtype=bool)
    cells: dict[str, Mask] = {}
    if objective.positive is not None:
        is_positive = np.arange(n_classes) == objective.positive
        cells |= {MISSES: wrong & is_positive[:, None], FALSE_ALARMS: wrong & is_positive}
    if objective.matrix is not None and n_classes > 2:
        costs = objective.cost_matrix(n_classes)
        cells[COSTLY_ERRORS] = wrong & (costs > costs[wrong].mean())
    return cells | {ERRORS: wrong}


def find_mistakes(name: str, cells: Mask, predictions: Predictions) -> Mistakes:
    """With the chances that the model's own probabilities give."""
    would_be = cells.T[predictions.predicted]
    made = cells[predictions.truth, predictions.predicted].astype(np.float64)
    chances = (predictions.probabilities * would_be).sum(axis=1)
    possible = would_be.sum(axis=1) > 0
    return Mistakes(name, possible, made, chances, predictions.weights).with_chances(chances)


def recalibrated(mistakes: Mistakes, predictions: Predictions, among: Mask) -> Floats:
    """Each row's chance, from how often the model errs ``among`` the rows that it scores alike."""
    rows, chances = mistakes.possible, mistakes.expected.copy()
    made = mistakes.observed[rows & among]
    if made.all() or not made.any():
        return chances
    terms = _calibration_terms(chances[rows], predictions.take(rows))
    weights = mistakes.for_search().weights[rows & among]
    curve = LogisticRegression(solver="newton-cholesky").fit(terms[among[rows]], made, weights)
    chances[rows] = curve.predict_proba(terms)[:, 1]
    return mistakes.with_chances(chances).expected


def _calibration_terms(chances: Floats, predictions: Predictions) -> Floats:
    """A bent line in the log-odds for each class. With many classes, also what a temperature or
    a change in the classes' shares would act on: how the other classes divide the rest.
    """
    log_odds, predicted = logit(chances)[:, None], predictions.predicted
    bends = np.maximum(log_odds - np.quantile(log_odds, _KNOT_LEVELS), 0)
    commonest = np.argsort(-np.bincount(predicted), kind="stable")[:_COMMONEST_CLASSES]
    decided = predicted[:, None] == commonest
    terms = [log_odds, bends, decided, decided * log_odds]
    if predictions.probabilities.shape[1] == 2:
        return np.hstack([*terms, decided[:, :1] * bends])
    others = predictions.probabilities + LEAST_CHANCE**2
    others[np.arange(len(predicted)), predicted] = 0
    others /= others.sum(axis=1, keepdims=True)
    return np.hstack([*terms, others[:, commonest], entr(others).sum(axis=1, keepdims=True)])


# The share of a regressor's errors that count as far off.
FAR_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """``examples`` has every column that the ``model`` needs. No segment uses the ``hidden`` ones.

    ``rows`` holds each row's position in the user's input. Without ``own_predictions``, classes
    are what the objective makes of the probabilities.
    """

    model: OldModel
    examples: Examples
    rows: Indices
    predicted: Targets
    probabilities: Floats | None
    objective: Objective
    own_predictions: bool = True
    hidden: tuple[int, ...] = ()
    # None where there is no telling.
    trained_share: float | None = None

    @property
    def has_probabilities(self) -> bool:
        return self.probabilities is not None

    @cached_property
    def features(self) -> Table:
        table = self.examples.table
        return table.select([at for at in range(len(table.schema)) if at not in self.hidden])

    @cached_property
    def predictions(self) -> Predictions:
        """Classes alone count as a probability of 1."""
        examples, given = self.examples, self.probabilities
        given = np.eye(examples.n_classes)[self.predicted] if given is None else given
        return Predictions(examples.y, self.predicted, given, examples.weights)

    @cached_property
    def wrong(self) -> Mask:
        return self.predicted != self.examples.y

    @cached_property
    def row_costs(self) -> Floats:
        return self.objective.row_costs(self.predictions)

    @cached_property
    def mistakes(self) -> dict[str, Mistakes]:
        """Each kind, with the chances that the model's own probabilities give."""
        kinds = mistake_cells(self.objective, self.examples.n_classes)
        return {name: find_mistakes(name, cells, self.predictions) for name, cells in kinds.items()}

    @property
    def weights(self) -> Floats:
        return self.examples.weights

    @property
    def is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    def mean(self, values: Any, among: Mask | slice = slice(None)) -> float:
        return float(np.average(values[among], weights=self.weights[among]))

    def cost_beyond_usual(self, inside: Mask) -> float:
        return float(self.weights[inside] @ (self.row_costs[inside] - self.mean(self.row_costs)))

    def groups_of(self, rows: Mask) -> Codes | None:
        return None if self.examples.groups is None else self.examples.groups[rows]

    def with_keys(self, keys: SplitKeys) -> Self:
        """With the user's groups or times; or else with copies of a row as groups."""
        examples = replace(self.examples, **keys.of_rows(self.rows))
        check_splittable(examples, "confirm a segment")
        examples = with_copies_grouped(examples, TablePreparer())
        return replace(self, examples=examples)

    def with_options(self, positive: Any, threshold: Any, costs: Any, loss: Any) -> Self:
        """As in ``evaluate``, only a threshold changes a model's predictions: costs price them."""
        objective = judged_by(self.objective, self.examples, positive, threshold, costs, loss)
        if threshold is None and self.own_predictions:
            return replace(self, objective=objective)
        if self.probabilities is None:
            raise OptionError("--threshold needs probabilities, and these predictions have none.")
        if objective.needs_threshold and threshold is not None:
            objective = choose_and_tell(objective, self.predictions)
        predicted = objective.decide(self.probabilities)
        return replace(self, objective=objective, predicted=predicted, own_predictions=False)


class AuditedNumbers(AuditedRows):
    """With a numeric target. A prediction is ``wrong`` if its error is among the largest."""

    @cached_property
    def errors(self) -> Floats:
        """Above 0 where the prediction is too high."""
        return np.asarray(self.predicted - self.examples.y, np.float64)

    @cached_property
    def far(self) -> float:
        sizes, level = np.abs(self.errors), 1 - FAR_SHARE
        return float(np.quantile(sizes, level, weights=self.weights, method="inverted_cdf"))

    @cached_property
    def predictions(self) -> Predictions:
        return numeric_predictions(self.examples.y, self.predicted, self.examples.weights)

    @cached_property
    def wrong(self) -> Mask:
        return np.abs(self.errors) > self.far

    @cached_property
    def mistakes(self) -> dict[str, Mistakes]:
        return {FAR_OFF: Mistakes.evenly_spread(FAR_OFF, self.wrong, self.weights)}


def audited_rows(model: TableModel, data: Dataset, not_features: list[Any]) -> AuditedRows:
    found = labelled_rows(model, data, not_features)
    weights, objective = encode_weights(data.weights, len(found.own))[found.rows], model._objective
    examples = found.examples.with_weights(weights).take(weights > 0)
    own, outputs = found.old.predict(examples.table, examples.target)
    if own is None:
        assert outputs is not None
        own = objective.decide(outputs)
    return (AuditedNumbers if examples.is_numeric else AuditedRows)(
        found.old,
        examples,
        found.rows[weights > 0],
        own,
        None if examples.is_numeric else outputs,
        objective,
        model._decides,
        found.hidden,
        trained_share(model, found.own) if model._fingerprints else None,
    )
