"""The random forest, for classes and for numbers."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import VOTING, StagedClassifier
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import LOSS
from secondguess.core.splitting import subsampling
from secondguess.learners.descriptions import out_of_bag_line, shortened
from secondguess.learners.forest import out_of_bag
from secondguess.learners.forest.growing import TreeBatch, TreeGrower
from secondguess.learners.forest.out_of_bag import calibrated_level, out_of_bag_sums
from secondguess.learners.forest.predicting import add_leaves, new_descent
from secondguess.learners.forest.ranking import bin_table
from secondguess.learners.forest.trees import Trees, are_sound, in_runs, join_trees
from secondguess.learners.forest.workspace import Growth, TreeTargets, class_targets
from secondguess.runtime.arrays import Floats, batch_slices
from secondguess.runtime.errors import counted
from secondguess.runtime.options import FLAG, NONE, Rule, one_of, whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.summaries import smoothed_values
from secondguess.table.table import Table

# Rows go down the trees in blocks of at most this many, and trees in runs that Ctrl-C can wait for.
_ROWS_AT_ONCE = 32_768
_TREES_AT_ONCE = 512
_NO_BAGS = np.empty((0, 0))


class Forest(TableModel):
    """Grows the trees and adds up their leaves. A subclass says what the leaves hold."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": whole(1),
        "max_features": one_of("sqrt", "log2") | subsampling.COUNT_OR_SHARE | NONE,
        "max_depth": whole(1) | NONE,
        "min_samples_split": whole(2) | one_of("auto"),
        "min_samples_leaf": whole(1),
        "extra_trees": FLAG,
        "bootstrap": FLAG | one_of("auto"),
        "max_samples": subsampling.COUNT_OR_SHARE,
        "oob_score": FLAG,
    }

    n_estimators: int
    max_features: str | float | None
    max_depth: int | None
    min_samples_split: int | str
    min_samples_leaf: int
    extra_trees: bool
    bootstrap: bool | str
    max_samples: float
    oob_score: bool
    n_jobs: int | None
    random_state: Seed
    voting = "soft"

    def _tree_targets(self, examples: Examples) -> TreeTargets:
        raise NotImplementedError

    @property
    def _n_labels(self) -> int:
        raise NotImplementedError

    def _from_sums(self, sums: Floats, n_trees: Floats | int) -> Floats:
        """The outputs, from each row's leaves added up over so many trees."""
        raise NotImplementedError

    def _calibrate(self, grower: TreeGrower, batches: list[TreeBatch]) -> None:
        """A chance to adjust ``_from_sums`` to the grown trees."""

    def _keep_out_of_bag(self, outputs: Floats, importances: Floats, grower: TreeGrower) -> None:
        raise NotImplementedError

    @property
    def _bootstraps(self) -> bool:
        return bool(not self.extra_trees if self.bootstrap == "auto" else self.bootstrap)

    def _check_options(self) -> None:
        super()._check_options()
        if self.oob_score:
            subsampling.require_rows_left_out(self._bootstraps, self.max_samples)

    @property
    def _splits_rows(self) -> bool:
        return bool(self.oob_score) or self.min_samples_split == "auto"

    def _fit(self, examples: Examples) -> None:
        self._grow(examples)

    def _grow(self, examples: Examples) -> tuple[TreeGrower, list[TreeBatch]]:
        if self.oob_score:
            subsampling.require_no_times(examples)
        grower = TreeGrower(
            examples,
            self._tree_targets(examples),
            bin_table(examples.table, self.n_jobs),
            self._growth(*examples.table.cells.shape),
            subsampling.how_many(self.max_samples, len(examples)),
            self._bootstraps,
            self.n_jobs,
        )
        seed, trial_seed = spawn_seeds(self.random_state, 2)
        batches: list[TreeBatch] = []
        if self.min_samples_split == "auto":
            grower, batches = out_of_bag.with_best_size(grower, self.n_estimators, trial_seed)
        n_grown = sum(len(batch.trees.sizes) for batch in batches)
        batches += grower.grow(self.n_estimators - n_grown, seed)
        self.min_samples_split_ = grower.growth.min_split
        self.trees_ = join_trees([batch.trees for batch in batches])
        gains = np.maximum(sum(batch.gains for batch in batches), 0)
        self.feature_importances_ = gains / (gains.sum() or 1)
        self._calibrate(grower, batches)
        subsampling.forget_out_of_bag(self)
        if self.oob_score:
            sums, counts = out_of_bag.out_of_bag_sums(grower, batches, self.voting == "hard")
            outputs = self._from_sums(sums, np.maximum(counts, 1)[:, None])
            outputs, self.oob_score_ = subsampling.score_out_of_bag(
                outputs, examples, np.sign(counts)
            )
            importances = out_of_bag.out_of_bag_importances(grower, batches)
            self._keep_out_of_bag(outputs, importances, grower)
        return grower, batches

    def _growth(self, n_rows: int, n_columns: int) -> Growth:
        named = {"sqrt": math.isqrt(n_columns), "log2": n_columns.bit_length() - 1, None: n_columns}
        min_split: Any = 2 if self.min_samples_split == "auto" else self.min_samples_split
        n_tries: Any = named.get(self.max_features, self.max_features)  # type: ignore[arg-type]
        sizes = self.max_depth or n_rows, min_split, self.min_samples_leaf
        max_depth, min_split, min_leaf = (int(min(size, n_rows + 1)) for size in sizes)
        extra = bool(self.extra_trees)
        return Growth(
            subsampling.how_many(n_tries, n_columns), max_depth, min_split, min_leaf, extra
        )

    def _running_sums(self, table: Table, n_trees: int) -> Iterator[Floats]:
        """The sum over the trees so far, after each run of ``n_trees``."""
        descent = new_descent(table, self.schema_)
        sums = np.zeros((len(table), self._n_labels))
        for trees in in_runs(self.trees_, n_trees):
            add_leaves(trees, descent, _NO_BAGS, self.voting == "hard", sums)
            yield sums

    def _outputs(self, table: Table) -> Floats:
        def predict_block(rows: slice) -> Floats:
            *_, sums = self._running_sums(table.take(rows), _TREES_AT_ONCE)
            return self._from_sums(sums, len(self.trees_.sizes))

        n_blocks = -(-len(table) // _ROWS_AT_ONCE)
        blocks = batch_slices(len(table), -(-len(table) // n_blocks))
        n_jobs = self.n_jobs if n_blocks > 1 else None
        return np.concatenate(list(in_threads(predict_block, blocks, n_jobs)))

    def _is_sound(self) -> bool:
        return type(self.trees_) is Trees and are_sound(self.trees_, self.schema_, self._n_labels)

    def _describe(self) -> str:
        n_trees, shares = len(self.trees_.sizes), self.feature_importances_
        trees = counted(n_trees, "extremely randomised tree" if self.extra_trees else "tree")
        leaves = counted(round(len(self.trees_.splits) / n_trees + 1), "leaf", "leaves")
        chosen = ", a size chosen out of bag" if self.min_samples_split == "auto" else ""
        lines = [
            f"A random forest of {trees}, with about {leaves} each.",
            f"A node needs {self.min_samples_split_:,} rows to be split{chosen}.",
        ]
        if hasattr(self, "oob_score_"):
            lines.append(out_of_bag_line(self._is_numeric, self.oob_score_))
        ranked = np.argsort(-shares, kind="stable")
        listed = [f"  {shares[column]:6.1%}  {self.schema_[column].name}" for column in ranked]
        return "\n".join([*lines, "", "Columns, by importance:", *shortened(listed, limit=20)])


class RandomForestClassifier(Forest, StagedClassifier):
    """A random forest that takes categories and missing values as they are, and tunes its depth.

    Parameters
    ----------
    n_estimators : int
        How many trees.
    max_features : {"sqrt", "log2"}, int, float or None
        How many columns each node tries: a function of their number, a count, a share, or all.
    max_depth : int, optional
        The most splits on a path.
    min_samples_split : int or "auto"
        The fewest distinct rows that a node needs to be split. With "auto", a few trial trees
        choose it by their out-of-bag loss, so noisy tables get smaller trees.
    min_samples_leaf : int
        The fewest distinct rows in a leaf.
    extra_trees : bool
        Whether thresholds, and the order of a column's categories, are drawn at random.
    bootstrap : bool or "auto"
        Whether each tree's rows are drawn with replacement. With "auto", except for extra trees.
    max_samples : int or float
        How many rows each tree draws: a count, or a share such as 0.5 or 1.0.
    voting : {"soft", "hard"}
        The mean of the trees' probabilities, or the share of them that predict each class.
    oob_score : bool
        Whether to score each training row, and each column, by the trees that did not see the row.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    n_jobs : int or None
        Threads. They change no result.
    random_state : int, RandomState or None
        Seeds the samples and the splits.

    Attributes
    ----------
    min_samples_split_ : int
    feature_importances_ : array
        Each column's share of the fall in Gini impurity, beyond what chance gives such a column.
    oob_score_, oob_decision_function_, oob_importances_
        With ``oob_score``: the accuracy, the probabilities of each row that was learned from, and
        what each column adds to an unseen row's probability of its true class.
    """

    _rules: ClassVar[dict[str, Rule]] = Forest._rules | {"voting": VOTING}

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        max_features: str | float | None = "sqrt",
        max_depth: int | None = None,
        min_samples_split: int | str = "auto",
        min_samples_leaf: int = 1,
        extra_trees: bool = False,
        bootstrap: bool | str = "auto",
        max_samples: float = 1.0,
        voting: str = "soft",
        oob_score: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.extra_trees = extra_trees
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.voting = voting
        self.oob_score = oob_score
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _tree_targets(self, examples: Examples) -> TreeTargets:
        return class_targets(examples.y, examples.n_classes)

    @property
    def _n_labels(self) -> int:
        return len(self.seen_classes_)

    def _from_sums(self, sums: Floats, n_trees: Floats | int) -> Floats:
        totals = sums.sum(axis=1, keepdims=True)  # Not ``n_trees``, from which rounding parts it.
        return sums / (totals + (totals == 0))

    def _keep_out_of_bag(self, outputs: Floats, importances: Floats, grower: TreeGrower) -> None:
        self.oob_decision_function_, self.oob_importances_ = self._for_user(outputs), importances

    def _stages(self, table: Table) -> Iterator[Floats]:
        for n_trees, sums in enumerate(self._running_sums(table.conform(self.schema_), 1), 1):
            yield self._from_sums(sums, n_trees)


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
    loss : {"squared", "absolute", "poisson", "tweedie", "gamma"} or float
        "squared" and the deviances predict the mean of the training rows that share a row's leaves.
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
