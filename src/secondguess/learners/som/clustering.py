"""Grouping a map's units into clusters, and saying what sets each cluster apart."""

import numpy as np
from scipy.spatial.distance import cdist

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.kernels import kernel
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.temporal import DAY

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


MAX_TRAITS = 5
# In standard deviations. A smaller difference from the whole table is not worth a line.
LEAST_STRENGTH = 0.25
NO_TRAIT = "near the whole table in every column"


def cluster_traits(table: Table, weights: Floats, labels: Indices) -> list[list[str]]:
    """For each cluster, a phrase for each of the columns in which it differs most."""
    count = labels.max() + 1
    strengths, profiles = np.zeros((count, len(table.schema))), []
    for position, column in enumerate(table.schema):
        measure = _shares if column.is_nominal else _means
        strengths[:, position], profile = measure(table.cells[:, position], weights, labels, count)
        profiles.append(profile)
    return [
        [
            _phrase(table.schema[position], *profiles[position][cluster])
            for position in np.argsort(-strengths[cluster], kind="stable")[:MAX_TRAITS]
            if strengths[cluster, position] >= LEAST_STRENGTH
        ]
        for cluster in range(count)
    ]


def _means(cells: Floats, weights: Floats, labels: Indices, count: int) -> tuple[Floats, Floats]:
    """Each cluster's strength, and its profile: no value, its mean, and the table's."""
    known = ~np.isnan(cells)
    all_weights = np.bincount(labels, weights, count)
    cells, weights, labels = cells[known], weights[known], labels[known]
    with np.errstate(all="ignore"):
        overall = weights @ cells / weights.sum()
        known_weights = np.bincount(labels, weights, count)
        means = np.bincount(labels, weights * cells, count) / known_weights
        deviation = np.sqrt(weights @ (cells - overall) ** 2 / weights.sum())
        # A mean of a few cells among missing ones says little of the cluster.
        strengths = np.abs(means - overall) / deviation * known_weights / all_weights
    varies = len(cells) > 0 and cells.min() < cells.max()
    profiles = np.column_stack([np.full(count, np.nan), means, np.full(count, overall)])
    return np.where(varies & np.isfinite(strengths), strengths, 0), profiles


def _shares(cells: Floats, weights: Floats, labels: Indices, count: int) -> tuple[Floats, Floats]:
    """Each cluster's strength, and its profile: its most telling value, and that value's shares."""
    known = ~np.isnan(cells)
    codes = cells[known].astype(np.intp)
    n_values = codes.max(initial=0) + 1
    totals = np.bincount(labels[known] * n_values + codes, weights[known], count * n_values)
    totals = totals.reshape(count, n_values)
    shares = totals / np.bincount(labels, weights)[:, None]
    overall = totals.sum(axis=0) / weights.sum()
    excess = shares - overall
    clusters, best = np.arange(count), excess.argmax(axis=1)
    profiles = np.column_stack([best, shares[clusters, best], overall[best]])
    # A share's deviation is at most a half.
    return 2 * excess[clusters, best], profiles


def _phrase(column: Column, code: float, ours: float, overall: float) -> str:
    if column.is_nominal:
        return f"{column.name} = {column.spell(code)}: {ours:.0%}, against {overall:.0%} overall"
    if column.kind == "date":
        word = "late" if ours > overall else "early"
        unit = DAY if abs(ours - overall) > 3 * DAY else 1
        means = [column.spell(mean // unit * unit) for mean in (ours, overall)]
    else:
        word = "high" if ours > overall else "low"
        # Enough places to show the difference to two figures.
        places = 1 - int(np.floor(np.log10(abs(ours - overall))))
        form = f"z,.{max(places, 0)}f" if abs(places) < 10 else ".4g"
        means = [format(mean, form) for mean in (ours, overall)]
    return f"{word} {column.name}: mean {means[0]}, against {means[1]} overall"
