"""A quick model's held-out predictions, and whether a stricter split lowers its score."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.regression_metrics import REGRESSION_METRICS, numeric_predictions
from secondguess.core.splitting.folds import Fold, inner_folds
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import spawn_seeds
from secondguess.table.examples import Examples

PROBE_ROWS = 3000
PROBE_FOLDS = 4
_TREES = 12
_MAX_TRIED_COLUMNS = 12
_STANDARD_ERRORS = 3.0
# A fall matters if it adds this share to what the score lacked of 1, or to an error.
_MIN_RELATIVE_FALL = 0.2


@dataclass(frozen=True)
class Fall:
    """A score on ``n_rows`` rows, and a worse one under a stricter test."""

    metric: Metric
    before: float
    after: float
    n_rows: int

    @property
    def size(self) -> float:
        return self.metric.sign * (self.before - self.after)


def shuffled_predictions(examples: Examples) -> Predictions:
    """Any groups stay whole."""
    return held_out_predictions(examples, inner_folds(examples, PROBE_FOLDS, 0))


def held_out_predictions(examples: Examples, folds: Iterable[Fold]) -> Predictions:
    """From a few extremely randomised trees. They are scikit-learn's, which need no compiling."""
    cells = _ranks(examples.table.cells)
    n_tried = min((cells.shape[1] + 1) // 2, _MAX_TRIED_COLUMNS)
    sums = np.zeros((len(examples), examples.n_outputs))
    tested = np.zeros(len(examples), bool)
    kind = ExtraTreeRegressor if examples.is_numeric else ExtraTreeClassifier
    for train, test in folds:
        known, y, new = cells[train], examples.y[train], cells[test]
        tested[test] = True
        for seed in spawn_seeds(0, _TREES):
            tree = kind(max_features=n_tried, random_state=seed)
            tree.fit(known, y, examples.weights[train], check_input=False)
            if examples.is_numeric:
                sums[test, 0] += tree.predict(new, check_input=False)
            else:
                sums[np.ix_(test, tree.classes_)] += tree.predict_proba(new, check_input=False)
    if examples.is_numeric:
        return numeric_predictions(examples.y, sums[:, 0] / _TREES, examples.weights).take(tested)
    likeliest = sums.argmax(axis=1).astype(np.int32)
    return Predictions(examples.y, likeliest, sums / _TREES, examples.weights).take(tested)


def find_fall(
    before: Predictions,
    after: Predictions,
    min_fall: float = 0.03,
    strictness: float = 1.0,
    n_errors: float = _STANDARD_ERRORS,
) -> Fall | None:
    """A fall too large to ignore or to put down to chance: in accuracy, AUC or MAE.

    ``strictness`` scales the least fall that matters, and chance explains ``n_errors`` standard
    errors.
    """
    falls = _rises_in_error if before.is_numeric else _falls_in_score
    for fall, least, error in falls(before, after, min_fall):
        if fall.size > max(strictness * least, n_errors * error):
            return fall
    return None


def _falls_in_score(
    before: Predictions, after: Predictions, min_fall: float
) -> Iterator[tuple[Fall, float, float]]:
    sizes = [np.bincount(rows.truth) for rows in (before, after)]
    evidence = {"accuracy": [each.sum() for each in sizes]}
    if all(np.count_nonzero(each) == 2 for each in sizes):  # A rare class hides in accuracy.
        evidence["auc"] = [each[each > 0].min() for each in sizes]
    for name, n_rows in evidence.items():
        scores = np.array([METRICS[name].compute(rows) for rows in (before, after)])
        # For the AUC, with the rarer class's rows, this bounds the standard error.
        error = np.sqrt((scores * (1 - scores) / n_rows).sum())
        least = max(min_fall, _MIN_RELATIVE_FALL * (1 - scores[0]))
        yield (
            Fall(METRICS[name], float(scores[0]), float(scores[1]), len(before.truth)),
            least,
            error,
        )


def _rises_in_error(
    before: Predictions, after: Predictions, min_fall: float
) -> Iterator[tuple[Fall, float, float]]:
    """By the MAE, which a few wild rows move less than the RMSE."""
    metric = REGRESSION_METRICS["mae"]
    fall = Fall(metric, metric.compute(before), metric.compute(after), len(before.truth))
    # If most predictions err one way, as for sparse claims, the luck of their level counts too.
    # It is about twice that of a mean, since the leaves that large amounts rule vary in size.
    errors = before.predicted - before.truth
    of_level = 2 * abs(np.sign(errors).mean()) * errors.std() / np.sqrt(len(errors))
    of_rows = (np.abs(x.predicted - x.truth).std() / np.sqrt(len(x.truth)) for x in (before, after))
    error = np.hypot(*(x + of_level for x in of_rows))
    spread = np.abs(before.truth - np.median(before.truth)).mean()
    yield fall, max(min_fall * spread, _MIN_RELATIVE_FALL * fall.before), error


def _ranks(cells: Floats) -> np.ndarray:
    """Each cell's place among its column's values, missing ones last. Any scale fits a float32."""
    places = [np.unique(column, return_inverse=True)[1] for column in cells.T]
    return np.column_stack(places).astype(np.float32)
