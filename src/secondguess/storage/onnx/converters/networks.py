"""The perceptron, the multi-layer perceptron and the tabular network."""

from collections.abc import Callable

import numpy as np

from secondguess.learners.neural.coding import FARTHEST, InputCoding
from secondguess.learners.neural.mlp import MLPClassifier, MLPRegressor
from secondguess.learners.neural.mlp_base import MultiLayerPerceptron
from secondguess.learners.neural.perceptron import PerceptronClassifier
from secondguess.learners.neural.tabular.estimator import TabularNetwork, TabularNetworkRegressor
from secondguess.learners.neural.tabular.network import SOFT_BOUND, NetworkStack, weights_by_input
from secondguess.runtime.arrays import Floats
from secondguess.storage.onnx import design, ops
from secondguess.storage.onnx.converters.linear import target_predictions
from secondguess.storage.onnx.dispatch import convert
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, apply, as_tensor
from secondguess.table.design import Scaling

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: apply("Relu", x),
    "tanh": lambda x: apply("Tanh", x),
    "logistic": lambda x: apply("Tanh", x * 0.5) * 0.5 + 0.5,
    "ramp": lambda x: ops.clip(x * 0.5 + 0.5, 0, 1),
    "gaussian": lambda x: ops.exp(ops.maximum(x * x * -0.5, -30)),
}


@convert.register
def _perceptron(model: PerceptronClassifier, rows: Rows) -> Tensor:
    layer = model._network(model.parameters_.astype(np.float64)).layers[0]
    potentials = _first_potentials(model.coding_, rows, *layer.parameters)
    scores = -abs(potentials) if model.activation_ == "gaussian" else potentials
    return ops.softmax(scores * model.sharpness_)


@convert.register
def _mlp_classifier(model: MLPClassifier, rows: Rows) -> Tensor:
    return ops.softmax(_network_outputs(model, rows)).mean(0)


@convert.register
def _mlp_regressor(model: MLPRegressor, rows: Rows) -> Tensor:
    return target_predictions(model.scale_, _network_outputs(model, rows).mean(0))


def _network_outputs(model: MultiLayerPerceptron, rows: Rows) -> Tensor:
    """Of shape (networks, rows, outputs)."""
    # Every other layer is an activation, which has no parameters.
    first, *later = (
        zip(*(layer.parameters for layer in layers), strict=True)
        for layers in zip(*(network.layers[::2] for network in model._networks), strict=True)
    )
    x = _first_potentials(model.coding_, rows, *map(np.hstack, first))
    x = x.reshape_rows(len(model.parameters_), model.units_[0]).transpose(1, 0, 2)
    for weights, thresholds in later:
        x = _ACTIVATIONS[model.activation_](x) @ np.stack(weights) - np.stack(thresholds)[:, None]
    return x


def _first_potentials(
    coding: InputCoding, rows: Rows, weights: Floats, thresholds: Floats
) -> Tensor:
    terms = []
    if coding.n_numbers:
        terms.append(_dense_inputs(coding, rows) @ weights[: coding.n_dense])
    if len(weights) > coding.n_dense:
        # In the design's layout, which has no ramps, and with zeros last for a position of -1.
        of_hot = np.pad(weights[coding.n_dense :], [(coding.n_numbers, 1), (0, 0)])
        terms.append(ops.take(of_hot, design.hot_columns(coding.design, rows)).sum(1))
    return sum(terms[1:], terms[0] - thresholds) if terms else rows.repeat(-thresholds)


def _dense_inputs(coding: InputCoding, rows: Rows) -> Tensor:
    """In single precision, as the networks take them: a narrow ramp magnifies any rounding."""
    numbers = ops.clip(design.numbers(coding.design, rows), -FARTHEST, FARTHEST)
    inputs = ops.softly_clipped(numbers, coding.bound).astype(np.float32)
    if len(coding.ramp_sources):
        low, high = coding.knots
        ramps = ops.clip((inputs[:, coding.ramp_sources] - low) / (high - low) - 0.5, -0.5, 0.5)
        inputs = ops.concatenate([inputs, ramps])
    return inputs.astype(np.float64)


@convert.register
def _classifier(model: TabularNetwork, rows: Rows) -> Tensor:
    # Single precision is quicker, and near enough for a probability.
    return ops.softmax(_scores(NetworkStack(model.networks_, np.float32), rows))


def exact_probabilities(model: TabularNetwork, rows: Rows) -> Tensor:
    return ops.softmax(_scores(model._stack, rows.conform(model.schema_)))


@convert.register
def _regressor(model: TabularNetworkRegressor, rows: Rows) -> Tensor:
    return target_predictions(model.scale_, _scores(model._stack, rows))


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
