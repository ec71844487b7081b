"""How few rows a stored figure may stand for, and how to keep summaries to that."""

import math
from dataclasses import replace

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.table.design import fit_scaling
from secondguess.table.examples import Examples

# The usual threshold of official statistics. The mean and deviation of two rows give both away.
FEWEST_ROWS = 3
_CELLS_COMPARED = 2_000_000


def smoothed_values(values: Floats) -> Floats:
    """Each value as the mean of its run of ``FEWEST_ROWS`` or more, in sorted order."""
    order, n_runs = np.argsort(values), max(len(values) // FEWEST_ROWS, 1)
    bounds = np.arange(n_runs + 1) * len(values) // n_runs
    ordered, starts, sizes = values[order], bounds[:-1], np.diff(bounds)
    # Measured from each run's first, so that equal values give exactly themselves.
    above = np.add.reduceat(ordered - ordered[starts].repeat(sizes), starts) / sizes
    smoothed = np.empty(len(values))
    smoothed[order] = (ordered[starts] + above).repeat(sizes)
    return smoothed


def with_rare_classes_padded(examples: Examples) -> Examples:
    """For a model of each class's means or counts, which would be the rows of too rare a class.

    Such a class gains copies of the nearest rows of others. Its weight is shared among them all.
    """
    sizes = np.bincount(examples.y)
    if not len(rare := np.flatnonzero((sizes > 0) & (sizes < FEWEST_ROWS))):
        return examples
    cells, schema = examples.table.cells, examples.table.schema
    scaled = fit_scaling(cells, examples.weights, "standard").apply(cells)
    points = np.where(schema.is_nominal, np.fmax(cells, -1), np.nan_to_num(scaled) / 2)
    n_tried = max(_CELLS_COMPARED // (len(rare) * len(schema) or 1), 10 * FEWEST_ROWS)
    tried = np.arange(0, len(cells), math.ceil(len(cells) / n_tried))
    rows, y = [np.arange(len(cells))], [examples.y]
    for code in rare:
        others, first = tried[examples.y[tried] != code], points[np.argmax(examples.y == code)]
        distances = np.minimum(np.abs(points[others] - first), 1).sum(axis=1)
        rows.append(others[np.argsort(distances, kind="stable")[: FEWEST_ROWS - sizes[code]]])
        y.append(np.full(len(rows[-1]), code, np.int32))
    padded = examples.take(np.concatenate(rows)).with_target(examples.target, np.concatenate(y))
    shares = examples.class_totals[padded.y] / np.bincount(padded.y)[padded.y]
    return replace(padded, weights=np.where(np.isin(padded.y, rare), shares, padded.weights))
