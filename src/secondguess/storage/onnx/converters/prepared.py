"""Models that wrap another: behind a preparer, or frozen, or from another library."""

from secondguess.core.adapter import Adapter, BaseAdapter
from secondguess.core.model import TableModel
from secondguess.core.prepared import PreparedModel
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.dispatch import convert, not_ours, outputs
from secondguess.storage.onnx.preparer import prepared
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor


@convert.register
def _prepared(model: PreparedModel, rows: Rows) -> Tensor:
    return outputs(model.estimator_, prepared(model.preparer_, rows))


@convert.register
def _adapter(model: BaseAdapter, rows: Rows) -> Tensor:
    inner = model.estimator_
    if not isinstance(inner, TableModel) or model.design_ is not None:
        raise not_ours(model.estimator if inner is None else inner)
    found = outputs(inner, rows.matching(inner))
    if not isinstance(model, Adapter):
        return found
    known = found[:, model.estimator_._class_order()]
    return ops.spread_columns(known, model.class_codes_, len(model.target_.values))
