"""AdamW at a constant rate, with a running mean of the weights, so that it can stop at any step."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from secondguess.learners.neural.optimizers import adamw, debiasing
from secondguess.learners.neural.tabular.inputs import Inputs
from secondguess.learners.neural.tabular.network import Network, Parameters, Tape
from secondguess.runtime.arrays import Indices

# From the outputs for these rows, the gradient of the rows' mean loss.
LossGradient = Callable[[np.ndarray, Indices], np.ndarray]

BATCH_ROWS = 128
_RATE, _WARM_UP_STEPS = 0.006, 30
# Quick gains over a slow first layer turn whole columns up or down before noise is memorised.
_RATE_FACTORS = {"log_gains": 15.0, "embeddings": 3.0, "weights_0": 0.3}
# By the first word of a parameter's name.
_WEIGHT_DECAYS = {"weights": 0.2, "mixes": 0.2, "embeddings": 0.6}
_SQUARE_MOMENTUM = 0.95
# The running mean reaches back over this share of the steps so far.
_AVERAGED_SHARE = 0.15
# The mean changes slowly, so it is brought up to date only this often.
_SLOW_STEPS = 4
_MASK_OFFSETS = 2**15


class Trainer:
    """Trains one network. ``averaged`` gives the parameters to predict with."""

    def __init__(
        self,
        parameters: Parameters,
        inputs: Inputs,
        loss_gradient: LossGradient,
        dropout: float,
        random: np.random.Generator,
    ) -> None:
        self._inputs, self._loss_gradient, self._random = inputs, loss_gradient, random
        self._shapes = {name: array.shape for name, array in parameters.items()}
        self._values = np.concatenate([x.ravel() for x in parameters.values()], dtype=np.float32)
        self._mean = self._values.copy()
        # Dropped columns stay out of the arithmetic, where -inf would give NaN.
        self._is_live = np.isfinite(self._values)
        self._parameters = self._views(self._values)
        self._network = Network(self._parameters)
        self._gradients = self._views(np.zeros_like(self._values))
        self._moments = {name: np.zeros((2, x.size), np.float32) for name, x in parameters.items()}
        # Drawing a mask costs as much as a layer, so masks are windows on one long draw.
        widest = max(len(x) for name, x in parameters.items() if name.startswith("biases"))
        kept = random.random(widest * BATCH_ROWS + _MASK_OFFSETS) >= dropout
        self._masks = (kept / (1 - dropout)).astype(np.float32)
        self._batches, self._steps = self._shuffled_batches(), 0

    @property
    def averaged(self) -> Parameters:
        return {name: array.copy() for name, array in self._views(self._mean).items()}

    def advance(self, n_steps: int) -> None:
        for _ in range(n_steps):
            rows, tape = next(self._batches), Tape()
            batch = self._inputs.take(rows)
            outputs = self._network.forward(batch, tape, self._mask)
            self._network.backward(batch, tape, self._loss_gradient(outputs, rows), self._gradients)
            self._update()

    def _update(self) -> None:
        self._steps += 1
        rate = _RATE * min(self._steps / _WARM_UP_STEPS, 1)
        debiased = rate * debiasing(self._steps, _SQUARE_MOMENTUM)
        for name, values in self._parameters.items():
            arrays = values.ravel(), self._gradients[name].ravel(), self._moments[name]
            kept = 1 - rate * _WEIGHT_DECAYS.get(name.partition("_")[0], 0.0)
            own_rate = debiased * _RATE_FACTORS.get(name, 1.0)
            adamw(*arrays, values.size, own_rate, kept, _SQUARE_MOMENTUM)
        if self._steps % _SLOW_STEPS == 0:
            share = min(1.0, _SLOW_STEPS / (_AVERAGED_SHARE * self._steps))
            change = np.zeros_like(self._mean)
            self._mean += share * np.subtract(self._values, self._mean, change, where=self._is_live)

    def _shuffled_batches(self) -> Iterator[Indices]:
        n_rows = len(self._inputs.numbers)
        while True:
            order = self._random.permutation(n_rows)
            yield from np.array_split(order, math.ceil(n_rows / BATCH_ROWS))

    def _mask(self, shape: tuple[int, ...]) -> np.ndarray:
        start = self._random.integers(_MASK_OFFSETS)
        return self._masks[start : start + math.prod(shape)].reshape(shape)

    def _views(self, flat: np.ndarray) -> Parameters:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}
