"""Tree-augmented naive Bayes, and the choice of its tree."""

import math
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaln, xlogy

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.bayes.one_dependence import OneDependenceClassifier
from secondguess.learners.bayes.pairs import (
    CELL_BUDGET,
    PairCounts,
    ValueCounts,
    count_pairs,
    stored_cells,
)
from secondguess.learners.descriptions import class_shares, shortened
from secondguess.runtime.arrays import Codes, Floats, Indices, within
from secondguess.runtime.errors import counted
from secondguess.runtime.kernels import kernel
from secondguess.runtime.options import Rule, one_of
from secondguess.table.examples import Examples


def conditional_information(
    batches: Iterable[PairCounts], values: ValueCounts, totals: Floats
) -> Floats:
    """The mutual information of each two columns given the class, in nats."""
    gains = np.zeros((len(values.sizes), len(values.sizes)))
    alone = np.add.reduceat(xlogy(values.counts, values.counts).sum(axis=1), values.starts)
    for pairs in batches:
        together = np.add.reduceat(xlogy(pairs.counts, pairs.counts), pairs.starts[:-1])
        first, second = pairs.columns.T
        gains[first, second] = together - alone[first] - alone[second] + xlogy(totals, totals).sum()
    # Rounded, so that position decides between equal gains.
    return np.round((gains + gains.T) / totals.sum(), 11)


def bayes_gains(codes: Codes, values: ValueCounts, examples: Examples) -> Floats:
    """Weka's gain: how much column i's Bayesian score rises with column j as a second parent."""
    n_values = np.maximum(values.n_known, codes.max(axis=1) + 1)
    log_gamma = gammaln(np.arange(2 * len(examples) + n_values.max(initial=0) + 2) / 2)

    def scores_given(groups: Indices, n_groups: int) -> Floats:
        order, ends = np.argsort(groups), np.cumsum(np.bincount(groups, minlength=n_groups))
        scores, counts = np.empty(len(codes)), np.zeros(n_values.max(initial=0), dtype=np.intp)
        _bayes_scores(codes, n_values, order, ends, log_gamma, counts, scores)
        return scores

    y, n_classes = examples.y.astype(np.intp), examples.n_classes
    gains = np.empty((len(codes), len(codes)))
    for parent, size in enumerate(n_values):
        gains[:, parent] = scores_given(y * size + codes[parent], n_classes * size)
    return gains - scores_given(y, n_classes)[:, None]


@kernel
def _bayes_scores(
    codes: Codes,
    n_values: Indices,
    order: Indices,
    ends: Indices,
    log_gamma: Floats,
    counts: Indices,
    scores: Floats,
) -> None:
    """Each column's score given groups of rows, where ``log_gamma[k]`` is ln Γ(k / 2).

    Rounding decides between equal gains, so the terms are added one by one in Weka's order.
    """
    for column in range(len(codes)):
        size, score, start = n_values[column], 0.0, 0
        for end in ends:
            for place in range(start, end):
                counts[codes[column, order[place]]] += 1
            for value in range(size):
                score += log_gamma[2 * counts[value] + 1]
                counts[value] = 0
            score -= log_gamma[2 * (end - start) + size]
            score -= size * log_gamma[1]
            score += log_gamma[size]
            start = end
        scores[column] = score


def spanning_tree(gains: Floats) -> Indices:
    """Each column's parent, or -1 for the root, in the tree grown from the pair of most gain.

    Among equal gains the first pair in reading order wins. Of a chosen pair (i, j), i becomes j's
    parent unless j has one.
    """
    n_columns = len(gains)
    parents = np.full(n_columns, -1)
    if n_columns < 2:
        return parents
    columns = np.arange(n_columns)
    gains = np.where(columns[:, None] == columns, -np.inf, gains)
    # For each column outside the tree, its best link to it, as a place in the flattened gains.
    best, links = np.full(n_columns, -np.inf), np.zeros(n_columns, dtype=np.intp)
    outside = np.ones(n_columns, dtype=bool)
    link = int(gains.argmax())
    for _ in range(n_columns - 1):
        i, j = divmod(link, n_columns)
        if parents[j] < 0:
            parents[j] = i
        else:
            parents[i] = j
        for joined in (i, j):
            if outside[joined]:
                outside[joined] = False
                for places in (joined * n_columns + columns, columns * n_columns + joined):
                    offered = gains.take(places)
                    better = (offered > best) | ((offered == best) & (places < links))
                    best[better], links[better] = offered[better], places[better]
        best[~outside] = -np.inf
        link = int(links[best == best.max()].min())
    return parents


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
