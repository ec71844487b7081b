"""Averaged one-dependence estimators."""

from typing import ClassVar

import numpy as np

from secondguess.core.class_weights import ClassWeight
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import CELL_BUDGET, count_pairs, stored_cells
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats, within
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, whole
from secondguess.table.examples import Examples

_SCORES_AT_ONCE = 2**18


class AODEClassifier(OneDependenceClassifier):
    """AODE: the average of models in which one column, the parent, informs all the others.

    Numbers are cut into bins where the class changes.

    Parameters
    ----------
    alpha : float
        Added to every count.
    backoff : float
        A column's distribution given its parent starts from this many rows of its distribution
        in the whole class. 0 adds ``alpha`` there too, as Weka does.
    missing : {"value", "skip", "fill"}
        A missing value is a category of its own (in columns that had any in training), is
        ignored, or becomes the commonest value.
    max_parents : int
        On wider tables, only the columns that tell most about the class are parents.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    """

    _rules: ClassVar[dict[str, Rule]] = OneDependenceClassifier._rules | {"max_parents": whole(1)}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        backoff: float = 0.0,
        missing: str = "skip",
        max_parents: int = 100,
        class_weight: ClassWeight = None,
    ) -> None:
        self.alpha = alpha
        self.backoff = backoff
        self.missing = missing
        self.max_parents = max_parents
        self.class_weight = class_weight

    def _fit_pairs(self, codes: Codes, examples: Examples) -> None:
        sizes = self.values_.sizes
        ranked = np.argsort(-self._class_information().round(12), kind="stable")
        # Each parent brings its pairs with the columns ranked after it.
        places, others = np.triu_indices(min(self.max_parents, len(sizes)), 1, len(sizes))
        columns = np.sort(np.column_stack([ranked[places], ranked[others]]), axis=1)
        cells = np.bincount(places, stored_cells(columns, sizes, examples), len(sizes))
        affordable = max(int(np.count_nonzero(np.cumsum(cells) <= 2 * CELL_BUDGET)), 1)
        self.parents_ = np.sort(ranked[: min(self.max_parents, affordable)])
        self.pairs_ = count_pairs(columns[places < affordable], codes, sizes, examples)

    def _log_scores(self, codes: Codes, shares: Floats) -> Floats:
        # A running sum of exponentials, each class's relative to its largest term so far.
        peak = np.full((codes.shape[1], len(self.class_totals_)), np.finfo(float).min)
        total, step = np.zeros_like(peak), max(_SCORES_AT_ONCE // peak.size, 1)
        for start in range(0, len(self.parents_), step):
            parents = self.parents_[start : start + step]
            scores = np.empty((len(parents), *peak.shape))
            for parent, of_parent in zip(parents, scores, strict=True):
                self._score_under(parent, codes, shares, of_parent)
            higher = np.maximum(peak, scores.max(axis=0))
            scores -= higher
            total = total * np.exp(peak - higher) + np.exp(scores, out=scores).sum(axis=0)
            peak = higher
        no_parent = total[:, 0] == 0
        if no_parent.any():
            peak[no_parent] = self._naive_scores(codes[:, no_parent], shares, np.arange(len(codes)))
            total[no_parent] = 1
        return peak + np.log(total)

    def _score_under(self, parent: int, codes: Codes, shares: Floats, scores: Floats) -> None:
        """Fill in log P(row, class) by one parent's model, or -inf where it cannot be a parent."""
        known, (first, second) = self.values_.known(parent), self.pairs_.columns.T
        joint = (known + self.alpha) / (known.sum() + self.alpha * known.size)
        logs = np.full((self.values_.sizes[parent], scores.shape[1]), -np.inf)
        logs[: len(known)] = np.where(known.sum(axis=1)[:, None] >= 1, np.log(joint), -np.inf)
        logs.take(codes[parent], axis=0, out=scores, mode="clip")  # "raise" would copy.
        pairs = np.flatnonzero((first == parent) | (second == parent))
        children = first[pairs] + second[pairs] - parent
        edges = np.column_stack([np.full(len(pairs), parent), children, pairs])
        self._add_edges(scores, codes, shares, edges)

    def _is_sound(self) -> bool:
        return super()._is_sound() and within(self.parents_, 0, len(self.schema_))

    def _describe(self) -> str:
        bits = self._class_information()
        lines = [
            f"AODE: the average of {counted(len(self.parents_), 'model')}, in each of which one "
            f"of the {counted(len(bits), 'column')} is the parent of the rest.",
            class_shares(self.target_, self.class_totals_),
            "",
            "Parents, by what they tell about the class:",
        ]
        ranked = sorted(self.parents_, key=lambda parent: -bits[parent])
        listed = [f"  {bits[parent]:.3f} bits  {self._column_text(parent)}" for parent in ranked]
        return "\n".join(lines + shortened(listed))
