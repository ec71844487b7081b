"""Tree-augmented naive Bayes."""

from typing import ClassVar

import numpy as np

from secondguess.arrays import Codes, Floats, Indices
from secondguess.core.class_weights import ClassWeight
from secondguess.errors import counted
from secondguess.learners.bayes.network import OneDependenceClassifier
from secondguess.learners.bayes.pairs import count_pairs
from secondguess.learners.bayes.structure import bayes_gains, conditional_information, spanning_tree
from secondguess.learners.wording import class_shares, shortened
from secondguess.options import Rule, one_of
from secondguess.table.examples import Examples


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
        A gap is a value of its own (in columns that had gaps in training), is no evidence, or
        becomes the commonest value.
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
        gains = conditional_information if self.criterion == "information" else bayes_gains
        self.parents_ = spanning_tree(gains(codes, self.values_, examples))
        columns = np.sort(self._edges()[:, :2], axis=1)
        self.pairs_ = count_pairs(columns, codes, self.values_.sizes, examples)

    def _edges(self) -> Indices:
        children = np.flatnonzero(self.parents_ >= 0)
        return np.column_stack([self.parents_[children], children, np.arange(len(children))])

    def _log_scores(self, codes: Codes, shares: Floats) -> Floats:
        scores = self._naive_scores(codes, shares, np.flatnonzero(self.parents_ < 0))
        self._add_edges(scores, codes, shares, self._edges())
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
            tree.append("  " * depth + self._column_words(column))
            waiting += [
                (below, depth + 1) for below in np.flatnonzero(self.parents_ == column)[::-1]
            ]
        return "\n".join(lines + shortened(tree, limit=100))
