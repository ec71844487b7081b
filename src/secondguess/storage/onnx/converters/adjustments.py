"""The members of a correction, which add to the old model's scores on a link's scale."""

import numpy as np

from secondguess.ensembles.correction import links
from secondguess.ensembles.correction.boosting import BoostedCorrection
from secondguess.ensembles.correction.candidates import (
    MAX_DEVIATIONS,
    AdditiveCorrection,
    RankCorrection,
    Recalibration,
)
from secondguess.ensembles.correction.links import Link, NumberLink
from secondguess.ensembles.correction.offsets import Offset
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.ensembles import rank_order, to_classes
from secondguess.storage.onnx.converters.trees import sum_of_scores
from secondguess.storage.onnx.dispatch import convert, outputs
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


def scores(link: Link, old: Tensor) -> Tensor:
    if isinstance(link, NumberLink):
        if link.is_log:
            return ops.log(ops.maximum(old / link.centre, links.LEAST_SHARE)) / link.unit
        return (old - link.centre) / link.unit
    logs = _floored_log(old)
    return ops.rounded(logs - logs.mean(1, keepdims=True), links.SCORE_DECIMALS)


def pooled(link: Link, weights: Floats, of_members: Tensor) -> Tensor:
    """From outputs of shape (rows, members, outputs)."""
    if isinstance(link, NumberLink):
        return (of_members * weights[:, None]).sum(1)
    return ops.softmax((_floored_log(of_members) * weights[:, None]).sum(1))


def _floored_log(probabilities: Tensor) -> Tensor:
    return ops.log(probabilities + links.POOLING_FLOOR)


def _outputs(link: Link, found: Tensor) -> Tensor:
    if not isinstance(link, NumberLink):
        return ops.softmax(found)
    if link.is_log:
        return ops.exp(ops.minimum(found * link.unit, links.MAX_LOG)) * link.centre
    return found * link.unit + link.centre


def _recalibrated(offsets: list[Offset], rows: Rows) -> Tensor:
    """The mean of what these make of the old scores, which are the last columns."""
    shifts = np.mean([each.shifts for each in offsets], axis=0)
    return rows.cells[:, -len(shifts) :] * np.mean([each.scale for each in offsets]) + shifts


@convert.register
def _recalibration(model: Recalibration, rows: Rows) -> Tensor:
    return _outputs(model.link, _recalibrated([model.offset_], rows))


@convert.register
def _additive(model: AdditiveCorrection, rows: Rows) -> Tensor:
    layout, slopes = model.design_, model.offset_.slopes
    numbers, n_numbers = design.numbers(layout, rows), len(layout.numeric)
    bounded, lows = ops.softly_clipped(numbers, MAX_DEVIATIONS), model.knots_[:-1]
    ramps = (numbers[:, None] - lows) / np.maximum(np.diff(model.knots_, axis=0), 1e-9)
    curves = [bounded, ops.clip(ramps, 0, 1).reshape_rows(-1)]
    of_curves = np.vstack([slopes[:n_numbers], slopes[layout.width :]]) / 2
    found = _recalibrated([model.offset_], rows) + ops.concatenate(curves) @ of_curves
    if layout.width > n_numbers:
        of_hot = np.pad(slopes[: layout.width], [(0, 1), (0, 0)])
        found += ops.take(of_hot, design.hot_columns(layout, rows)).sum(1)
    return _outputs(model.link, found)


@convert.register
def _boosted(model: BoostedCorrection, rows: Rows) -> Tensor:
    found = _recalibrated([each.start for each in model.models_], rows)
    added = sum_of_scores([each.trees for each in model.models_], rows.cells)
    # Of two classes, the trees score only the second.
    n_outputs = found.shape[1]
    added = ops.spread_columns(added, np.arange(n_outputs)[-added.shape[1] :], n_outputs)
    return _outputs(model.link, found + added / len(model.models_))


@convert.register
def _ranks(model: RankCorrection, rows: Rows) -> Tensor:
    order = rank_order(rows.cells[:, -len(model.target_.values) :])
    return to_classes(model.labels_, outputs(model.rectifier_, rows), order)
