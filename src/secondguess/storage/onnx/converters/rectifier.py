"""The assorter-rectifier ensemble."""

import numpy as np

from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.ensembles.rectifier.guard import mix
from secondguess.ensembles.rectifier.rank_labels import RankLabels
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert, outputs
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _rectified(model: AssorterRectifierClassifier, rows: Rows) -> Tensor:
    assorted = outputs(model.assorter_, rows)
    if model.rectifier_ is None:
        return assorted
    order = rank_order(assorted)
    if added := model.rectifier_.schema_.columns[len(rows.schema) :]:
        cells = [order[:, :1].astype(np.float64)]
        if len(added) > 1:
            rounded = ops.rounded(assorted, 6)
            best_two = ops.take_along_axis(rounded, order[:, :2], axis=1)
            cells += [best_two[:, :1] - best_two[:, 1:], rounded]
        rows = rows.with_columns(added, ops.concatenate(cells))
    rectified = to_classes(model.labels_, outputs(model.rectifier_, rows), order)
    return mix(assorted, rectified, model.blend_)  # type: ignore[arg-type, return-value]


def rank_order(probabilities: Tensor) -> Tensor:
    return ops.top_k(probabilities, probabilities.shape[1])[1]


def to_classes(labels: RankLabels, of_labels: Tensor, order: Tensor) -> Tensor:
    ranks = np.eye(order.shape[1])
    if (labels.classes >= 0).any():
        fits = order[:, labels.ranks].equals(labels.classes) | (labels.classes < 0)
        of_labels = of_labels * fits.astype(np.float64)
    of_ranks = of_labels @ ranks[labels.ranks]
    of_ranks = ops.where(of_ranks.max(1, keepdims=True) > 0, of_ranks, ranks[0])
    return ops.put_along_axis(of_ranks, order, ops.normalized(of_ranks), axis=1)
