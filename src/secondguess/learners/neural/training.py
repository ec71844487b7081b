"""The optimisers, their schedules and the training loop.

Several networks train side by side, each with its own rows held out. They stop together, on the
loss over all held-out rows, which on a small table is far steadier than any one network's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from secondguess.learners.neural.layers import Network, TrainingLoss
from secondguess.runtime.arrays import Indices, batch_slices
from secondguess.runtime.errors import OptionError
from secondguess.runtime.kernels import kernel
from secondguess.runtime.progress import epoch_bar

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


# Outside training, rows pass through a network this many at a time, which bounds the memory.
CHUNK = 512
# An untrained network's loss is about 1. No run that will recover gets near this.
DIVERGED_LOSS = 1e4
MIN_IMPROVEMENT = 1e-4


class Inputs(Protocol):
    def __len__(self) -> int: ...

    def take(self, rows: Indices) -> Any:
        """What a network's first layer takes for these rows."""


@dataclass(frozen=True)
class Plan:
    """How to train. ``patience`` counts epochs without a better held-out loss."""

    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str = "cosine"
    weight_decay: float = 0.0
    patience: float = math.inf
    max_norm: float | None = None


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """A network with its optimiser, the rows it learns from and its validation rows."""

    network: Network
    optimizer: Optimizer
    rows: Indices
    held_out: Indices


@dataclass(eq=False)
class History:
    """The mean loss in each epoch, and the epoch (from 1) whose parameters were kept."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best_epoch: int = 0


def train(
    runs: Sequence[TrainingRun],
    inputs: Inputs,
    loss: TrainingLoss,
    plan: Plan,
    random: np.random.Generator,
) -> History:
    """Train networks in place. If rows are held out, leave them as in their best epoch.

    An epoch is judged and kept as the mean of its steps' parameters, which is free of their noise.
    """
    history, lowest = History(), math.inf
    best: Sequence[np.ndarray] = []
    training_weight = sum(loss.weights[run.rows].sum() for run in runs)
    held_weight = sum(loss.weights[run.held_out].sum() for run in runs)
    with np.errstate(all="ignore"), epoch_bar(plan.epochs) as show:
        for epoch in range(plan.epochs):
            results = [_run_epoch(one, inputs, loss, plan, epoch, random) for one in runs]
            totals, means = zip(*results, strict=True)
            history.training.append(float(sum(totals) / training_weight))
            _check_divergence(runs, history.training[-1], epoch + 1, plan)
            show(history.training[-1])
            if not held_weight:
                history.best_epoch = epoch + 1
                continue
            total = sum(map(partial(_held_out_loss, inputs, loss), runs, means))
            history.validation.append(float(total / held_weight))
            if history.validation[-1] < lowest * (1 - MIN_IMPROVEMENT):
                lowest, history.best_epoch, best = history.validation[-1], epoch + 1, means
            if lowest == 0 or epoch + 1 - history.best_epoch >= plan.patience:
                break
        for run, parameters in zip(runs, best, strict=False):
            run.network.parameters[:] = parameters
        # No epoch's loss has seen what the very last step did.
        for run in runs:
            rows = run.rows[: plan.batch_size]
            total = loss(outputs_of(run.network, inputs, rows), rows)
            _check_divergence(runs, total / len(run.rows), len(history.training), plan)
    return history


def _held_out_loss(
    inputs: Inputs, loss: TrainingLoss, run: TrainingRun, parameters: np.ndarray
) -> float:
    network, rows = run.network, run.held_out
    own = network.parameters.copy()
    network.parameters[:] = parameters
    total = loss(outputs_of(network, inputs, rows), rows)
    network.parameters[:] = own
    return total


def outputs_of(network: Network, inputs: Inputs, rows: Indices) -> np.ndarray:
    chunks = (rows[part] for part in batch_slices(len(rows), CHUNK))
    return np.concatenate([network.forward(inputs.take(chunk)) for chunk in chunks])


def _run_epoch(
    run: TrainingRun,
    inputs: Inputs,
    loss: TrainingLoss,
    plan: Plan,
    epoch: int,
    random: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The total loss, and the mean of the parameters."""
    network, schedule = run.network, SCHEDULES[plan.schedule]
    order = random.permutation(run.rows)
    n_batches = math.ceil(len(order) / plan.batch_size)
    total, summed = 0.0, np.zeros_like(network.parameters)
    for batch in range(n_batches):
        # Batches of equal size: a last one of a few rows would take a full step on their noise.
        rows = order[batch * len(order) // n_batches : (batch + 1) * len(order) // n_batches]
        outputs = network.forward(inputs.take(rows), random)
        total += loss(outputs, rows)
        network.backward(outputs)
        if plan.max_norm is not None:
            clip_norm(network.gradients, plan.max_norm)
        done = (epoch + (batch + 0.5) / n_batches) / plan.epochs
        run.optimizer.step(network, plan.learning_rate * schedule(done), plan.weight_decay)
        summed += network.parameters
    return total, summed / n_batches


def _check_divergence(runs: Sequence[TrainingRun], last: float, epoch: int, plan: Plan) -> None:
    if last < DIVERGED_LOSS and all(np.isfinite(t.network.parameters).all() for t in runs):
        return
    raise OptionError(
        f"Training diverged in epoch {epoch}: the loss "
        f"{f'rose to {last:.3g}' if DIVERGED_LOSS <= last < math.inf else 'overflowed'}. "
        f"Lower learning_rate_init from {plan.learning_rate:g}, by ten times or more."
    )
