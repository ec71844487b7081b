"""Recurrent cells, and backpropagation through time.

Inside a cell, arrays have the shape (units, sequences), so that each gate is one contiguous block.
"""

from typing import Any, NamedTuple

import numpy as np

from secondguess.learners.neural.layers import Dense, Layer, draw_weights, squash
from secondguess.runtime.kernels import kernel


class Steps(NamedTuple):
    """A batch of sequences, aligned at their ends.

    ``inputs`` has the shape (steps, sequences, inputs), and ``starts`` gives each one's first step.
    """

    inputs: np.ndarray
    starts: np.ndarray


class Cell(Layer):
    """Reads Steps, and gives each sequence's last state. A state is zero until its first step.

    The first two parameters are the inputs' weights and the thresholds. A subclass does the rest.
    """

    def __init__(self, n_state: int) -> None:
        self._n_state = n_state

    def _step(self, potentials: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, Any]:
        """From the inputs' Σwx − θ and the last state: the next one, and a memo for going back."""
        raise NotImplementedError

    def _step_back(self, gradient: np.ndarray, memo: Any) -> tuple[np.ndarray, np.ndarray]:
        """From the next state's gradient, those of ``_step``'s arguments. Adds to ``gradients``."""
        raise NotImplementedError

    def initialize(self, random: np.random.Generator) -> None:
        draw_weights(self.parameters[0], 0.5 / max(self.shapes[0][1], 1), random)

    def forward(self, inputs: Steps, random: np.random.Generator | None) -> np.ndarray:
        weights, thresholds = self.parameters[:2]
        n_sequences, last_start = len(inputs.starts), inputs.starts.max()
        state = np.zeros((self._n_state, n_sequences), weights.dtype)
        # Repeated, since broadcasting over short rows is slow.
        thresholds = np.repeat(thresholds[:, None], n_sequences, axis=1)
        self._steps, self._memos = inputs, []
        for time, step in enumerate(inputs.inputs):
            potentials = np.dot(weights, step.T)
            potentials -= thresholds
            state, memo = self._step(potentials, state)
            if time < last_start:
                state = state * (time >= inputs.starts)
            if random is not None:
                self._memos.append(memo)
        return np.ascontiguousarray(state.T)

    def backward(self, gradient: np.ndarray) -> None:
        for total in self.gradients:
            total.fill(0)
        inputs, starts = self._steps
        gradient, last_start = np.ascontiguousarray(gradient.T), starts.max()
        all_steps = np.zeros((len(self.gradients[1]), len(starts)), gradient.dtype)
        for time in reversed(range(len(inputs))):
            if time < last_start:
                gradient *= time >= starts
            at_potentials, gradient = self._step_back(gradient, self._memos[time])
            self.gradients[0] += np.dot(at_potentials, inputs[time])
            all_steps += at_potentials
            _drop_vanished(gradient)
        self.gradients[1] -= all_steps.sum(axis=1)


class Elman(Cell):
    """The hidden layer feeds back: h ← tanh(Wx − θ + Uh)."""

    def __init__(self, n_inputs: int, n_units: int) -> None:
        super().__init__(n_units)
        self.shapes = ((n_units, n_inputs), (n_units,), (n_units, n_units))

    def initialize(self, random: np.random.Generator) -> None:
        super().initialize(random)
        # A rotation neither grows nor shrinks what it carries, and small inputs keep tanh linear.
        self.parameters[0] *= 0.3
        self.parameters[2][...] = np.linalg.qr(random.standard_normal(self.shapes[2]))[0]

    def _step(self, potentials: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, Any]:
        potentials += np.dot(self.parameters[2], state)
        hidden = np.tanh(potentials, out=potentials)
        return hidden, (state, hidden)

    def _step_back(self, gradient: np.ndarray, memo: Any) -> tuple[np.ndarray, np.ndarray]:
        state, hidden = memo
        gradient *= 1 - hidden * hidden
        self.gradients[2] += np.dot(gradient, state.T)
        return gradient, np.dot(self.parameters[2].T, gradient)


class Jordan(Cell):
    """The output feeds back: y ← V tanh(Wx − θ + Uy) − φ. So this cell holds its output layer."""

    def __init__(self, n_inputs: int, n_units: int, n_outputs: int) -> None:
        super().__init__(n_outputs)
        hidden = ((n_units, n_inputs), (n_units,), (n_units, n_outputs))
        self.shapes = (*hidden, (n_outputs, n_units), (n_outputs,))

    def initialize(self, random: np.random.Generator) -> None:
        super().initialize(random)
        feedback, output = self.parameters[2:4]
        draw_weights(feedback, 0.1 / self._n_state, random)
        # So that at first the loop hands most of each output on to the next step.
        output[...] = 0.9 * np.linalg.pinv(feedback)

    def _step(self, potentials: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, Any]:
        feedback, output, thresholds = self.parameters[2:]
        potentials += np.dot(feedback, state)
        hidden = np.tanh(potentials, out=potentials)
        return np.dot(output, hidden) - thresholds[:, None], (state, hidden)

    def _step_back(self, gradient: np.ndarray, memo: Any) -> tuple[np.ndarray, np.ndarray]:
        (state, hidden), (feedback, output) = memo, self.parameters[2:4]
        self.gradients[3] += np.dot(gradient, hidden.T)
        self.gradients[4] -= gradient.sum(axis=1)
        at_potentials = np.dot(output.T, gradient) * (1 - hidden * hidden)
        self.gradients[2] += np.dot(at_potentials, state.T)
        return at_potentials, np.dot(feedback.T, at_potentials)


class GRU(Cell):
    """A gated recurrent unit. With a = Wx − θ and b = Uh, each in three blocks:

    reset = σ(a₁ + b₁),  keep = σ(a₂ + b₂),  h ← keep·h + (1 − keep)·tanh(a₃ + reset·b₃)
    """

    def __init__(self, n_inputs: int, n_units: int, memory: int) -> None:
        super().__init__(n_units)
        self._memory = memory
        self.shapes = ((3 * n_units, n_inputs), (3 * n_units,), (3 * n_units, n_units))

    def initialize(self, random: np.random.Generator) -> None:
        super().initialize(random)
        n = self._n_state
        draw_weights(self.parameters[2], 0.5 / n, random)
        # The units start out keeping things for one step to a whole sequence.
        self.parameters[1][n : 2 * n] = -np.linspace(-1, np.log(self._memory + 1), n)

    def _step(self, potentials: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, Any]:
        n = self._n_state
        recalled = np.dot(self.parameters[2], state)
        gates, candidate = potentials[: 2 * n], potentials[2 * n :]
        gates += recalled[: 2 * n]
        squash(gates)
        candidate += gates[:n] * recalled[2 * n :]
        np.tanh(candidate, out=candidate)
        return candidate + gates[n:] * (state - candidate), (state, potentials, recalled)

    def _step_back(self, gradient: np.ndarray, memo: Any) -> tuple[np.ndarray, np.ndarray]:
        state, blocks, recalled = memo
        _through_gates(gradient, state, blocks, recalled)
        self.gradients[2] += np.dot(recalled, state.T)
        gradient += np.dot(self.parameters[2].T, recalled)
        return blocks, gradient


@kernel
def _through_gates(
    gradient: np.ndarray, state: np.ndarray, blocks: np.ndarray, recalled: np.ndarray
) -> None:
    """Turn a GRU's gates and candidate into a's gradient, and b into b's, in place.

    ``gradient`` becomes the part that passes straight to the last state.
    """
    n, one = gradient.size, np.float32(1)
    at_state, before = gradient.reshape(n), state.reshape(n)
    a, b = blocks.reshape(3, n), recalled.reshape(3, n)
    for i in range(n):
        reset, keep, candidate = a[0, i], a[1, i], a[2, i]
        at_candidate = at_state[i] * (one - keep) * (one - candidate * candidate)
        a[0, i] = b[0, i] = at_candidate * b[2, i] * reset * (one - reset)
        a[1, i] = b[1, i] = at_state[i] * (before[i] - candidate) * keep * (one - keep)
        a[2, i], b[2, i] = at_candidate, at_candidate * reset
        at_state[i] *= keep


@kernel
def _drop_vanished(gradient: np.ndarray) -> None:
    """Over many steps a gradient would fade into subnormal numbers, which are slow."""
    flat = gradient.reshape(gradient.size)
    for i in range(len(flat)):
        flat[i] = 0 if abs(flat[i]) < 1e-20 else flat[i]


def recurrent_layers(
    cell: str, n_inputs: int, n_units: int, n_outputs: int, longest: int
) -> list[Layer]:
    """A whole network, for sequences of up to ``longest`` steps."""
    if cell == "jordan":
        return [Jordan(n_inputs, n_units, n_outputs)]
    first = GRU(n_inputs, n_units, longest) if cell == "gru" else Elman(n_inputs, n_units)
    return [first, Dense(n_units, n_outputs)]
