"""The twins of ``Scaling`` and ``Design``: rows as a matrix of plain numbers."""

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.table.design import MAX_SCALED, Design, Scaling


def scaled(scaling: Scaling, numbers: Tensor) -> Tensor:
    return (numbers * 0.5 - scaling.centre / 2) / (scaling.spread / 2)


def numbers(design: Design, rows: Rows) -> Tensor:
    """The numeric columns alone, filled and scaled."""
    filled = ops.fill_missing(rows.cells[:, design.numeric], design.fills)
    return ops.clip(scaled(design.scaling, filled), -MAX_SCALED, MAX_SCALED)


def hot_columns(design: Design, rows: Rows) -> Tensor:
    """For each row, the matrix columns that hold a 1, padded with -1."""
    marks = np.arange(design.width - len(design.marked), design.width)
    hot = ops.where(ops.isnan(rows.cells[:, design.marked]), marks, -1)
    if not design.slots:
        return hot
    slots = [each.astype(np.int64) for each in design.slots]
    return ops.concatenate([ops.look_up(slots, rows.codes(design.nominal)), hot])


def dense(design: Design, rows: Rows) -> Tensor:
    if not design.width:
        return rows.repeat(np.empty(0))
    places = {source: at for at, source in enumerate([*design.nominal, *design.marked])}
    columns = np.arange(len(design.numeric), design.width)
    hot = hot_columns(design, rows)[:, [places[source] for source in design.sources[columns]]]
    return ops.concatenate([numbers(design, rows), hot.equals(columns).astype(np.float64)])


def product(design: Design, rows: Rows, weights: Floats, offsets: Floats) -> Tensor:
    """``dense(design, rows) @ weights + offsets``, with no work on the zeros."""
    n_numeric = len(design.numeric)
    total = numbers(design, rows) @ weights[:n_numeric] + offsets if n_numeric else None
    if design.width == n_numeric:
        return rows.repeat(offsets) if total is None else total
    padded = np.pad(weights, [(0, 1), (0, 0)])
    of_hot = ops.take(padded, hot_columns(design, rows)).sum(1)
    return of_hot + (offsets if total is None else total)
