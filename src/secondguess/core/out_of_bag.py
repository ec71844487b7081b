"""Scoring each training row by the members whose samples left it out."""

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted, notice
from secondguess.table.examples import Examples


def score_out_of_bag(sums: Floats, examples: Examples) -> tuple[Floats, float]:
    """From each row's summed probabilities: their means (NaN if it has none), and the accuracy."""
    totals = sums.sum(axis=1, keepdims=True)
    judged = totals[:, 0] > 0
    if not judged.all():
        notice(
            f"The out-of-bag score leaves out {counted((~judged).sum(), 'row')} that every "
            "member learned from. Raise n_estimators to include them."
        )
    right = sums.argmax(axis=1) == examples.y
    score = np.average(right[judged], weights=examples.weights[judged]) if judged.any() else np.nan
    return sums / np.where(totals > 0, totals, np.nan), float(score)


def forget_out_of_bag(model: object) -> None:
    """So that a fit without ``oob_score`` shows none of an earlier fit's figures."""
    for name in ["oob_score_", "oob_decision_function_", "oob_importances_"]:
        vars(model).pop(name, None)
