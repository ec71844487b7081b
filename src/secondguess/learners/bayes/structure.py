"""Choosing TAN's tree: a gain for each pair of columns, then the spanning tree of most gain."""

from collections.abc import Iterable

import numpy as np
from scipy.special import gammaln, xlogy

from secondguess.learners.bayes.pairs import PairCounts, ValueCounts
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.kernels import kernel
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
