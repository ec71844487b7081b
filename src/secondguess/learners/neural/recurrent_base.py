"""What the recurrent regressor and classifier share."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.learners.neural.cells import GRU, Elman, Jordan
from secondguess.learners.neural.coding import MAX_VALUES
from secondguess.learners.neural.estimator import NetworkEstimator, epochs_for, usual_batch_size
from secondguess.learners.neural.layers import Dense, Layer
from secondguess.learners.neural.losses import Loss
from secondguess.learners.neural.sequences import Sequences, end_to_end, stack_steps
from secondguess.learners.neural.training import train
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, OptionError, counted, listing
from secondguess.runtime.options import NONE, Rule, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.design import fit_design
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.split_keys import read_split_keys
from secondguess.table.table import Table

_CELL_NAMES = {"gru": "GRU", "elman": "Elman", "jordan": "Jordan"}
# "auto" trains for about this many steps, in no more than so many epochs.
STEPS = 800
MAX_EPOCHS = 200
MIN_EPOCHS = 3


class RecurrentEstimator(NetworkEstimator):
    """Networks that read a sequence a step at a time, and answer at its end."""

    _rules: ClassVar[dict[str, Rule]] = NetworkEstimator._rules | {
        "cell": one_of(*_CELL_NAMES),
        "hidden_size": whole(1),
        "max_gradient_norm": number(above=0) | NONE,
    }

    def __init__(
        self,
        *,
        cell: str = "gru",
        hidden_size: int = 32,
        n_networks: int | str = "auto",
        solver: str = "adamw",
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.01,
        weight_decay: float = 0.5,
        max_gradient_norm: float | None = 1.0,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.cell = cell
        self.hidden_size = hidden_size
        self.n_networks = n_networks
        self.solver = solver
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.weight_decay = weight_decay
        self.max_gradient_norm = max_gradient_norm
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.random_state = random_state

    def describe(self) -> str:
        """The network, what it reads and gives, and how its training went."""
        check_is_fitted(self)
        lines = [
            f"A recurrent network of {self.hidden_size_} {_CELL_NAMES[self.cell_]} units. "
            f"At each step it reads {listing(self.schema_.names)}.",
            *self._describe_task(),
            *self._describe_training(),
        ]
        return "\n".join(lines)

    def _describe_task(self) -> list[str]:
        raise NotImplementedError

    def _read_training(self, X: Any, n_targets: int) -> tuple[Table, Indices]:
        self._check_options()
        steps, lengths = stack_steps(X)
        if len(lengths) != n_targets:
            raise DataError(f"X has {counted(len(lengths), 'sequence')}, but y has {n_targets:,}.")
        return encode(steps), lengths

    def _learn_inputs(self, table: Table, lengths: Indices, weights: Floats) -> Sequences:
        """Fit the coding to the sequences that have any weight, and give those."""
        kept = weights > 0
        if not kept.any():
            raise DataError("No sequence has both a value of y and a weight above zero.")
        table, lengths = table.take(np.repeat(kept, lengths)), lengths[kept]
        self._learn_columns(table, np.repeat(weights[kept], lengths))
        return end_to_end(self.design_, table, lengths)

    def _learn_columns(self, table: Table, weights: Floats) -> None:
        self._remember_schema(table.schema)
        self.design_ = fit_design(table, weights, max_values=MAX_VALUES)

    def _read(self, X: Any) -> Sequences:
        check_is_fitted(self)
        steps, lengths = stack_steps(X)
        return end_to_end(self.design_, self._encode(steps).conform(self.schema_), lengths)

    def _folds(self, codes: Codes, kept: Mask, groups: Any, time: Any) -> Folds:
        """For the sequences that are ``kept`` of those given, whose classes are ``codes``."""
        if isinstance(groups, str) or isinstance(time, str):
            raise OptionError("Give groups or time as a value for each sequence, not as a name.")
        blank = Table(Schema(()), np.empty((len(kept), 0)))
        keys, y = read_split_keys(blank, groups, time), np.zeros(len(kept), np.int32)
        y[kept] = codes
        rows = Examples(blank, Column("class"), y, np.ones(len(y)), keys.groups, keys.times)
        return inner_folds(rows.take(kept), self._n_folds(len(codes)), self.random_state)

    def _learn(self, sequences: Sequences, loss: Loss, n_outputs: int, folds: Folds) -> None:
        random, n_rows = random_generator(self.random_state), len(sequences)
        self.cell_, self.hidden_size_ = self.cell, int(self.hidden_size)
        self.n_outputs_ = n_outputs
        self.longest_ = int((sequences.ends - sequences.starts).max())
        batch_size = self._batch_size(min(usual_batch_size(n_rows), 64))
        epochs = min(max(epochs_for(STEPS, n_rows, batch_size), MIN_EPOCHS), MAX_EPOCHS)
        plan = replace(self._plan(epochs, batch_size), max_norm=self.max_gradient_norm)
        runs = self._new_runs(2 if n_rows < 20_000 else 1, n_rows, folds, random)
        self._keep(runs, train(runs, sequences, loss, plan, random))

    def _layers(self) -> list[Layer]:
        sizes = self.design_.width, self.hidden_size_
        if self.cell_ == "jordan":
            return [Jordan(*sizes, self.n_outputs_)]
        cell = GRU(*sizes, self.longest_) if self.cell_ == "gru" else Elman(*sizes)
        return [cell, Dense(self.hidden_size_, self.n_outputs_)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = False
        return tags
