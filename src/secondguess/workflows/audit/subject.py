"""What is audited: labelled rows, and the answers that a model gave for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.targets import match_classes
from secondguess.ensembles.rectifier.assorters import AsAnswered, answer_first, ask
from secondguess.evaluation.given import read_given
from secondguess.evaluation.new_rows import trained_share
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, label_table
from secondguess.table.schema import Column, find_columns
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

    @cached_property
    def answers(self) -> Codes:
        return self.probabilities.argmax(axis=1).astype(np.int32)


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
    # What the model drops stays out of the corrected model, which should save no identifiers.
    needed = find_columns(model._needed_columns().names, table.schema.names) if is_ours else None
    examples, rows = labelled(table if needed is None else table.select(needed), y)
    known = Column(examples.target.name, "nominal", tuple(np.asarray(model.classes_).tolist()))
    examples = match_classes(examples, known)
    answers, given = ask(model, X)
    probabilities = np.zeros((len(rows), examples.n_classes))
    if given is not None:
        probabilities[:, : given.shape[1]] = given[rows] / given[rows].sum(axis=1, keepdims=True)
    return Subject(
        examples,
        examples.table,
        rows,
        answer_first(probabilities, answers[rows]),
        given is not None,
        AsAnswered(FrozenEstimator(model)),
        trained_share(model, table) if is_ours and model.fingerprint_ else None,
    )


def given_subject(X: Any, y: Any, predicted: Any, probabilities: Any) -> Subject:
    given = read_given(X, y, predicted, probabilities)
    if not len((features := given.features).schema):
        raise DataError(
            "The table has only predictions and identifiers. Segments need the columns behind them."
        )
    ranked = given.model._proba_encoded(given.examples.table)
    return Subject(
        given.examples, features, given.rows, ranked, given.has_probabilities, given.model
    )


def labelled(table: Table, y: Any) -> tuple[Examples, Indices]:
    """The rows that have a class, and their positions."""
    return label_table(table, y), np.flatnonzero(encode_target(y)[1] >= 0)
