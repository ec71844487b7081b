"""AdamW at a constant rate, with a running mean of the weights, so that it can stop at any step."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from secondguess.learners.neural.tabular.inputs import Inputs
from secondguess.learners.neural.tabular.network import Network, Parameters, Tape
from secondguess.runtime.arrays import Indices

# From the outputs for these rows, the gradient of the rows' mean loss.
LossGradient = Callable[[np.ndarray, Indices], np.ndarray]

BATCH_ROWS = 128
_RATE, _WARM_UP_STEPS, _WEIGHT_DECAY = 0.006, 30, 0.2
# Quick gains over a slow first layer turn whole columns up or down before noise is memorised.
_RATE_FACTORS = {"log_gains": 15.0, "embeddings": 3.0, "weights_0": 0.3}
_DECAYED = ("weights", "mixes", "embeddings")
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.95
# The running mean reaches back over this share of the steps so far.
_AVERAGED_SHARE = 0.15
# Decay and averaging are slow changes, so they are applied only this often.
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
        self._gradient, self._momentum, self._squares, self._rates, self._decays = np.zeros(
            (5, len(self._values)), np.float32
        )
        rates, decays = self._views(self._rates), self._views(self._decays)
        for name in parameters:
            rates[name][...] = _RATE_FACTORS.get(name, 1.0)
            decays[name][...] = _WEIGHT_DECAY * name.startswith(_DECAYED)
        decays["embeddings"] *= _RATE_FACTORS["embeddings"]
        # Dropped columns stay out of the arithmetic, where -inf would give NaN.
        self._is_live = np.isfinite(self._values)
        self._network, self._gradients = (
            Network(self._views(self._values)),
            self._views(self._gradient),
        )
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
        steps, gradient = self._steps, self._gradient
        rate = _RATE * min(steps / _WARM_UP_STEPS, 1)
        gradient += 1e-12  # A dead unit's moments would decay into slow subnormal numbers.
        self._momentum *= _MOMENTUM
        self._momentum += gradient
        self._squares *= _SQUARE_MOMENTUM
        self._squares += np.square(gradient, out=gradient)
        # The moments are decayed sums, which these turn into means.
        n_summed = (1 - _MOMENTUM**steps) / (1 - _MOMENTUM)
        n_squared = (1 - _SQUARE_MOMENTUM**steps) / (1 - _SQUARE_MOMENTUM)
        change = np.sqrt(self._squares, out=gradient)
        change += 1e-8
        np.divide(self._momentum, change, out=change)
        change *= self._rates
        change *= rate * math.sqrt(n_squared) / n_summed
        self._values -= change
        if steps % _SLOW_STEPS == 0:
            self._values *= 1 - _SLOW_STEPS * rate * self._decays
            share = min(1.0, _SLOW_STEPS / (_AVERAGED_SHARE * steps))
            change.fill(0)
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
