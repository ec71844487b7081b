"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from secondguess.learners.neural.layers import Network
from secondguess.runtime.kernels import kernel

MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
WARM_UP = 0.05

# The share of the full learning rate, given the share of the training that is done.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: min(done / WARM_UP, 1 - done),
    "cosine": lambda done: min(done / WARM_UP, 0.5 + 0.5 * math.cos(math.pi * done)),
}


@dataclass(eq=False)
class Optimizer:
    """AdamW, or SGD with momentum. Both shrink weights apart from the gradient.

    ``moments`` has a row for the gradient's running mean and, for AdamW, one for its square's.
    """

    moments: np.ndarray
    steps: int = 0

    @classmethod
    def start(cls, solver: str, network: Network) -> "Optimizer":
        shape = (2 if solver == "adamw" else 1, len(network.parameters))
        return cls(np.zeros(shape, network.parameters.dtype))

    def step(self, network: Network, rate: float, weight_decay: float) -> None:
        self.steps += 1
        arrays = network.parameters, network.gradients, self.moments, network.n_weights
        kept = math.exp(-rate * weight_decay)
        if len(self.moments) == 2:
            adamw(*arrays, rate * debiasing(self.steps, SQUARE_MOMENTUM), kept, SQUARE_MOMENTUM)
        else:
            _sgd(*arrays, rate, kept)


def debiasing(steps: int, square_momentum: float) -> float:
    """The factor for AdamW's rate. Both means start at zero, and so fall short at first."""
    return math.sqrt(1 - square_momentum**steps) / (1 - MOMENTUM**steps)


def clip_norm(gradients: np.ndarray, max_norm: float) -> None:
    norm = math.sqrt(gradients @ gradients)
    if norm > max_norm:
        gradients *= max_norm / norm


# A dead unit's moments would decay into subnormal numbers, which are slow. This holds them above.
_FLOOR = np.float32(1e-20)


@kernel
def adamw(
    values: np.ndarray,
    gradients: np.ndarray,
    moments: np.ndarray,
    n: int,
    rate: float,
    kept: float,
    square_momentum: float,
) -> None:
    """The first ``n`` values are weights, of which the share ``kept`` survives decay."""
    for i in range(len(values)):
        gradient = gradients[i]
        mean = moments[0, i] + np.float32(1 - MOMENTUM) * (gradient - moments[0, i]) + _FLOOR
        square = moments[1, i]
        square += np.float32(1 - square_momentum) * (gradient * gradient - square) + _FLOOR
        moments[0, i], moments[1, i] = mean, square
        decayed = values[i] * np.float32(kept) if i < n else values[i]
        values[i] = decayed - np.float32(rate) * mean / math.sqrt(square)


@kernel
def _sgd(
    values: np.ndarray, gradients: np.ndarray, moments: np.ndarray, n: int, rate: float, kept: float
) -> None:
    for i in range(len(values)):
        moments[0, i] = np.float32(MOMENTUM) * moments[0, i] + gradients[i] + _FLOOR
        decayed = values[i] * np.float32(kept) if i < n else values[i]
        values[i] = decayed - np.float32(rate) * moments[0, i]
