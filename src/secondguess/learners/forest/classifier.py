"""The random forest for classes."""

from collections.abc import Iterator
from typing import ClassVar

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import VOTING, StagedClassifier
from secondguess.learners.forest.fitting import TreeGrower
from secondguess.learners.forest.forest import Forest
from secondguess.learners.forest.workspace import TreeTargets, class_targets
from secondguess.runtime.arrays import Floats
from secondguess.runtime.options import Rule
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table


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
