"""Grouping a map's units into clusters. Each unit stands for the rows that are nearest to it."""

import numpy as np
from scipy.spatial.distance import cdist

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.kernels import kernel

MAX_AUTOMATIC_CLUSTERS = 8
# Fewer clusters are easier to read, so they win with this share of the best silhouette.
GOOD_ENOUGH = 0.9
MAX_REFINEMENTS = 20


def group_units(units: Floats, weights: Floats, n_clusters: int | None) -> Indices:
    """Each unit's cluster, from 0 for the largest. There are fewer if few units have any rows.

    With None, the number of clusters is the least whose silhouette is near the best.
    """
    used = np.flatnonzero(weights)
    centres, weights = units[used], weights[used]
    distances = cdist(centres, centres)
    merges = _ward(distances, weights)
    counts = [n_clusters] if n_clusters else range(2, MAX_AUTOMATIC_CLUSTERS + 1)
    choices = [
        _refined(centres, weights, _cut(merges, count))
        for count in sorted({min(count, len(used)) for count in counts})
    ]
    groups = choices[0]
    if len(choices) > 1:
        scores = np.array([_silhouette(distances, weights, choice) for choice in choices])
        groups = choices[np.argmax(scores >= GOOD_ENOUGH * scores.max())]
    ranks = np.argsort(np.argsort(-np.bincount(groups, weights), kind="stable"))
    nearest_used = cdist(units, centres).argmin(axis=1)
    nearest_used[used] = np.arange(len(used))
    return ranks[groups[nearest_used]]


@kernel
def _ward(distances: Floats, weights: Floats) -> Indices:
    """Pairs (kept, absorbed), each the merge that then adds least to the sum of squares.

    SciPy's linkage takes no weights.
    """
    n, sizes = len(weights), weights.copy()
    costs = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            costs[i, j] = distances[i, j] ** 2 * sizes[i] * (sizes[j] / (sizes[i] + sizes[j]))
        costs[i, i] = np.inf
    partners = np.zeros(n, np.intp)
    merges = np.empty((n - 1, 2), np.intp)
    kept = absorbed = 0
    for step in range(n - 1):
        best = -1
        for i in range(n):
            if not sizes[i]:
                continue
            # A merge never brings a group nearer to a third, so other partners still hold.
            if not step or i == kept or partners[i] == kept or partners[i] == absorbed:
                partners[i] = costs[i].argmin()
            if best < 0 or costs[i, partners[i]] < costs[best, partners[best]]:
                best = i
        kept, absorbed = best, partners[best]
        merges[step, 0], merges[step, 1] = kept, absorbed
        a, b, cost = sizes[kept], sizes[absorbed], costs[kept, absorbed]
        for i in range(n):
            if sizes[i] and i != kept and i != absorbed:
                c = sizes[i]
                joined = (a + c) * costs[kept, i] + (b + c) * costs[absorbed, i] - c * cost
                costs[i, kept] = costs[kept, i] = joined / (a + b + c)
            costs[i, absorbed] = np.inf
        sizes[kept], sizes[absorbed] = a + b, 0
    return merges


def _cut(merges: Indices, n_clusters: int) -> Indices:
    groups = list(range(len(merges) + 1))
    for kept, absorbed in reversed(merges[: len(groups) - n_clusters].tolist()):
        groups[absorbed] = groups[kept]
    return np.unique(groups, return_inverse=True)[1]


def _refined(centres: Floats, weights: Floats, groups: Indices) -> Indices:
    """A merge is never undone, so a few steps of k-means mend the borders."""
    count = groups.max() + 1
    for _ in range(MAX_REFINEMENTS):
        members = np.eye(count)[:, groups] * weights
        means = members @ centres / members.sum(axis=1, keepdims=True)
        moved = cdist(centres, means).argmin(axis=1)
        if (moved == groups).all() or not np.bincount(moved, minlength=count).all():
            break
        groups = moved
    return groups


def _silhouette(distances: Floats, weights: Floats, groups: Indices) -> float:
    members = np.eye(groups.max() + 1)[groups] * weights[:, None]
    to_groups = distances @ members / members.sum(axis=0)
    own = to_groups[members > 0]
    other = np.where(members > 0, np.inf, to_groups).min(axis=1)
    # As usual, a cluster of one scores nothing.
    scores = np.where(own > 0, (other - own) / np.maximum(np.maximum(own, other), 1e-300), 0)
    return float(weights @ scores / weights.sum())
