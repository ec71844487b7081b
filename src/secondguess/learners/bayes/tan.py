"""Tree-augmented naive Bayes."""

import math
from typing import ClassVar, Self

import numpy as np

from secondguess.core.class_weights import ClassWeight
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import CELL_BUDGET, count_pairs, stored_cells
from secondguess.learners.bayes.structure import bayes_gains, conditional_information, spanning_tree
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, one_of
from secondguess.table.examples import Examples

# Up to here (4 MB) the counts of all pairs are kept, so that further rows can change the tree.
_CELLS_KEPT = 2**19


class TANClassifier(OneDependenceClassifier):
    """Tree-augmented naive Bayes: each column depends on the class and on one other column.

    Numbers are cut into bins where the class changes.

    Parameters
    ----------
    criterion : {"information", "bayes"}
        Edges are chosen by conditional mutual information, or by Weka's Bayesian score.
    alpha : float
        Added to every count.
    backoff : float
        A column's distribution given its parent starts from this many rows of its distribution
        in the whole class. 0 adds ``alpha`` there too, as Weka does.
    missing : {"value", "skip", "fill"}
        A missing value is a category of its own (in columns that had any in training), is
        ignored, or becomes the commonest value.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    """

    _rules: ClassVar[dict[str, Rule]] = OneDependenceClassifier._rules | {
        "criterion": one_of("information", "bayes")
    }

    def __init__(
        self,
        *,
        criterion: str = "information",
        alpha: float = 0.5,
        backoff: float = 5.0,
        missing: str = "value",
        class_weight: ClassWeight = None,
    ) -> None:
        self.criterion = criterion
        self.alpha = alpha
        self.backoff = backoff
        self.missing = missing
        self.class_weight = class_weight

    def _fit_pairs(self, codes: Codes, examples: Examples) -> None:
        values = self.values_
        if self.criterion == "bayes":
            gains = bayes_gains(codes, values, examples)
        else:
            every = np.column_stack(np.triu_indices(len(codes), 1))
            cells = stored_cells(every, values.sizes, examples)
            if cells.sum() <= _CELLS_KEPT:
                self.pairs_ = count_pairs(every, codes, values.sizes, examples)
                self._choose_tree()
                return
            ends = np.flatnonzero(np.diff(np.cumsum(cells) // (CELL_BUDGET // 8))) + 1
            batches = (
                count_pairs(some, codes, values.sizes, examples) for some in np.split(every, ends)
            )
            gains = conditional_information(batches, values, self.class_totals_)
        self.parents_ = spanning_tree(gains)
        self.pairs_ = count_pairs(np.sort(self._links(), axis=1), codes, values.sizes, examples)

    def _choose_tree(self) -> None:
        """Anew, where the counts of all pairs are at hand."""
        has_all = len(self.pairs_.columns) == math.comb(len(self.schema_), 2)
        if has_all and self.criterion == "information":
            gains = conditional_information([self.pairs_], self.values_, self.class_totals_)
            self.parents_ = spanning_tree(gains)

    def _count(self, examples: Examples) -> None:
        super()._count(examples)
        self._choose_tree()

    def _add(self, other: Self) -> None:
        super()._add(other)
        self._choose_tree()

    def _links(self) -> Indices:
        """A row for each parent and its child."""
        children = np.flatnonzero(self.parents_ >= 0)
        return np.column_stack([self.parents_[children], children])

    def _edges(self) -> Indices:
        """The links, each with the position of its pair."""
        links, digits = self._links(), np.array([len(self.parents_), 1])
        pairs = np.searchsorted(self.pairs_.columns @ digits, np.sort(links, axis=1) @ digits)
        return np.column_stack([links, pairs])

    def _is_sound(self) -> bool:
        edges, n_columns = self._edges(), len(self.schema_)
        return (
            super()._is_sound()
            and self.parents_.shape == (n_columns,)
            and within(self.parents_, -1, n_columns)
            and np.array_equal(self.pairs_.columns[edges[:, 2]], np.sort(edges[:, :2], axis=1))
        )

    def _log_scores(self, codes: Codes) -> Floats:
        scores, edges = self._naive_scores(codes, np.flatnonzero(self.parents_ < 0)), self._edges()
        self._add_edges(
            scores[None], codes, np.column_stack([edges, np.zeros(len(edges), np.intp)])
        )
        return scores

    def _describe(self) -> str:
        lines = [
            f"Tree-augmented naive Bayes on {counted(len(self.parents_), 'column')}.",
            class_shares(self.target_, self.class_totals_),
            "",
            "Each column depends on the class, and on the column that it stands under:",
        ]
        tree = []
        waiting = [(root, 1) for root in np.flatnonzero(self.parents_ < 0)]
        while waiting:
            column, depth = waiting.pop()
            tree.append("  " * depth + self._column_text(column))
            waiting += [
                (below, depth + 1) for below in np.flatnonzero(self.parents_ == column)[::-1]
            ]
        return "\n".join(lines + shortened(tree, limit=100))
