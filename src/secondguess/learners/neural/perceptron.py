"""The single-layer perceptron."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.learners.descriptions import strongest_terms
from secondguess.learners.neural.coding import TableLayer, fit_coding
from secondguess.learners.neural.estimator import (
    AUTO,
    chosen,
    epochs_for,
    public_fit,
    relative,
    usual_batch_size,
)
from secondguess.learners.neural.layers import ACTIVATIONS, DeltaRule, Network
from secondguess.learners.neural.training import Optimizer, Plan, TrainingRun, outputs_of, train
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.examples import Examples
from secondguess.table.table import Table

MIN_EPOCHS = 20
MIN_STEPS = 500
# The steeper an activation, the lower the rate that it can bear.
_RATES = {"logistic": 16.0, "ramp": 2.0, "gaussian": 2.0, "relu": 0.2}


class PerceptronClassifier(TableClassifier):
    """One layer with a neuron for each class, which computes g(Σwx − θ).

    Numbers are standardised, categorical columns are one-hot coded, and missing values are filled
    and marked. The prediction is the class whose neuron has the highest output. Of all epochs, the
    one with the least error on the training rows is kept.

    Parameters
    ----------
    activation : {"step", "ramp", "logistic", "tanh", "gaussian", "relu"}
        "step" learns by the perceptron rule, Δw = η(t − y)x. The others learn by the delta
        rule, which also multiplies by the activation's slope.
    learning_rate_init : float or "auto"
        The highest η; it falls to zero at ``max_iter``. "auto" is lower for more columns.
    batch_size, max_iter : int or "auto"
        The rows whose changes are averaged in a step, and the most epochs.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        The seed of the starting weights and of the rows' order.

    Attributes
    ----------
    loss_curve_ : list of float
        Half the squared error of a row's outputs, as a mean over each epoch.
    n_iter_, best_iter_ : int
        The number of epochs run, and the one (from 1) that was kept.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "activation": one_of(*ACTIVATIONS),
        "learning_rate_init": number(above=0) | AUTO,
        "batch_size": whole(1) | AUTO,
        "max_iter": whole(1) | AUTO,
    }

    def __init__(
        self,
        *,
        activation: str = "step",
        learning_rate_init: float | str = "auto",
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
    ) -> None:
        self.activation = activation
        self.learning_rate_init = learning_rate_init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.random_state = random_state

    @public_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Learn from a table. Long training shows its progress on a terminal."""
        return super().fit(X, y, sample_weight, groups=groups, time=time, gap=gap)

    def _fit(self, examples: Examples) -> None:
        random, rows = random_generator(self.random_state), np.arange(len(examples))
        weights = relative(examples.weights)
        self.activation_ = self.activation
        self.coding_ = fit_coding(examples.table, weights, "standard", math.inf)
        inputs = self.coding_.apply(examples.table)
        network = self._network().initialized(random)
        network.parameters *= 0.1
        network.layers[0].parameters[1][:] = _starting_thresholds(self.activation, examples)

        # Judged on its own training rows, which makes this Gallant's pocket algorithm.
        run = TrainingRun(network, Optimizer.start("sgd", network), rows, rows)
        loss = DeltaRule(examples.y, weights, self.activation)
        history = train([run], inputs, loss, self._plan(len(rows)), random)
        self.parameters_ = network.parameters
        self.loss_curve_, self.n_iter_ = history.training, len(history.training)
        self.best_iter_ = history.best_epoch
        self.sharpness_ = _fit_temperature(self._class_scores(examples.table), examples)

    def _plan(self, n_rows: int) -> Plan:
        batch_size = int(chosen(self.batch_size, usual_batch_size(n_rows)))
        epochs = max(MIN_EPOCHS, epochs_for(MIN_STEPS, n_rows, batch_size))
        # A step moves a potential in proportion to the row's squared length.
        rate = _RATES.get(self.activation, 1.0) / (len(self.schema_) + 1)
        rate = float(chosen(self.learning_rate_init, rate))
        return Plan(int(chosen(self.max_iter, epochs)), batch_size, rate)

    def _network(self, parameters: np.ndarray | None = None) -> Network:
        return Network([TableLayer(self.coding_, len(self.target_.values))], parameters)

    def _class_scores(self, table: Table) -> Floats:
        """Scores in the order of the neurons' outputs, which also settle their ties."""
        network = self._network(self.parameters_.astype(np.float64))
        potentials = outputs_of(network, self.coding_.apply(table), np.arange(len(table)))
        return -np.abs(potentials) if self.activation_ == "gaussian" else potentials

    def _proba(self, table: Table) -> Floats:
        return softmax(self.sharpness_ * self._class_scores(table), axis=1)

    def _is_sound(self) -> bool:
        size = (len(self.coding_.sources) + 1) * len(self.target_.values)
        return self.parameters_.shape == (size,)

    def _describe(self) -> str:
        weights, thresholds = self._network(self.parameters_).layers[0].parameters
        rule = "perceptron" if self.activation_ == "step" else "delta"
        lines = [
            f"A perceptron with a {self.activation_} neuron for each class, trained by the {rule} "
            f"rule for {counted(self.n_iter_, 'epoch')}.",
            f"Each gives {self.activation_}(Σwx − θ). A number enters as standard deviations above "
            "its mean, and a category as 1 or 0.",
        ]
        for label in np.flatnonzero(self.seen_classes_):
            lines += [
                "",
                f"{self.target_.values[label]}: threshold θ = {thresholds[label]:.3f}",
                *strongest_terms(self.coding_.design.names, weights[:, label], 30),
            ]
        return "\n".join(lines)


def _starting_thresholds(activation: str, examples: Examples) -> Floats:
    """Those at which each neuron gives its mean target.

    From anywhere else, the first steps drive a rare class's neuron to where it has no slope.
    """
    potentials = np.linspace(-4, 4, 801, dtype=np.float32)
    outputs = potentials[None].copy()
    ACTIVATIONS[activation](outputs, np.empty_like(outputs))
    shares = (examples.class_totals / examples.weights.sum()).clip(0.05, 0.95)
    rising = slice(outputs.argmax() + 1)
    means = 2 * shares - 1 if activation == "tanh" else shares
    return -np.interp(means, outputs[0, rising], potentials[rising])


def _fit_temperature(scores: Floats, examples: Examples) -> float:
    """The factor that makes the scores' softmax fit the classes best. It changes no prediction."""
    spread = scores.std() or 1.0
    # As if one more row had no clear class, so that separable rows give no certainty.
    smoothing = 1 / (len(examples) + 1)
    targets = np.full(scores.shape, smoothing / examples.n_classes)
    targets[np.arange(len(examples)), examples.y] += 1 - smoothing
    targets *= relative(examples.weights)[:, None]

    def loss(log_factor: float) -> float:
        return -np.vdot(targets, log_softmax(math.exp(log_factor) / spread * scores, axis=1))

    best = minimize_scalar(loss, bounds=(-5, 6), method="bounded", options={"xatol": 0.02})
    return float(math.exp(best.x) / spread)
