"""Explaining a fitted model, and one of its answers."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.targets import match_classes
from secondguess.evaluation.new_rows import trained_share
from secondguess.runtime.errors import OptionError, counted
from secondguess.table.examples import encode_target, label_table
from secondguess.workflows.explain.importance import (
    permutation_importance,
    sample_for_importance,
)
from secondguess.workflows.explain.row import MIN_OTHERS, RowExplanation, explain_row


@dataclass(frozen=True, eq=False)
class Explanation:
    """``importances`` were measured on ``n_rows`` rows, of which training saw ``trained_share``."""

    model: TableClassifier
    importances: pd.DataFrame | None = None
    n_rows: int = 0
    trained_share: float = 0.0
    row: RowExplanation | None = None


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
    importances = permutation_importance(model, sample, seed, n_jobs)
    return Explanation(model, importances, len(sample), share)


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
