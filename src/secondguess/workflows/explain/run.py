"""Explaining a fitted model, and one of its answers."""

import warnings
from typing import Any, Unpack

from secondguess.core.classifier import TableClassifier
from secondguess.core.objective import Objective, objective_of
from secondguess.core.targets import match_classes
from secondguess.evaluation.new_rows import trained_share
from secondguess.io.datasets import Input, ReadOptions, read_spec
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import NONE, whole
from secondguess.table.examples import encode_target, label_table
from secondguess.workflows.explain.importance import (
    permutation_importance,
    sample_for_importance,
)
from secondguess.workflows.explain.result import Explanation
from secondguess.workflows.explain.row import MIN_OTHERS, explain_row
from secondguess.workflows.options import (
    check_run_options,
    fitted_classifier,
)


def explain(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    row: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Explanation:
    """Show what a model learned, which columns matter, or why one row got its answer.

    Parameters
    ----------
    model, X, y, random_state, n_jobs, reading
        As for ``evaluate``. Without ``X``, the model only describes itself.
    row : int, optional
        Explain this row's answer, counting from 1. The true classes are then not needed.
    """
    check_run_options(random_state, n_jobs)
    (whole(1) | NONE).check("row", row)
    if X is None and (row is not None or y is not None):
        raise OptionError("--row and --target are about a file. Name one after the model.")
    model = fitted_classifier(model, n_jobs if row else 1)  # Columns are shuffled side by side.
    if X is None:
        return Explanation(model)
    data = Input(X, y, reading).read_like(read_spec(model), needs_target=row is None)
    if row is None:
        return explain_model(model, data.X, data.y, data.weights, random_state, n_jobs)
    return explain_answer(model, data.X, data.y, row, random_state)


def explain_model(
    model: TableClassifier, X: Any, y: Any, sample_weight: Any, seed: int, n_jobs: int | None
) -> Explanation:
    table = model._encode(X)
    examples = match_classes(label_table(table, y, sample_weight), model.target_)
    sample = sample_for_importance(model, examples, seed)
    if len(sample) < MIN_OTHERS:
        raise OptionError(
            f"Shuffling columns needs {MIN_OTHERS} rows with a class, not {len(sample)}. "
            "Give more, or explain one of them with --row."
        )
    if share := trained_share(model, table):
        warnings.warn(
            f"The model was trained on about {share:.0%} of these rows, so a column that it "
            "merely memorised will seem to matter. Give rows that it has not seen.",
            stacklevel=2,
        )
    objective, totals = objective_of(model), sample.class_totals
    if objective.positive is not None and not totals[objective.positive]:
        objective = Objective()  # Its metrics need rows of the class.
    objective = objective.with_options(sample.target, totals)
    importances = permutation_importance(model, sample, objective, seed, n_jobs)
    return Explanation(model, importances, len(sample), share, objective=objective)


def explain_answer(model: TableClassifier, X: Any, y: Any, number: int, seed: int) -> Explanation:
    """Rows are numbered from 1. ``y`` may be None."""
    table = model._encode(X)
    if number > len(table):
        raise OptionError(f"There is no row {number:,}: the file has {counted(len(table), 'row')}.")
    truth = None
    if y is not None:
        target, codes = encode_target(y)
        truth = None if codes[number - 1] < 0 else target.values[codes[number - 1]]
    return Explanation(model, row=explain_row(model, table, number - 1, truth, seed))
