"""What sets each cluster apart, with the table's own names and values."""

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.schema import Column
from secondguess.table.table import Table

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
        unit = 86_400 if abs(ours - overall) > 3 * 86_400 else 1
        means = [column.spell(mean // unit * unit) for mean in (ours, overall)]
    else:
        word = "high" if ours > overall else "low"
        # Enough places to show the difference to two figures.
        places = 1 - int(np.floor(np.log10(abs(ours - overall))))
        form = f"z,.{max(places, 0)}f" if abs(places) < 10 else ".4g"
        means = [format(mean, form) for mean in (ours, overall)]
    return f"{word} {column.name}: mean {means[0]}, against {means[1]} overall"
