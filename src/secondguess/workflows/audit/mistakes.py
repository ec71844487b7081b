"""The kinds of mistake that an audit looks for, and how likely each one was on each row."""

import numpy as np
from scipy.special import entr, logit
from sklearn.linear_model import LogisticRegression

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.evaluation.segments.errors import LEAST_CHANCE, Mistakes
from secondguess.runtime.arrays import Floats, Mask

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
    would_be = cells.T[predictions.answers]
    made = cells[predictions.truth, predictions.answers].astype(np.float64)
    chances = (predictions.probabilities * would_be).sum(axis=1)
    return Mistakes(name, would_be.sum(axis=1) > 0, made, chances).with_chances(chances)


def recalibrated(mistakes: Mistakes, predictions: Predictions, among: Mask) -> Floats:
    """Each row's chance, from how often the model errs ``among`` the rows that it scores alike."""
    rows, chances = mistakes.possible, mistakes.expected.copy()
    made = mistakes.observed[rows & among]
    if made.all() or not made.any():
        return chances
    terms = _calibration_terms(chances[rows], predictions.take(rows))
    curve = LogisticRegression(solver="newton-cholesky").fit(terms[among[rows]], made)
    chances[rows] = curve.predict_proba(terms)[:, 1]
    return mistakes.with_chances(chances).expected


def _calibration_terms(chances: Floats, predictions: Predictions) -> Floats:
    """A bent line in the log-odds for each answer. With many classes, also what a temperature or
    a change in the classes' shares would act on: how the other classes divide the rest.
    """
    log_odds, answers = logit(chances)[:, None], predictions.answers
    bends = np.maximum(log_odds - np.quantile(log_odds, _KNOT_LEVELS), 0)
    commonest = np.argsort(-np.bincount(answers), kind="stable")[:_COMMONEST_CLASSES]
    answered = answers[:, None] == commonest
    terms = [log_odds, bends, answered, answered * log_odds]
    if predictions.probabilities.shape[1] == 2:
        return np.hstack([*terms, answered[:, :1] * bends])
    others = predictions.probabilities + LEAST_CHANCE**2
    others[np.arange(len(answers)), answers] = 0
    others /= others.sum(axis=1, keepdims=True)
    return np.hstack([*terms, others[:, commonest], entr(others).sum(axis=1, keepdims=True)])
