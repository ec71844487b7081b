"""A recurrent network, learned across all series, that forecasts the whole horizon at once.

It reads a cycle at each of its steps, which is quick and lines the seasons up. A ridge regression
leads from the window straight to the forecast, and the cells learn what that leaves.
"""

from dataclasses import dataclass

import numpy as np

from secondguess.learners.neural.cells import Steps, recurrent_layers
from secondguess.learners.neural.estimator import epochs_for
from secondguess.learners.neural.layers import Network
from secondguess.learners.neural.training import Optimizer, Plan, TrainingRun, outputs_of, train
from secondguess.learners.series.windows import Windows, loss_widths
from secondguess.runtime.arrays import Floats, Indices

MOST_UNITS = 32
# Overlapping windows are soon learned by heart, so training is short and weights decay fast.
EPOCHS, LEARNING_RATE, WEIGHT_DECAY = 4, 0.005, 1.5
FEWEST_STEPS, MOST_EPOCHS = 300, 20
_PENALTIES = np.logspace(-4, 2, 7)
_BLOCKS = 4


@dataclass(frozen=True, eq=False)
class _Patches:
    """Of shape (steps, windows, inputs)."""

    inputs: np.ndarray

    def __len__(self) -> int:
        return self.inputs.shape[1]

    def take(self, rows: Indices) -> Steps:
        return Steps(self.inputs[:, rows], np.zeros(len(rows), np.intp))


@dataclass(frozen=True, eq=False)
class _HuberError:
    """As ``SquaredError``, but an error beyond a row's width costs only in proportion."""

    targets: Floats
    widths: Floats
    weights: Floats

    def __call__(self, outputs: np.ndarray, rows: Indices) -> float:
        errors, widths = np.nan_to_num(outputs - self.targets[rows]), self.widths[rows, None]
        within = errors.clip(-widths, widths)
        slopes = within / (widths.clip(max=1) * outputs.shape[1])
        outputs[...] = slopes / len(rows)
        return float(np.vdot(slopes, errors - within / 2))


class RecurrentNetwork:
    def __init__(
        self, cell: str, windows: Windows, futures: Floats, random: np.random.Generator
    ) -> None:
        futures = futures - windows.first_guess
        self._shortcut = _fit_shortcut(windows, futures)
        left = futures - _linear_inputs(windows) @ self._shortcut
        patches, n_rows = _patches(windows), len(windows)
        size = int(np.clip(np.sqrt(n_rows) / 2, 8, MOST_UNITS))
        n_steps, _, n_inputs = patches.inputs.shape
        layers = recurrent_layers(cell, n_inputs, size, windows.horizon, n_steps)
        self._network = Network(layers).initialized(random)
        # It starts from the shortcut, and so cannot do much worse on few windows.
        layers[-1].parameters[-2][...] *= 0.1
        batch_size = int(np.clip(2 * np.sqrt(n_rows), 32, 256))
        epochs = int(np.clip(epochs_for(FEWEST_STEPS, n_rows, batch_size), EPOCHS, MOST_EPOCHS))
        plan = Plan(epochs, batch_size, LEARNING_RATE, weight_decay=WEIGHT_DECAY, max_norm=1.0)
        optimizer, rows = Optimizer.start("adamw", self._network), np.arange(n_rows)
        loss = _HuberError(left, loss_widths(windows.is_intermittent), np.ones(n_rows))
        train([TrainingRun(self._network, optimizer, rows, rows[:0])], patches, loss, plan, random)

    def forecast(self, windows: Windows) -> Floats:
        outputs = outputs_of(self._network, _patches(windows), np.arange(len(windows)))
        return windows.first_guess + _linear_inputs(windows) @ self._shortcut + outputs


def _patches(windows: Windows) -> _Patches:
    """Without a season, the cells read four steps at a time."""
    length, width = windows.values.shape[1], windows.period if windows.period > 1 else 4
    columns = np.concatenate(
        [(windows.adjusted - windows.smoothed_level[:, None])[..., None], windows.inputs], axis=2
    )
    columns = np.pad(columns, ((0, 0), (-length % width, 0), (0, 0)), constant_values=np.nan)
    patches = columns.reshape(len(windows), columns.shape[1] // width, -1)
    summary = np.repeat(windows.summary[:, None], patches.shape[1], axis=1)
    inputs = np.arcsinh(np.concatenate([np.nan_to_num(patches), summary], axis=2))
    return _Patches(np.ascontiguousarray(inputs.transpose(1, 0, 2), np.float32))


def _linear_inputs(windows: Windows) -> Floats:
    """The adjusted window, its profile and the other inputs' last steps."""
    values = np.nan_to_num(windows.adjusted - windows.smoothed_level[:, None])
    inputs = np.nan_to_num(windows.inputs[:, -12:])
    parts = [values, windows.profile, inputs.reshape(len(windows), -1)]
    return np.hstack([*parts, np.ones((len(windows), 1))])


def _fit_shortcut(windows: Windows, futures: Floats) -> Floats:
    """Weights with a column for each step ahead.

    Neighbouring windows share nearly all their steps, so whole blocks choose the penalty.
    """
    inputs, targets = _linear_inputs(windows), np.nan_to_num(futures)
    # A wild stretch would otherwise decide a sum of squares.
    sizes = np.maximum(np.abs(targets).mean(axis=1), np.abs(inputs).mean(axis=1)).clip(min=1)
    weights = (~np.isnan(futures)).mean(axis=1) / np.where(windows.is_intermittent, 1, sizes)
    inputs, targets = inputs * weights[:, None], targets * weights[:, None]
    gram, moments = inputs.T @ inputs, inputs.T @ targets
    penalties, losses = _PENALTIES * len(inputs), np.zeros(len(_PENALTIES))
    for x, y in zip(np.array_split(inputs, _BLOCKS), np.array_split(targets, _BLOCKS), strict=True):
        values, vectors = np.linalg.eigh(gram - x.T @ x)
        turned, rest = x @ vectors, vectors.T @ (moments - x.T @ y)
        losses += [np.abs(turned / (values + penalty) @ rest - y).sum() for penalty in penalties]
    return np.linalg.solve(gram + penalties[losses.argmin()] * np.eye(len(gram)), moments)
