"""The multi-layer perceptron as a regressor."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.class_weights import weighted_rows
from secondguess.core.losses import LOSS
from secondguess.core.regressor import TableRegressor
from secondguess.learners.neural.mlp_base import MultiLayerPerceptron
from secondguess.learners.neural.public_fit import public_fit
from secondguess.learners.neural.training import TrainingRun, outputs_of
from secondguess.learners.target_scale import ScoreLoss, TargetScale, is_skewed, scale_for
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import Rule
from secondguess.runtime.parallel import Seed
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table
from secondguess.table.table import Table


class MLPRegressor(MultiLayerPerceptron, TableRegressor):
    """Feedforward networks that take a table as it comes, and answer with a number.

    The target is standardised or, if it is skewed, learned on the log scale.

    Parameters
    ----------
    loss : "squared", "absolute", "poisson" or a quantile such as 0.9
        The answer is a mean, a median, a mean count, or that quantile.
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
        table = encode(X) if is_first else self._encode(X)
        examples = weighted_rows(label_table(table, y, sample_weight, numeric=True), None)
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
        return self

    def _train(self, examples: Examples) -> list[TrainingRun]:
        self.scale_ = scale_for(examples, self._loss, is_skewed(examples))
        return super()._train(examples)

    def _fit_and_answer(self, examples: Examples) -> Floats:
        """Each network answers the rows that it held out."""
        answers = np.full(len(examples), np.nan)
        for run in self._train(examples):
            if len(rows := run.held_out):
                inputs = self.coding_.apply(examples.table.take(rows))
                scores = outputs_of(run.network, inputs, np.arange(len(rows)))
                answers[rows] = self.scale_.answers(scores[:, 0].astype(np.float64))
        return answers

    def _training_loss(self, examples: Examples) -> ScoreLoss:
        return ScoreLoss.of(examples, self._loss, self.scale_)

    def _estimate(self, table: Table) -> Floats:
        scores = np.mean(list(self._network_outputs(self.coding_.apply(table))), axis=0)
        return self.scale_.answers(scores[:, 0])
