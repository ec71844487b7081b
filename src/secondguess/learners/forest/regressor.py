"""The random forest for numbers."""

from typing import ClassVar

import numpy as np

from secondguess.core.estimators.regressor import TableRegressor
from secondguess.core.scoring.losses import LOSS
from secondguess.learners.forest.fitting import TreeBatch, TreeGrower
from secondguess.learners.forest.forest import Forest
from secondguess.learners.forest.out_of_bag import calibrated_level, out_of_bag_sums
from secondguess.learners.forest.workspace import TreeTargets
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import Rule
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.summaries import smoothed_values

# The most values of the target that leaves tell apart, where the prediction is a quantile.
_MOST_LEVELS = 256
# For intervals: the rows that are predicted out of bag, and the trees for that. The mean of
# fewer trees than the last number would err clearly more than the forest does.
_PREDICTED_ROWS, _PREDICTING_TREES, _FEWEST_VOTES = 4000, 100, 10


class RandomForestRegressor(Forest, TableRegressor):
    """A random forest that takes categories and missing values as they are, and tunes its depth.

    Parameters
    ----------
    max_features : {"sqrt", "log2"}, int, float or None
        How many columns each node tries: a function of their number, a count, a share, or all.
    n_estimators, max_depth, min_samples_split, min_samples_leaf
        As for `RandomForestClassifier`.
    extra_trees, bootstrap, max_samples, oob_score, n_jobs, random_state
        As for `RandomForestClassifier`.
    loss : {"squared", "absolute", "poisson"} or float
        "squared" and "poisson" predict the mean of the training rows that share a row's leaves.
        "absolute" predicts their median, and a number such as 0.9 that quantile, which is
        calibrated on the rows that trees leave out.

    Attributes
    ----------
    min_samples_split_ : int
    feature_importances_ : array
        Each column's share of the fall in squared error, beyond what chance gives such a column.
    oob_score_, oob_prediction_, oob_importances_
        With ``oob_score``: R², the prediction for each row that was learned from, and the share of
        the target's variance that each column explains in unseen rows.
    """

    _rules: ClassVar[dict[str, Rule]] = Forest._rules | {"loss": LOSS}

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        loss: str | float = "squared",
        max_features: str | float | None = 0.7,
        max_depth: int | None = None,
        min_samples_split: int | str = "auto",
        min_samples_leaf: int = 1,
        extra_trees: bool = False,
        bootstrap: bool | str = "auto",
        max_samples: float = 1.0,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.loss = loss
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.extra_trees = extra_trees
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_and_predict(self, examples: Examples) -> Floats:
        grower, batches = self._grow(examples)
        predicted = np.full(len(examples), np.nan)
        if examples.times is None:  # Or a row would be predicted by trees that saw later ones.
            rows = slice(None, None, -(-len(examples) // _PREDICTED_ROWS))
            used = batches[: -(-len(batches) * _PREDICTING_TREES // self.n_estimators)]
            sums, counts = out_of_bag_sums(grower, used, False, rows)
            outputs = self._from_sums(sums, np.maximum(counts, 1)[:, None])
            predicted[rows] = np.where(counts >= _FEWEST_VOTES, outputs[:, 0], np.nan)
        return predicted

    def _tree_targets(self, examples: Examples) -> TreeTargets:
        """Sets ``levels_``: the target's value that each label of the leaves stands for.

        For a mean there is one, the unit that leaves count in. It is a power of two, which rounds
        nothing and keeps squares from overflowing.
        """
        y, self.quantile_ = examples.y, self._loss.quantile
        if self.quantile_ is None:
            self.levels_ = np.ldexp([0.5], np.frexp(np.abs(y).max())[1])
            numbers = y / self.levels_[0]
            return TreeTargets(np.zeros(len(y), np.int32), 1, numbers, centre=numbers.mean())
        self.levels_ = _levels(y, examples.weights, self.min_samples_leaf)
        labels = np.searchsorted(self.levels_[:-1] / 2 + self.levels_[1:] / 2, y).astype(np.int32)
        # Splits go by ranks, which outliers do not sway.
        ranks = labels.astype(np.float64) + 1
        return TreeTargets(labels, len(self.levels_), ranks, centre=labels.mean() + 1)

    @property
    def _n_labels(self) -> int:
        return len(self.levels_)

    @property
    def _splits_rows(self) -> bool:
        return super()._splits_rows or self._loss.quantile is not None

    def _calibrate(self, grower: TreeGrower, batches: list[TreeBatch]) -> None:
        if self.quantile_ is not None and (
            grower.bootstrap or grower.n_draws < len(grower.examples)
        ):
            self.quantile_ = calibrated_level(grower, batches, self.quantile_)

    def _from_sums(self, sums: Floats, n_trees: Floats | int) -> Floats:
        if self.quantile_ is None:
            return sums / n_trees * self.levels_
        below = np.cumsum(sums, axis=1)
        return self.levels_[(below < self.quantile_ * below[:, -1:]).sum(axis=1, keepdims=True)]

    def _keep_out_of_bag(self, outputs: Floats, importances: Floats, grower: TreeGrower) -> None:
        _, deviations, _ = grower.targets.as_vectors()
        variance = np.average(deviations**2, weights=grower.examples.weights)
        self.oob_prediction_, self.oob_importances_ = outputs[:, 0], importances / (variance or 1)


def _levels(y: Floats, weights: Floats, leaf_rows: int) -> Floats:
    """The target's values or, of very many, quantiles that lie closer in the tails.

    Where no leaf may be of a single row, no level is.
    """
    if leaf_rows > 1:
        y = smoothed_values(y)
    values = np.unique(y)
    if len(values) <= _MOST_LEVELS:
        return values
    shares = (1 - np.cos(np.linspace(0, np.pi, _MOST_LEVELS))) / 2
    return np.unique(np.quantile(y, shares, weights=weights, method="inverted_cdf"))
