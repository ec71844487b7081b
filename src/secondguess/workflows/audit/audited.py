"""What is audited: labelled rows, and the answers that a model gave for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import numeric_predictions
from secondguess.core.scoring.threshold_tuning import choose_and_tell
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.evaluation.new_rows.training_overlap import trained_share
from secondguess.evaluation.segments.errors import Mistakes
from secondguess.io.datasets import Dataset
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.runtime.errors import OptionError
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys
from secondguess.table.table import Table
from secondguess.workflows.audit.mistakes import FAR_OFF, find_mistakes, mistake_cells
from secondguess.workflows.correct.rows import labelled_rows
from secondguess.workflows.options import check_splittable
from secondguess.workflows.target_kind import judged_by

# The share of a regressor's errors that count as far off.
FAR_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """``examples`` has every column that the ``model`` needs. No segment uses the ``hidden`` ones.

    ``rows`` holds each row's position in the user's input. Without ``own_predictions``, the answers
    are what the objective makes of the probabilities.
    """

    model: OldModel
    examples: Examples
    rows: Indices
    answers: Targets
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
        given = np.eye(examples.n_classes)[self.answers] if given is None else given
        return Predictions(examples.y, self.answers, given, examples.weights)

    @cached_property
    def wrong(self) -> Mask:
        return self.answers != self.examples.y

    @cached_property
    def row_costs(self) -> Floats:
        return self.objective.row_costs(self.predictions)

    @cached_property
    def mistakes(self) -> dict[str, Mistakes]:
        """Each kind, with the chances that the model's own probabilities give."""
        kinds = mistake_cells(self.objective, self.examples.n_classes)
        return {name: find_mistakes(name, cells, self.predictions) for name, cells in kinds.items()}

    def groups_of(self, rows: Mask) -> Codes | None:
        return None if self.examples.groups is None else self.examples.groups[rows]

    def with_keys(self, keys: SplitKeys) -> Self:
        """With the user's groups or times; or else with copies of a row as groups."""
        groups = None if keys.groups is None else keys.groups[self.rows]
        times = None if keys.times is None else keys.times[self.rows]
        examples = replace(self.examples, groups=groups, times=times)
        check_splittable(examples, "confirm a segment")
        examples = with_copies_grouped(examples, TablePreparer())
        return replace(self, examples=examples)

    def with_options(self, positive: Any, threshold: Any, costs: Any, loss: Any) -> Self:
        """As in ``evaluate``, only a threshold changes a model's answers: costs price them."""
        objective = judged_by(self.objective, self.examples, positive, threshold, costs, loss)
        if threshold is None and self.own_predictions:
            return replace(self, objective=objective)
        if self.probabilities is None:
            raise OptionError("--threshold needs probabilities, and these answers have none.")
        if objective.needs_threshold and threshold is not None:
            objective = choose_and_tell(objective, self.predictions)
        answers = objective.decide(self.probabilities)
        return replace(self, objective=objective, answers=answers, own_predictions=False)


class AuditedNumbers(AuditedRows):
    """With a numeric target. An answer is ``wrong`` if its error is among the largest."""

    @cached_property
    def errors(self) -> Floats:
        """Above 0 where the answer is too high."""
        return np.asarray(self.answers - self.examples.y, np.float64)

    @cached_property
    def far(self) -> float:
        return float(np.quantile(np.abs(self.errors), 1 - FAR_SHARE))

    @cached_property
    def predictions(self) -> Predictions:
        return numeric_predictions(self.examples.y, self.answers, self.examples.weights)

    @cached_property
    def wrong(self) -> Mask:
        return np.abs(self.errors) > self.far

    @cached_property
    def mistakes(self) -> dict[str, Mistakes]:
        return {FAR_OFF: Mistakes.evenly_spread(FAR_OFF, self.wrong)}


def audited_rows(model: TableModel, data: Dataset, not_features: list[Any]) -> AuditedRows:
    found = labelled_rows(model, data, not_features)
    examples, objective = found.examples, model._objective
    own, outputs = found.old.predict(examples.table, examples.target)
    if own is None:
        assert outputs is not None
        own = objective.decide(outputs)
    return (AuditedNumbers if examples.is_numeric else AuditedRows)(
        found.old,
        examples,
        found.rows,
        own,
        None if examples.is_numeric else outputs,
        objective,
        model._decides,
        found.hidden,
        trained_share(model, found.own) if model.fingerprint_ else None,
    )
