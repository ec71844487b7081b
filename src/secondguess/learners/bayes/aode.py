"""Averaged one-dependence estimators."""

from typing import ClassVar

import numpy as np

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import CELL_BUDGET, count_pairs, stored_cells
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, whole
from secondguess.table.examples import Examples

_SCORES_AT_ONCE = 2**18
_LOWEST = np.finfo(float).min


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

    def _log_scores(self, codes: Codes) -> Floats:
        # A running sum of exponentials, each class's relative to its largest term so far.
        peak = np.full((codes.shape[1], len(self.class_totals_)), _LOWEST)
        total, step = np.zeros(peak.shape), max(_SCORES_AT_ONCE // peak.size, 1)
        for start in range(0, len(self.parents_), step):
            scores = self._scores_under(start, min(start + step, len(self.parents_)), codes)
            higher = np.maximum(peak, scores.max(axis=0))
            scores -= higher
            total = total * np.exp(peak - higher) + np.exp(scores, out=scores).sum(axis=0)
            peak = higher
        no_parent = total[:, 0] == 0
        if no_parent.any():
            peak[no_parent] = self._naive_scores(codes[:, no_parent], np.arange(len(codes)))
            total[no_parent] = 1
        return peak + np.log(total)

    def _scores_under(self, start: int, stop: int, codes: Codes) -> Floats:
        """Log P(row, class) by each of these parents' models, of shape (models, rows, classes)."""
        parents, (edges, firsts) = self.parents_[start:stop], self._edges
        scores = self._log_joints.take(codes[parents] + self.values_.starts[parents, None], axis=0)
        own = edges[firsts[start] : firsts[stop]].copy()
        own[:, 3] -= start
        self._add_edges(scores, codes, own)
        return scores

    @derived("values_", "alpha")
    def _log_joints(self) -> Floats:
        """Log P(value, class), or -inf where the value cannot be a parent."""
        logs = np.full(self.values_.counts.shape, -np.inf)
        for column, start in enumerate(self.values_.starts):
            known = self.values_.known(column)
            joint = (known + self.alpha) / (known.sum() + self.alpha * known.size)
            is_seen = known.sum(axis=1, keepdims=True) >= 1
            logs[start : start + len(known)] = np.where(is_seen, np.log(joint), -np.inf)
        return logs

    @derived("parents_", "pairs_")
    def _edges(self) -> tuple[Indices, Indices]:
        """Each parent's edges to all its children, and where those of each start."""
        (first, second), edges = self.pairs_.columns.T, [np.empty((0, 4), np.intp)]
        for model, parent in enumerate(self.parents_):
            pairs = np.flatnonzero((first == parent) | (second == parent))
            children = first[pairs] + second[pairs] - parent
            edges.append(np.column_stack(np.broadcast_arrays(parent, children, pairs, model)))
        return np.concatenate(edges), np.cumsum([len(each) for each in edges])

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
