"""Losses. Each holds the targets and row weights of a whole training set."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from secondguess.learners.neural.layers import ACTIVATIONS
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.kernels import kernel


class TrainingLoss(Protocol):
    @property
    def weights(self) -> Floats: ...

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        """The rows' weighted total loss. ``outputs`` becomes the gradient of total / rows."""


@dataclass(frozen=True, eq=False)
class CrossEntropy:
    """Of the outputs' softmax. ``smoothing`` is the share of a target spread over all classes."""

    y: Codes
    weights: Floats
    smoothing: float = 0.0

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        return _cross_entropy(outputs, rows, self.y, self.weights, float(self.smoothing))


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The mean over outputs, for targets of shape (rows, outputs). A missing one costs nothing."""

    targets: Floats
    weights: Floats

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        targets = self.targets[rows]
        errors = np.where(np.isnan(targets), 0, outputs - targets)
        weighted = errors * self.weights[rows, None] / outputs.shape[1]
        outputs[...] = 2 * weighted / len(rows)
        return float(np.vdot(weighted, errors))


@dataclass(frozen=True, eq=False)
class DeltaRule:
    """Half the squared error of one neuron a class, which should fire for its own class alone.

    A step has no slope. Taking it as 1 turns the delta rule into the perceptron rule.
    """

    y: Codes
    weights: Floats
    activation: str

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        slopes = np.empty_like(outputs)
        ACTIVATIONS[self.activation](outputs, slopes)
        targets = np.full_like(outputs, -1 if self.activation == "tanh" else 0)
        targets[np.arange(len(rows)), self.y[rows]] = 1
        errors = outputs - targets
        weighted = errors * self.weights[rows, None]
        outputs[...] = (weighted if self.activation == "step" else weighted * slopes) / len(rows)
        return float(np.vdot(weighted, errors)) / 2


@kernel
def _cross_entropy(
    scores: np.ndarray, rows: Indices, y: Codes, weights: Floats, smoothing: float
) -> float:
    n_rows, n_classes = scores.shape
    spread = smoothing / n_classes
    loss = 0.0
    for i in range(n_rows):
        truth, weight = y[rows[i]], weights[rows[i]]
        top = scores[i, 0]
        for k in range(n_classes):
            if scores[i, k] > top:
                top = scores[i, k]
        expected = (1 - smoothing) * (scores[i, truth] - top)
        total = 0.0
        for k in range(n_classes):
            expected += spread * (scores[i, k] - top)
            # Anything smaller would lead to subnormal gradients.
            scores[i, k] = 0.0 if scores[i, k] - top < -30 else math.exp(scores[i, k] - top)
            total += scores[i, k]
        loss += weight * (math.log(total) - expected)
        share = weight / n_rows
        for k in range(n_classes):
            scores[i, k] = share * (scores[i, k] / total - spread)
        scores[i, truth] -= share * (1 - smoothing)
    return loss
