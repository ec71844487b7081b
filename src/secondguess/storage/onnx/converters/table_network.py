"""The tabular network. Its folds go through each operator together, as in ``NetworkStack``."""

import numpy as np

from secondguess.learners.neural.coding import FARTHEST
from secondguess.learners.neural.tabular.classifier import TabularNetwork
from secondguess.learners.neural.tabular.inputs import SOFT_BOUND
from secondguess.learners.neural.tabular.regressor import TabularNetworkRegressor
from secondguess.learners.neural.tabular.stack import NetworkStack, weights_by_input
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.linear import target_answers
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.rows import Rows
from secondguess.storage.onnx.tensor import Tensor, apply, as_tensor
from secondguess.table.scaling import Scaling


@convert.register
def _classifier(model: TabularNetwork, rows: Rows) -> Tensor:
    # Single precision is quicker, and near enough for a probability.
    return ops.softmax(_scores(NetworkStack(model.networks_, np.float32), rows))


@convert.register
def _regressor(model: TabularNetworkRegressor, rows: Rows) -> Tensor:
    return target_answers(model.scale_, _scores(model._stack, rows))


def _scores(stack: NetworkStack, rows: Rows) -> Tensor:
    arrays = stack._arrays
    precision = arrays["biases_0"].dtype
    # Each has the shape (folds, rows, columns, inputs of a column), beside its weights.
    inputs, weights = [], []
    if len(stack._numeric):
        numbers = _numbers(stack, rows).astype(precision)[:, :, :, None]
        if arrays["mixes"].size:
            sines = apply("Sin", numbers * arrays["frequencies"][..., 0] + arrays["phases"][..., 0])
            mixed = (sines[:, :, :, None] * arrays["mixes"]).sum(-1)
            numbers = ops.concatenate([numbers, mixed], axis=3)
        inputs.append(numbers.transpose(1, 0, 2, 3))
        weights.append(weights_by_input(arrays["of_numbers"]))
    if len(stack._first_codes):
        inputs.append(as_tensor(arrays["embeddings"]).take(_codes(stack, rows), axis=1))
        weights.append(weights_by_input(arrays["of_codes"]))
    values = ops.concatenate([apply("Reshape", each, [0, 0, -1]) for each in inputs], axis=2)
    values = values @ np.concatenate(weights, axis=1) + arrays["biases_0"]
    for layer in range(1, stack._n_layers):
        values = apply("Relu", values) @ arrays[f"weights_{layer}"] + arrays[f"biases_{layer}"]
    return values.astype(np.float64).mean(0)


def _numbers(stack: NetworkStack, rows: Rows) -> Tensor:
    """Of shape (rows, folds, numbers), and rounded to single precision where the network's are."""

    def scaled(scaling: Scaling, numbers: Tensor) -> Tensor:
        return design.scaled(Scaling(scaling.centre[..., 0], scaling.spread[..., 0]), numbers)

    def bounded(numbers: Tensor) -> Tensor:
        return ops.softly_clipped(numbers, SOFT_BOUND).astype(np.float32)

    filled = ops.fill_missing(rows.cells[:, None, stack._numeric], stack._fills[..., 0])
    robust = bounded(ops.clip(scaled(stack._robust, filled), -FARTHEST, FARTHEST))
    numbers = scaled(stack._standard, robust.astype(np.float64))
    if not stack._components.size:
        return numbers.astype(np.float32)
    minor = bounded((numbers[:, :, None] * stack._components).sum(-1))
    return ops.concatenate([numbers.astype(np.float32), minor], axis=2)


def _codes(stack: NetworkStack, rows: Rows) -> Tensor:
    is_present = ~ops.isnan(rows.cells[:, stack._marked])
    codes = ops.concatenate([rows.codes(stack._nominal) + 1, is_present.astype(np.int64)])
    return codes + stack._first_codes
