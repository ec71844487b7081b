"""What is audited: labelled rows, and the answers that a model gave for them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from secondguess.arrays import Floats, Indices
from secondguess.core.classifier import TableClassifier
from secondguess.errors import OptionError
from secondguess.experiments.audit.assorters import AsAnswered, answer_first, ask
from secondguess.experiments.new_rows import trained_share
from secondguess.experiments.targets import match_classes
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, label_table
from secondguess.table.preparing.steps import Drop
from secondguess.table.schema import Column
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class Subject:
    """``examples`` has every column that the ``assorter`` needs; ``table``, those to search.

    In ``probabilities`` each row's answer ranks first. Without ``has_probabilities`` they are all
    0 or 1. ``rows`` holds each row's position in the user's input.
    """

    examples: Examples
    table: Table
    rows: Indices
    probabilities: Floats
    has_probabilities: bool
    assorter: TableClassifier
    # None where there is no telling.
    trained_share: float | None = None

    @property
    def answers(self) -> Indices:
        return self.probabilities.argmax(axis=1)


def model_subject(model: Any, X: Any, y: Any) -> Subject:
    if not hasattr(model, "predict"):
        raise OptionError(
            f"audit takes a fitted classifier first, not a {type(model).__name__}. For predictions "
            "made elsewhere, write audit(None, X, y, predicted=...) or probabilities=...."
        )
    if not hasattr(model, "classes_"):
        raise OptionError(f"The {type(model).__name__} is not a fitted classifier. Fit it first.")
    is_ours = isinstance(model, TableClassifier)
    table = model._encode(X) if is_ours else encode(X)
    examples, rows = labelled(table, y)
    known = Column(examples.target.name, "nominal", tuple(np.asarray(model.classes_).tolist()))
    examples = match_classes(examples, known)
    answers, given = ask(model, X)
    probabilities = np.zeros((len(rows), examples.n_classes))
    if given is not None:
        probabilities[:, : given.shape[1]] = given[rows] / given[rows].sum(axis=1, keepdims=True)
    return Subject(
        examples.with_table(_without_unused(model, examples.table)) if is_ours else examples,
        examples.table,
        rows,
        answer_first(probabilities, answers[rows]),
        given is not None,
        AsAnswered(FrozenEstimator(model)),
        trained_share(model, table) if is_ours and model.fingerprint_ else None,
    )


def labelled(table: Table, y: Any) -> tuple[Examples, Indices]:
    """The rows that have a class, and their positions."""
    return label_table(table, y), np.flatnonzero(encode_target(y)[1] >= 0)


def _without_unused(model: TableClassifier, table: Table) -> Table:
    """With gaps in the columns that the model drops, so that no identifier is saved with it."""
    if not hasattr(model, "preparer_"):
        return table
    unused = np.array([isinstance(step, Drop) for step in model.preparer_.steps_])
    columns = tuple(
        replace(column, values=()) if is_unused else column
        for column, is_unused in zip(table.schema, unused, strict=True)
    )
    return Table(replace(table.schema, columns=columns), np.where(unused, np.nan, table.cells))
