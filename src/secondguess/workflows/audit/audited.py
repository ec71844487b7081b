"""What is audited: labelled rows, and the answers that a model gave for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.copies import with_copies_grouped
from secondguess.core.deciding import choose_and_tell
from secondguess.core.metrics import Predictions
from secondguess.core.objective import Objective, objective_of
from secondguess.core.targets import match_classes
from secondguess.ensembles.rectifier.assorters import AsAnswered, ask
from secondguess.evaluation.given import read_given
from secondguess.evaluation.new_rows import trained_share
from secondguess.evaluation.segments.errors import Mistakes
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import SplitKeys
from secondguess.table.table import Table
from secondguess.workflows.audit.mistakes import find_mistakes, mistake_cells


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """``examples`` has every column that the ``model`` needs. No segment uses the ``hidden`` ones.

    ``rows`` holds each row's position in the user's input. Without ``own_answers``, the answers
    are what the objective makes of the probabilities.
    """

    model: TableClassifier
    examples: Examples
    rows: Indices
    answers: Codes
    probabilities: Floats | None
    objective: Objective
    own_answers: bool = True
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

    def with_keys(self, keys: SplitKeys) -> "AuditedRows":
        """With the user's groups or times; or else with copies of a row as groups."""
        names, examples = self.examples.table.schema.names, self.examples
        hidden = {*self.hidden, *(at for at, x in enumerate(names) if x == keys.group_column)}
        if len(hidden) == len(names):
            raise DataError(
                "The table has only predictions and identifiers. "
                "Segments need the columns behind them."
            )
        groups = None if keys.groups is None else keys.groups[self.rows]
        times = None if keys.times is None else keys.times[self.rows]
        for noun, values in [("group", groups), ("time", times)]:
            if values is not None and not np.ptp(values):
                raise DataError(
                    f"Every row has the same {noun}, so none can be held out to confirm a "
                    "segment. Choose another column."
                )
        examples = replace(examples, groups=groups, times=times)
        examples = with_copies_grouped(examples, TablePreparer())
        return replace(self, examples=examples, hidden=tuple(sorted(hidden)))

    def with_options(self, positive: Any, threshold: Any, costs: Any) -> "AuditedRows":
        """As in ``evaluate``, only a threshold changes a model's answers: costs price them."""
        examples, known = self.examples, np.ones(self.examples.n_classes, bool)
        objective = self.objective.with_options(
            examples.target, examples.class_totals, positive, threshold, costs, known
        )
        if threshold is None and self.own_answers:
            return replace(self, objective=objective)
        if self.probabilities is None:
            raise OptionError("--threshold needs probabilities, and these answers have none.")
        if objective.needs_threshold and threshold is not None:
            objective = choose_and_tell(objective, self.predictions)
        answers = objective.decide(self.probabilities)
        return replace(self, objective=objective, answers=answers, own_answers=False)


def ask_model(model: Any, X: Any, y: Any) -> AuditedRows:
    if not hasattr(model, "predict"):
        raise OptionError(
            f"audit takes a fitted classifier first, not a {type(model).__name__}. For predictions "
            "made elsewhere, write audit(None, X, y, predicted=...) or probabilities=...."
        )
    if not hasattr(model, "classes_"):
        raise OptionError(f"The {type(model).__name__} is not a fitted classifier. Fit it first.")
    classes, share = np.asarray(model.classes_).tolist(), None
    if isinstance(model, TableClassifier):
        table, declared = model._encode(X), model.target_.values  # Its objective's order.
        share = trained_share(model, table) if model.fingerprint_ else None
        # What the model drops stays out of the corrected model, which should save no identifiers.
        table = table.select(find_columns(model._needed_columns().names, table.schema.names))
    else:
        table, declared = encode(X), tuple(classes)
    examples, rows = label_table(table, y), np.flatnonzero(encode_target(y)[1] >= 0)
    examples = match_classes(examples, replace(examples.target, values=declared, declared=True))
    codes, (answers, given) = examples.target.codes_of(classes), ask(model, X)
    probabilities = None
    if given is not None:
        probabilities = np.zeros((len(rows), examples.n_classes))
        probabilities[:, codes] = given[rows] / given[rows].sum(axis=1, keepdims=True)
    return AuditedRows(
        AsAnswered(FrozenEstimator(model)),
        examples,
        rows,
        codes[answers[rows]],
        probabilities,
        objective_of(model),
        trained_share=share,
    )


def read_answers(X: Any, y: Any, predicted: Any, probabilities: Any) -> AuditedRows:
    given = read_given(X, y, predicted, probabilities)
    return AuditedRows(
        given.model,
        given.examples,
        given.rows,
        given.answers,
        given.probabilities if given.has_probabilities else None,
        Objective(),
        own_answers=predicted is not None,
        hidden=tuple(given.model.positions),
    )
