"""What the multi-layer perceptron does for any kind of target, whole or incrementally."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.model import TableModel
from secondguess.core.splitting.folds import inner_folds
from secondguess.learners.descriptions import shortened
from secondguess.learners.neural.coding import (
    GainedTableLayer,
    InputCoding,
    column_gains,
    fit_coding,
    widened,
)
from secondguess.learners.neural.estimator import (
    AUTO,
    NetworkEstimator,
    chosen,
    epochs_for,
    public_fit,
    relative,
    usual_batch_size,
)
from secondguess.learners.neural.layers import (
    ACTIVATIONS,
    Activate,
    Dense,
    Layer,
    Network,
    TrainingLoss,
)
from secondguess.learners.neural.training import History, Optimizer, Plan, TrainingRun, train
from secondguess.runtime.arrays import within
from secondguess.runtime.errors import DataError, OptionError, counted, listing
from secondguess.runtime.options import Rule, list_of, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator, spawn_seeds
from secondguess.table.examples import Examples, encode_target
from secondguess.table.schema import Column


def with_all_classes(examples: Examples, classes: Any, known: Column | None) -> Examples:
    """Rows relabelled by the whole problem's classes: the ``known`` ones, or else those given."""
    target = known
    if classes is not None:
        given = replace(encode_target(classes)[0], name=examples.target.name)
        target = known or given
        if (target.codes_of(given.values) < 0).any():
            raise DataError(
                f"classes={listing(given.values)} is not the same as before, when it was "
                f"{listing(target.values)}. To change the classes, start a new model."
            )
    if target is None and not examples.target.declared:
        raise DataError(
            "The first call to partial_fit needs classes=, listing every class that will occur, "
            "or a categorical y."
        )
    target = target or examples.target
    if len(target.values) < 2:
        raise DataError(f"There is only one class, {listing(target.values)}. Give two or more.")
    y = target.codes_of(examples.target.values)[examples.y]
    if (y < 0).any():
        new = [examples.target.values[code] for code in np.unique(examples.y[y < 0])]
        raise DataError(
            f"y holds {listing(new)}, but the model's classes are {listing(target.values)}. "
            "List every class in classes= on the first call to partial_fit."
        )
    return examples.with_target(target, y)


def with_new_inputs(
    values: np.ndarray, old: InputCoding, new: InputCoding, n_units: int
) -> np.ndarray:
    """A copy of rows of parameters, or of their moments, with zeros for a widened coding's inputs.

    The first layer's weights lead each row, an input at a time.
    """
    place = (len(old.sources) - len(old.design.marked)) * n_units
    count = (len(new.sources) - len(old.sources)) * n_units
    return np.ascontiguousarray(np.insert(values, np.full(count, place), 0, axis=1))


# In interquartile ranges from the median.
NUMBER_BOUND = 3.0
# "auto" trains for this many epochs, unless that would be too few steps or too many.
USUAL_EPOCHS, MIN_EPOCHS = 30, 3
MIN_STEPS, MAX_STEPS = 300, 20_000
# From this many rows on, "auto" gives wider layers and finer bins.
MANY_ROWS = 5000
MAX_AUTOMATIC_RAMPS = 2000
# A schedule ends at a low rate. Steps that never end need one too.
INCREMENT_RATE_SHARE = 0.3


class MultiLayerPerceptron(TableModel, NetworkEstimator):
    """A subclass gives the loss, and turns the networks' outputs into predictions."""

    _rules: ClassVar[dict[str, Rule]] = NetworkEstimator._rules | {
        "hidden_layer_sizes": whole(1) | list_of(whole(1), at_least=0) | AUTO,
        "activation": one_of(*(name for name in ACTIVATIONS if name != "step")),
        "n_bins": whole(0, 255) | AUTO,
        "dropout": number(at_least=0, below=1),
    }

    hidden_layer_sizes: int | Sequence[int] | str
    activation: str
    n_bins: int | str
    dropout: float
    random_state: Seed

    def _training_loss(self, examples: Examples) -> TrainingLoss:
        raise NotImplementedError

    def _check_options(self) -> None:
        if isinstance(self.activation, str) and self.activation == "step":
            raise OptionError(
                "A hidden layer cannot use the step activation: its slope is zero everywhere, so "
                "no error could pass back through it to the weights. Use 'ramp' or 'logistic', "
                "which are sloped steps, or PerceptronClassifier, which has no hidden layer."
            )
        super()._check_options()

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
        """Learn from a table, afresh. Long training shows its progress on a terminal."""
        return super().fit(X, y, sample_weight, groups=groups, time=time, gap=gap)

    @property
    def _splits_rows(self) -> bool:
        return bool(self.early_stopping)

    def _fit(self, examples: Examples) -> None:
        self._train(examples)

    def _train(self, examples: Examples) -> list[TrainingRun]:
        random, n_rows = random_generator(self.random_state), len(examples)
        self._choose_architecture(examples)
        folds = inner_folds(examples, self._n_folds(n_rows), self.random_state)
        runs = self._new_runs(min(max(20_000 // n_rows, 1), 5), n_rows, folds, random)
        batch_size = self._batch_size(usual_batch_size(n_rows))
        fewest, most = (epochs_for(steps, n_rows, batch_size) for steps in (MIN_STEPS, MAX_STEPS))
        plan = self._plan(max(min(USUAL_EPOCHS, most), fewest, MIN_EPOCHS), batch_size)
        inputs = self.coding_.apply(examples.table)
        self._keep(runs, train(runs, inputs, self._training_loss(examples), plan, random))
        return runs

    def _choose_architecture(self, examples: Examples) -> None:
        weights = relative(examples.weights)
        hidden, n_bins = ((128, 128), 24) if len(examples) >= MANY_ROWS else ((64, 64), 8)
        n_numbers = int(np.count_nonzero(~examples.table.schema.is_nominal))
        n_bins = chosen(self.n_bins, min(n_bins, MAX_AUTOMATIC_RAMPS // max(n_numbers, 1)))
        self.coding_ = fit_coding(examples.table, weights, "robust", NUMBER_BOUND, n_bins)
        hidden = np.atleast_1d(chosen(self.hidden_layer_sizes, hidden)).tolist()
        self.units_: list[int] = [*hidden, examples.n_outputs]
        self.activation_ = self.activation
        self.optimizers_: list[Optimizer] = []

    def _layers(self, coding: InputCoding | None = None) -> list[Layer]:
        layers: list[Layer] = [GainedTableLayer(coding or self.coding_, self.units_[0])]
        for n_inputs, n_units in pairwise(self.units_):
            layers += [Activate(self.activation_, self.dropout), Dense(n_inputs, n_units)]
        return layers

    def _add_epoch(self, examples: Examples, is_first: bool) -> None:
        examples = self._learnable_batch(examples, is_first)
        rows, curve = np.arange(len(examples)), [] if is_first else self.loss_curve_
        random = np.random.default_rng([*spawn_seeds(self.random_state, 1), len(curve)])
        if is_first:
            self._choose_architecture(examples)
            coding, runs = self.coding_, self._new_runs(1, len(rows), None, random)
        else:
            coding = widened(self.coding_, examples.table)
            runs = [TrainingRun(*pair, rows, rows[:0]) for pair in self._resumed(coding)]
        rate = INCREMENT_RATE_SHARE * self.learning_rate_init
        batch_size = self._batch_size(usual_batch_size(len(rows)))
        plan = Plan(1, batch_size, rate, "constant", self.weight_decay)
        loss = self._training_loss(examples)
        epoch = train(runs, coding.apply(examples.table), loss, plan, random)

        self._keep(runs, History(curve + epoch.training, [], len(curve) + 1))
        self.coding_, self.optimizers_ = coding, [run.optimizer for run in runs]
        self._remember_schema(examples.table.schema)
        self.target_ = examples.target

    def _resumed(self, coding: InputCoding) -> Iterator[tuple[Network, Optimizer]]:
        """Copies that take a widened coding. ``fit`` keeps no optimisers, so they may be new."""
        widen = partial(with_new_inputs, old=self.coding_, new=coding, n_units=self.units_[0])
        for parameters, kept in zip_longest(widen(self.parameters_), self.optimizers_):
            network = Network(self._layers(coding), parameters)
            if kept is None:
                yield network, Optimizer.start(self.solver, network)
            else:
                yield network, Optimizer(widen(kept.moments), kept.steps)

    def _is_sound(self) -> bool:
        shapes = [(n_moments, self.parameters_.shape[1]) for n_moments in (1, 2)]
        design = self.coding_.design
        return (
            super()._is_sound()
            and within(design.sources, 0, len(design.numeric) + len(design.nominal))
            and self.units_[-1] == (1 if self._is_numeric else len(self.target_.values))
            and all(optimizer.moments.shape in shapes for optimizer in self.optimizers_)
        )

    def _describe(self) -> str:
        *hidden, _ = self.units_
        layers = "no hidden layer"
        if hidden:
            sizes = " → ".join(map(str, hidden))
            layers = f"{counted(len(hidden), 'hidden layer')} of {sizes} {self.activation_} units"
        networks = (Network(self._layers(), parameters) for parameters in self.parameters_)
        gains = np.mean([column_gains(network.layers[0]) for network in networks], axis=0)
        used = np.unique(self.coding_.sources)
        ranked = used[np.argsort(-gains[used], kind="stable")]
        lines = [
            f"A multi-layer perceptron with {layers}, on "
            f"{counted(len(self.coding_.sources), 'input')} from {counted(len(used), 'column')}.",
            *self._describe_training(),
            "",
            "How far training turned each column up or down, from 1:",
            *shortened([f"  {gains[i]:6.2f}  {self.schema_[i].name}" for i in ranked], 15),
        ]
        return "\n".join(lines)
