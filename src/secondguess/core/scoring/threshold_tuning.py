"""Choose a threshold out of fold."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.estimators.members import new_member
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.thresholds import NEVER, predictions_at
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS, fit_with_held_out
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import notice
from secondguess.table.examples import Examples


def fold_thresholds(objective: Objective, held_out: Predictions, folds: Folds) -> Floats:
    """By fold number, the threshold that the rows which the fold may learn from choose."""
    thresholds = np.full(folds.fold_of.max() + 1, NEVER)
    for number in folds.numbers():
        train, test = folds.fold(number)
        rows = held_out.take(train) if len(train) else _as_if_calibrated(held_out.take(test))
        thresholds[number] = objective.choose_threshold(rows).threshold
    return thresholds


def choose_and_tell(objective: Objective, held_out: Predictions) -> Objective:
    """With the threshold that these rows choose, and a warning if it falls short of the aim."""
    threshold, is_reached = objective.choose_threshold(held_out)
    if not is_reached:
        cause = (
            "many rows share one probability"
            if objective.aim == "top"
            else "the model is too weak, or the rows too few"
        )
        notice(
            f"Warning: no threshold reliably gives {objective.aim_text}, as "
            f"{cause}. The nearest, {threshold:g}, is used: see the scores for what it gives."
        )
    return replace(objective, threshold=threshold)


def out_of_fold_predictions(objective: Objective, held_out: Predictions, folds: Folds) -> Codes:
    """Each row's prediction under a threshold that was chosen without its class. Every row must be
    in a fold.
    """
    assert objective.positive is not None
    thresholds = fold_thresholds(objective, held_out, folds)
    return predictions_at(held_out.probabilities, objective.positive, thresholds[folds.fold_of])


def fit_for(
    objective: Objective, model: Any, examples: Examples, must_predict: bool = False
) -> TableModel:
    """A copy of the model that predicts by the objective, with any threshold chosen out of fold.

    One that cannot reach a wanted precision flags nothing, so that it cannot win by its recall;
    unless it ``must_predict``, and so comes as near as it can, with a warning.
    """
    if not objective.needs_threshold:
        fitted = new_member(model)._fit_encoded(examples)
    else:
        folds = inner_folds(examples, DEFAULT_FOLDS, 0)
        fitted, probabilities = fit_with_held_out(model, examples, folds)
        rows = Predictions(
            examples.y, fitted._decide(probabilities), probabilities, examples.weights
        )
        if must_predict:
            objective = choose_and_tell(objective, rows.take(folds.tested))
        else:
            threshold, is_reached = objective.choose_threshold(rows.take(folds.tested))
            gives_up = objective.aim == "precision" and not is_reached
            objective = replace(objective, threshold=NEVER if gives_up else threshold)
    fitted.objective_ = objective.for_model(fitted._objective)
    return fitted


def _as_if_calibrated(rows: Predictions) -> Predictions:
    """For the first period, which has no classes to learn from: each row is of the positive class
    as often as the model says.
    """
    assert rows.positive is not None
    chances = rows.probabilities[:, rows.positive]
    sides = [predictions_at(rows.probabilities, rows.positive, level) for level in (0, NEVER)]
    return replace(
        rows.take(np.tile(np.arange(len(chances)), 2)),
        truth=np.concatenate(sides),
        weights=np.concatenate([rows.weights * chances, rows.weights * (1 - chances)]),
    )
