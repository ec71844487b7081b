"""The multi-layer perceptron, as a classifier and as a regressor."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight, weighted_rows
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import LOSS
from secondguess.learners.neural.estimator import (
    public_fit,
    relative,
)
from secondguess.learners.neural.layers import CrossEntropy
from secondguess.learners.neural.mlp_base import MultiLayerPerceptron, with_all_classes
from secondguess.learners.neural.training import TrainingRun, outputs_of
from secondguess.learners.score_losses import ScoreLoss
from secondguess.learners.target_scale import TargetScale, is_skewed, scale_for
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import Rule, number
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples, label_table
from secondguess.table.table import Table


class MLPClassifier(MultiLayerPerceptron, TableClassifier):
    """Feedforward networks that take a table as it comes.

    Numbers are scaled, clipped and cut into ramps, categories get embeddings, and missing values
    are filled and marked. A few networks each hold out different rows, and are averaged.

    Parameters
    ----------
    hidden_layer_sizes : int, list of int or "auto"
        The units in each hidden layer. "auto" is two of 64, or of 128 from 5,000 rows on.
    activation : {"relu", "tanh", "logistic", "ramp", "gaussian"}
        Of the hidden units.
    n_networks : int or "auto"
        How many networks to average. "auto" goes from five on a small table to one on a large.
    n_bins : int or "auto"
        The most ramps that a number is cut into, besides entering as itself. "auto" is 8, or 24
        from 5,000 rows on, and fewer for a very wide table.
    dropout : float
        The share of hidden units that is silenced for each training row.
    label_smoothing : float
        The share of each row's target that is spread over all classes.
    solver : {"adamw", "sgd"}
        "sgd" has a momentum of 0.9.
    learning_rate : {"cosine", "linear", "constant"}
        The schedule. The first two warm up, and then fall to zero at ``max_iter``.
    learning_rate_init : float
        The schedule's highest rate.
    weight_decay : float
        Each step shrinks the weights by this times the rate.
    batch_size, max_iter : int or "auto"
        The rows in a step, and the most epochs. "auto" goes by the table's size.
    early_stopping : bool
        Keep the epoch with the lowest loss on held-out rows. Under 30 rows, none are held out.
    validation_fraction : float
        The share of rows that each network holds out.
    n_iter_no_change : int or "auto"
        Stop after this many epochs without a lower held-out loss. "auto" is half of ``max_iter``.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        The seed of the starting weights, the batches and the held-out rows.

    Attributes
    ----------
    loss_curve_, validation_loss_curve_ : list of float
        The mean loss in each epoch, on training rows and on held-out ones (if any).
    n_iter_, best_iter_ : int
        The number of epochs run, and the one (from 1) that was kept.
    """

    _rules: ClassVar[dict[str, Rule]] = MultiLayerPerceptron._rules | {
        "label_smoothing": number(at_least=0, below=1)
    }

    def __init__(
        self,
        *,
        hidden_layer_sizes: int | Sequence[int] | str = "auto",
        activation: str = "relu",
        n_networks: int | str = "auto",
        n_bins: int | str = "auto",
        dropout: float = 0.1,
        label_smoothing: float = 0.01,
        solver: str = "adamw",
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        weight_decay: float = 0.1,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | str = "auto",
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.n_networks = n_networks
        self.n_bins = n_bins
        self.dropout = dropout
        self.label_smoothing = label_smoothing
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.random_state = random_state

    @public_fit
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows alone, at a constant rate with none held out.

        The first call needs ``classes``, unless ``y`` is categorical. It also fixes the scale of
        each number, so give it typical rows. Later calls may bring new categories.
        """
        self._check_options()
        if isinstance(self.class_weight, str):
            raise OptionError(
                "class_weight='balanced' needs all the rows at once. With partial_fit, give a "
                "dict from classes to weights."
            )
        is_first = not hasattr(self, "parameters_")
        examples = label_table(
            self._encode_training(X) if is_first else self._encode(X), y, sample_weight
        )
        examples = with_all_classes(examples, classes, None if is_first else self.target_)
        lineage = self._lineage_after(len(examples), is_first)
        self._add_epoch(examples := weighted_rows(examples, self.class_weight), is_first)
        seen = np.ones(examples.n_classes, bool) if is_first else self.seen_classes_
        self.seen_classes_ = seen | (examples.class_totals > 0)
        return self._record_lineage(*lineage)

    def _training_loss(self, examples: Examples) -> CrossEntropy:
        return CrossEntropy(examples.y, relative(examples.weights), self.label_smoothing)

    def _proba(self, table: Table) -> Floats:
        return self._mean_probabilities(self.coding_.apply(table))


class MLPRegressor(MultiLayerPerceptron, TableRegressor):
    """Feedforward networks that take a table as it comes, and predict a number.

    The target is standardised or, if it is skewed, learned on the log scale.

    Parameters
    ----------
    loss : "squared", "absolute", "poisson", "tweedie", "gamma" or a quantile such as 0.9
        The prediction is a mean, a median, a mean count, or that quantile.
    hidden_layer_sizes, activation, n_networks, n_bins, dropout, random_state
        As for `MLPClassifier`.
    solver, learning_rate, learning_rate_init, weight_decay, batch_size, max_iter
        As for `MLPClassifier`.
    early_stopping, validation_fraction, n_iter_no_change
        As for `MLPClassifier`.

    Attributes
    ----------
    loss_curve_, validation_loss_curve_, n_iter_, best_iter_
        As for `MLPClassifier`. The losses are of the scaled target.
    """

    _rules: ClassVar[dict[str, Rule]] = MultiLayerPerceptron._rules | {"loss": LOSS}

    scale_: TargetScale

    def __init__(
        self,
        *,
        loss: str | float = "squared",
        hidden_layer_sizes: int | Sequence[int] | str = "auto",
        activation: str = "relu",
        n_networks: int | str = "auto",
        n_bins: int | str = "auto",
        dropout: float = 0.0,
        solver: str = "adamw",
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        weight_decay: float = 0.1,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.loss = loss
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.n_networks = n_networks
        self.n_bins = n_bins
        self.dropout = dropout
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.random_state = random_state

    @public_fit
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch, on these rows alone, at a constant rate with none held out.

        The first call fixes the scale of the target and of each number, so give it typical rows.
        Later calls may bring new categories.
        """
        self._check_options()
        is_first = not hasattr(self, "parameters_")
        table = self._encode_training(X) if is_first else self._encode(X)
        examples = weighted_rows(label_table(table, y, sample_weight, numeric=True), None)
        lineage = self._lineage_after(len(examples), is_first)
        # While every target so far was the same, there is no scale to keep.
        if is_first or not self.scale_.unit:
            self.scale_ = scale_for(self._accept(examples), self._loss, log_scale=False)
        if not is_first:
            examples = examples.with_target(self.target_, examples.y)
        lowest = examples.y.min()
        if self.scale_.is_log and (lowest < 0 or (lowest == 0 and self._loss.quantile)):
            raise DataError(
                f"The target {examples.target.name!r} holds {lowest:g}, but this model learns it "
                "on the log scale. Correct those rows, or fit a new model on all of them."
            )
        self._add_epoch(examples, is_first)
        self._forget_intervals()
        return self._record_lineage(*lineage)

    def _train(self, examples: Examples) -> list[TrainingRun]:
        self.scale_ = scale_for(examples, self._loss, is_skewed(examples))
        return super()._train(examples)

    def _fit_and_predict(self, examples: Examples) -> Floats:
        """Each network predicts the rows that it held out."""
        predicted = np.full(len(examples), np.nan)
        for run in self._train(examples):
            if len(rows := run.held_out):
                inputs = self.coding_.apply(examples.table.take(rows))
                scores = outputs_of(run.network, inputs, np.arange(len(rows)))
                predicted[rows] = self.scale_.predictions(scores[:, 0].astype(np.float64))
        return predicted

    def _training_loss(self, examples: Examples) -> ScoreLoss:
        return ScoreLoss.of(examples, self._loss, self.scale_)

    def _estimate(self, table: Table) -> Floats:
        scores = np.mean(list(self._network_outputs(self.coding_.apply(table))), axis=0)
        return self.scale_.predictions(scores[:, 0])
