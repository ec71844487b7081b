"""The tabular network as a classifier and a regressor: one for each fold, all stopped together."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import ClassVar, NamedTuple

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.regressor import TableRegressor
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Fold, Folds
from secondguess.learners.neural.tabular.monotone import SignBounds
from secondguess.learners.neural.tabular.network import (
    USUAL_SHARPNESS,
    FoldNetwork,
    Inputs,
    Network,
    NetworkStack,
    Parameters,
    Tape,
    fit_encoder,
    initial_parameters,
    predict,
)
from secondguess.learners.neural.training import adamw, debiasing
from secondguess.learners.score_losses import FoldLoss, LogLoss, ScoreLoss
from secondguess.learners.target_scale import scale_for
from secondguess.runtime.arrays import Floats, Indices, Mask, softmax
from secondguess.runtime.deadline import current_deadline, time_share
from secondguess.runtime.derived import derived
from secondguess.runtime.options import whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table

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
        bounds: SignBounds | None = None,
        decay: float = 1.0,
    ) -> None:
        self._bounds, self._decay = bounds, decay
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
        averaged = self._views(self._mean.copy())
        if self._bounds:  # A mean is within them, but for rounding.
            self._bounds.enforce(averaged)
        return averaged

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
            kept = 1 - rate * self._decay * _WEIGHT_DECAYS.get(name.partition("_")[0], 0.0)
            own_rate = debiased * _RATE_FACTORS.get(name, 1.0)
            adamw(*arrays, values.size, own_rate, kept, _SQUARE_MOMENTUM)
        if self._bounds:
            self._bounds.enforce(self._parameters)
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


# With more numeric columns, sines and minor components mostly help to memorise noise.
_FEW_NUMBERS = 16
_COMPONENT_LOG_GAIN = -2.0
# A small table is allowed the steps of one of this many rows.
_LEAST_ROWS = 3700
# Longer training is checked as often, since its best step may still come early.
_CHECKS, _USUAL_EPOCHS = 20, 24
# The held-out rows of each fold that choose the step.
_WATCHED_ROWS = 5000
# The rest of a time limit is for the held-out predictions and, in time order, for the last fit.
_TRAINING_SHARE, _TRAINING_SHARE_IN_TIME = 0.8, 0.55
# Training stops after this multiple of the best check, and this many more.
_PATIENCE = (1.3, 3)
# A column stands out above these multiples of the median norm and of the largest.
_OVER_MEDIAN, _OVER_LARGEST = 1.8, 0.1
# If at most this share of the columns do, the networks are tried again on those alone.
_FEW_COLUMNS = 0.25


class Architecture(NamedTuple):
    """``decay`` multiplies the usual weight decay."""

    hidden: tuple[int, ...]
    dropout: float
    sharpness: float
    decay: float


def _is_narrow(table: Table) -> bool:
    return bool(np.count_nonzero(~table.schema.is_nominal) <= _FEW_NUMBERS)


class _Checkpoint(NamedTuple):
    networks: list[FoldNetwork]
    loss: float
    n_steps: int


class _Run:
    """One fold's training, on the ``used`` columns or else on all."""

    def __init__(
        self,
        table: Table,
        weights: Floats,
        loss: FoldLoss,
        architecture: Architecture,
        directions: Indices | None,
        fold: Fold,
        seed: int,
        used: Mask | None,
    ) -> None:
        # A lone row has no others to be predicted from.
        rows = fold.train if len(fold.train) else fold.test
        training, random = table.take(rows), np.random.default_rng(seed)
        hidden, dropout, sharpness, decay = architecture
        self._encoder = fit_encoder(
            training, weights[rows], with_components=_is_narrow(table), directions=directions
        )
        inputs, baseline = self._encoder.apply(training), loss.baseline(rows)
        units = [*hidden, len(baseline)]
        parameters = initial_parameters(inputs, self._encoder.n_codes, units, sharpness, random)
        parameters[f"biases_{len(hidden)}"][:, 0] = baseline
        log_gains = parameters["log_gains"]
        log_gains[len(self._encoder.components) : inputs.numbers.shape[1]] += _COMPONENT_LOG_GAIN
        # Other rows may give other inputs, and then a choice among them does not carry over.
        if used is not None and len(used) == len(log_gains):
            log_gains[~used] = -np.inf
        bounds = None
        if directions is not None:
            bounds = SignBounds(parameters, self._encoder, directions)
            bounds.start(parameters)
        self._trainer = Trainer(
            parameters,
            inputs,
            lambda x, batch: loss.gradient(x, rows[batch]),
            dropout,
            random,
            bounds,
            decay,
        )
        self._loss, self._watched = loss, random.permutation(fold.test)[:_WATCHED_ROWS]
        self._held = self._encoder.apply(table.take(self._watched))

    def advance(self, n_steps: int) -> tuple[FoldNetwork, float]:
        """The network after more steps, and its loss on the watched rows."""
        self._trainer.advance(n_steps)
        parameters = self._trainer.averaged
        loss = self._loss.total(predict(parameters, self._held), self._watched)
        return FoldNetwork(self._encoder, parameters), loss


def fit_networks(
    table: Table,
    weights: Floats,
    loss: FoldLoss,
    folds: Folds,
    *,
    architecture: Architecture,
    max_epochs: int,
    negligible: float,
    n_jobs: int | None,
    random_state: Seed,
    directions: Indices | None = None,
) -> tuple[list[FoldNetwork], Floats, int]:
    """The networks, the outputs of the rows that the folds test (else zeros), and the steps.

    Folds in time order all lack the latest rows, so the model is then one more fit, on all rows.
    A fall of the loss by a ``negligible`` share is not worth more steps.
    """
    splits = list(folds)
    *seeds, last_seed = spawn_seeds(random_state, len(splits) + 1)
    n_rows = max(_LEAST_ROWS, *(len(fold.train) for fold in splits))
    n_checks = round(_CHECKS * max(max_epochs / _USUAL_EPOCHS, 1))
    at_once = max(math.ceil(max_epochs * n_rows / BATCH_ROWS / n_checks), 4)
    start = partial(_Run, table, weights, loss, architecture, directions)

    def train(columns: list[Mask] | list[None]) -> _Checkpoint:
        jobs = zip(splits, seeds, columns, strict=True)
        runs = list(in_threads(lambda job: start(*job), jobs, n_jobs))
        best, done = _Checkpoint([], math.inf, 0), 0
        for more in current_deadline().batches(n_checks * at_once, at_once):
            results = in_threads(methodcaller("advance", more), runs, n_jobs)
            networks, losses = zip(*results, strict=True)
            done += more
            if sum(losses) < (1 - negligible) * best.loss:
                best = _Checkpoint(list(networks), sum(losses), done)
            if done >= _PATIENCE[0] * best.n_steps + _PATIENCE[1] * at_once:
                break
        return best

    with time_share(_TRAINING_SHARE_IN_TIME if folds.forward else _TRAINING_SHARE) as deadline:
        best = train([None] * len(splits))
        columns = [_leading_columns(network) for network in best.networks]
        are_few = all(0 < used.sum() <= _FEW_COLUMNS * len(used) for used in columns)
        if are_few and deadline.left > deadline.spent / 2:
            best = min(best, train(columns), key=lambda checkpoint: checkpoint.loss)

    held_out = np.zeros((len(table), len(loss.baseline(splits[0].test))))
    for network, fold in zip(best.networks, splits, strict=True):
        held_out[fold.test] = network.outputs(table.take(fold.test))
    if not folds.forward:
        return best.networks, held_out, best.n_steps
    rows, used = folds.final_rows(), np.isfinite(best.networks[-1].parameters["log_gains"])
    run = start(Fold(rows, rows[:1]), last_seed, used)
    n_steps = math.ceil(best.n_steps * len(rows) / np.mean([len(fold.train) for fold in splits]))
    return [run.advance(n_steps)[0]], held_out, n_steps


def _leading_columns(network: FoldNetwork) -> Mask:
    norms = Network(network.parameters).column_norms()
    if not len(norms):
        return np.empty(0, bool)
    return norms > max(_OVER_MEDIAN * np.median(norms), _OVER_LARGEST * norms.max())


class FoldNetworks(CrossFittingModel):
    """The folds that give the held-out outputs also choose the steps, and are the model.

    The scaling, embeddings and gains follow RealMLP (Holzmüller et al. 2024). Options that are
    None go by the number of numeric columns.
    """

    _honours_monotone = True
    _rules: ClassVar = {"max_epochs": whole(1)}
    _upgrades: ClassVar = [
        Upgrade(
            "portfolio",
            add={"width": None, "n_layers": 2, "dropout": None, "sharpness": None, "decay": 1.0},
        )
    ]

    networks_: list[FoldNetwork]

    def __init__(
        self,
        *,
        max_epochs: int = _USUAL_EPOCHS,
        width: int | None = None,
        n_layers: int = 2,
        dropout: float | None = None,
        sharpness: float | None = None,
        decay: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.max_epochs = max_epochs
        self.width = width
        self.n_layers = n_layers
        self.dropout = dropout
        self.sharpness = sharpness
        self.decay = decay
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _architecture(self, table: Table) -> Architecture:
        """The last of several layers is half as wide."""
        width, dropout, sharpness = (
            (128, 0.05, USUAL_SHARPNESS) if _is_narrow(table) else (256, 0.2, 0.0)
        )
        width = self.width or width
        return Architecture(
            (width,) * (self.n_layers - 1) + (width // min(self.n_layers, 2),),
            dropout if self.dropout is None else self.dropout,
            sharpness if self.sharpness is None else self.sharpness,
            self.decay,
        )

    def _train(
        self, examples: Examples, folds: Folds, loss: FoldLoss, negligible: float = 0
    ) -> Floats:
        """Gives the held-out scores."""
        weights = examples.weights / examples.weights.mean()
        self.networks_, held_out, self.n_steps_ = fit_networks(
            examples.table,
            weights,
            loss,
            folds,
            architecture=self._architecture(examples.table),
            max_epochs=self.max_epochs,
            negligible=negligible,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            directions=examples.directions if examples.constraints else None,
        )
        return held_out

    @derived("networks_")
    def _stack(self) -> NetworkStack:
        # BLAS rounds a row differently in different batches, which single precision would show.
        return NetworkStack(self.networks_, np.float64)

    def _scores(self, table: Table) -> Floats:
        return self._stack.outputs(table)

    def _describe(self) -> str:
        return f"The mean of {len(self.networks_)} networks, of {self.n_steps_:,} steps each."


class TabularNetwork(FoldNetworks, TableClassifier):
    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        loss = LogLoss.of(examples)
        return softmax(self._train(examples, folds, loss)) * folds.tested[:, None]

    def _proba(self, table: Table) -> Floats:
        return softmax(self._scores(table))


# On a noisy target the loss creeps down for a long time, by shares smaller than this.
_NEGLIGIBLE = 1e-3


class TabularNetworkRegressor(FoldNetworks, TableRegressor):
    def __init__(
        self,
        *,
        loss: str | float = "squared",
        log_scale: bool = False,
        max_epochs: int = _USUAL_EPOCHS,
        width: int | None = None,
        n_layers: int = 2,
        dropout: float | None = None,
        sharpness: float | None = None,
        decay: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            max_epochs=max_epochs,
            width=width,
            n_layers=n_layers,
            dropout=dropout,
            sharpness=sharpness,
            decay=decay,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.loss = loss
        self.log_scale = log_scale

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        loss = ScoreLoss.of(examples, self._loss, self.scale_)
        scores = self._train(examples, folds, loss, _NEGLIGIBLE)
        return self.scale_.predictions(scores) * folds.tested[:, None]

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.predictions(self._scores(table)[:, 0])
