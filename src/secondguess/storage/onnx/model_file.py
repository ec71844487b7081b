"""A whole model as an ONNX model, with its metadata."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.runtime.errors import DataError
from secondguess.runtime.version import VERSION
from secondguess.storage.onnx import dispatch, ops
from secondguess.storage.onnx.graph import in_batches, write_graph
from secondguess.storage.onnx.inputs import Input, encode, with_unseen_value
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import OPSETS, Tensor
from secondguess.storage.onnx.text import TextColumn, strings_of_batch, with_row_numbers
from secondguess.table.schema import Column


def as_onnx(model: TableModel, inputs: list[Input]) -> onnx.ModelProto:
    if getattr(model, "reduction_", None) is not None:
        raise DataError(
            f"The model was trained on a sparse matrix of {model.n_features_in_:,} columns, and an "
            "ONNX file would need an input for each. Reduce the matrix first, as with "
            "scikit-learn's TruncatedSVD, and train on the result."
        )
    for column in [model.target_, *(each.column for each in inputs)]:
        _refuse_invalid_unicode(column)
    prefix = "_"
    while any(each.name.startswith(prefix) for each in inputs):
        prefix += "_"
    used = [each for each in inputs if each.is_used]
    cells = encode(used, model.signature_)
    found = in_batches(
        lambda batch: dispatch.outputs(model, _rows(model, used, batch)),
        with_row_numbers(cells) if any(each.words for each in used) else cells,
        prefix,
    )
    outputs = {"prediction": dispatch.predictions(model, found)}
    if isinstance(model, TableClassifier):
        outputs = {
            "prediction": ops.take(labels_of(model), outputs["prediction"]),
            "probabilities": found[:, model._class_order()],
        }
    opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
    proto = helper.make_model(
        write_graph([each.tensor for each in inputs], outputs, prefix),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="secondguess",
        producer_version=VERSION,
    )
    facts = _metadata(model, inputs)
    helper.set_model_props(proto, {name: json.dumps(fact) for name, fact in facts.items()})
    return proto


def labels_of(model: TableClassifier) -> np.ndarray:
    """The declared classes: booleans, whole numbers, doubles, or else strings."""
    labels = model._labels(np.arange(len(model.target_.values)))
    if labels.dtype.kind in "bif":
        return labels
    return np.array([str(label) for label in labels], object)


def _refuse_invalid_unicode(column: Column) -> None:
    """A Python string may hold half a character, as after ``errors="surrogateescape"``."""
    try:
        for text in [column.name, *map(str, column.values)]:
            text.encode()
    except UnicodeEncodeError as error:
        raise DataError(
            f"Column {column.name!r} has {error.object!r:.80}, which is not valid Unicode, so ONNX "
            "cannot hold it. Read the table in its own encoding (--encoding), and train again."
        ) from None


def _rows(model: TableModel, inputs: list[Input], cells: Tensor) -> Rows:
    """With all the model's columns. Those that it does not use are missing."""
    columns = [with_unseen_value(each.column) for each in inputs]
    for at, each in enumerate(inputs):
        if each.words:
            columns[at] = TextColumn.of(columns[at], strings_of_batch(each.tensor, cells[:, -1]))
    given = replace(model.schema_, columns=tuple(columns))
    cells = cells[:, np.arange(len(inputs))]
    return Rows(given, cells).among(model.schema_, [each.position for each in inputs])


def _metadata(model: TableModel, inputs: list[Input]) -> dict[str, Any]:
    facts: dict[str, Any] = {
        **model._version_facts(),
        "target": model.target_.name,
        "inputs": [
            {"name": each.name, "column": each.column.name, "kind": each.kind}
            | ({"values": list(map(str, each.column.values))} if each.column.is_nominal else {})
            for each in inputs
        ],
    }
    if not isinstance(model, TableClassifier):
        return facts
    labels, order, objective = labels_of(model), model._class_order(), model._objective
    return facts | {
        "classes": labels[order].tolist(),
        "positive": None if objective.positive is None else labels.tolist()[objective.positive],
        "threshold": objective.threshold,
        "costs": (
            objective.cost_matrix(len(labels))[np.ix_(order, order)].tolist()
            if objective.has_costs
            else None
        ),
    }
