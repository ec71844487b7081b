"""Recurrent networks for sequences and series."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.learners.neural.cells import recurrent_layers
from secondguess.learners.neural.coding import MAX_VALUES
from secondguess.learners.neural.estimator import (
    NetworkEstimator,
    epochs_for,
    public_fit,
    relative,
    usual_batch_size,
)
from secondguess.learners.neural.layers import (
    CrossEntropy,
    Layer,
    SquaredError,
    TrainingLoss,
)
from secondguess.learners.neural.sequences import (
    Framing,
    Sequences,
    as_columns,
    end_to_end,
    ends_with_futures,
    fit_framing,
    last_window,
    stack_steps,
    target_position,
    with_linear_shortcut,
)
from secondguess.learners.neural.training import train
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.runtime.options import FLAG, NONE, Rule, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator, single_threaded_blas
from secondguess.table.columns import sorted_labels
from secondguess.table.design import fit_design, fit_scaling
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, encode_weights
from secondguess.table.schema import Column, Schema
from secondguess.table.split_keys import read_split_keys
from secondguess.table.table import Table

_CELL_NAMES = {"gru": "GRU", "elman": "Elman", "jordan": "Jordan"}
# "auto" trains for about this many steps, in no more than so many epochs.
STEPS = 800
MAX_EPOCHS = 200
MIN_EPOCHS = 3


class RecurrentEstimator(NetworkEstimator):
    """Networks that read a sequence a step at a time, and predict at its end."""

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

    def _folds(self, codes: Codes, kept: Mask, groups: Any, time: Any, gap: Any) -> Folds:
        """For the sequences that are ``kept`` of those given, whose classes are ``codes``."""
        if isinstance(groups, str) or isinstance(time, str):
            raise OptionError("Give groups or time as a value for each sequence, not as a name.")
        blank = Table(Schema(()), np.empty((len(kept), 0)))
        keys, y = read_split_keys(blank, groups, time, gap), np.zeros(len(kept), np.int32)
        y[kept] = codes
        rows = Examples(blank, Column("class"), y, np.ones(len(y)), **keys.of_rows())
        return inner_folds(rows.take(kept), self._n_folds(len(codes)), self.random_state)

    def _learn(
        self, sequences: Sequences, loss: TrainingLoss, n_outputs: int, folds: Folds
    ) -> None:
        random, n_rows = random_generator(self.random_state), len(sequences)
        self.cell_, self.hidden_size_ = self.cell, int(self.hidden_size)
        self.n_outputs_ = n_outputs
        self.longest_ = int((sequences.ends - sequences.starts).max())
        batch_size = self._batch_size(min(usual_batch_size(n_rows), 64))
        epochs = min(max(epochs_for(STEPS, n_rows, batch_size), MIN_EPOCHS), MAX_EPOCHS)
        plan = replace(self._plan(epochs, batch_size), max_norm=self.max_gradient_norm)
        runs = self._new_runs(2 if n_rows < 20_000 else 1, n_rows, folds, random)
        self._keep(runs, train(runs, sequences, loss, plan, random))
        self._record_lineage(n_rows)

    def _layers(self) -> list[Layer]:
        sizes = self.design_.width, self.hidden_size_, self.n_outputs_
        return recurrent_layers(self.cell_, *sizes, self.longest_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.sparse = False
        return tags


class RecurrentClassifier(ClassifierMixin, RecurrentEstimator):
    """Gives each sequence a class.

    Parameters
    ----------
    cell, hidden_size, n_networks, max_gradient_norm
        As in ``RecurrentRegressor``.
    solver, learning_rate, learning_rate_init, weight_decay, batch_size, max_iter, \
early_stopping, validation_fraction, n_iter_no_change, random_state
        As in ``MLPClassifier``.

    Attributes
    ----------
    loss_curve_, validation_loss_curve_, n_iter_, best_iter_
        As in ``MLPClassifier``.
    """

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
        """Learn from sequences, given as to ``RecurrentRegressor.fit``, and a class for each."""
        target, codes = encode_target(y)
        table, lengths = self._read_training(X, len(codes))
        weights = _zero_where_missing(encode_weights(sample_weight, len(codes)), codes < 0)
        codes = codes[weights > 0]
        seen = sorted_labels([target.values[code] for code in np.unique(codes)])
        if len(seen) < 2:
            raise DataError(f"y has only one class or none ({listing(seen)}). Give two or more.")
        sequences = self._learn_inputs(table, lengths, weights)
        self.target_ = Column(target.name, "nominal", tuple(seen))
        codes = self.target_.codes_of(target.values)[codes]
        loss = CrossEntropy(codes, relative(weights[weights > 0]))
        self._learn(sequences, loss, len(seen), self._folds(codes, weights > 0, groups, time, gap))
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The classes seen in training, sorted."""
        values = self.target_.values
        is_numeric = all(isinstance(value, int | float) for value in values)
        return np.array(values) if is_numeric else np.fromiter(values, dtype=object)

    def predict_proba(self, X: Any) -> Floats:
        """Each sequence's probabilities, with a column for each of ``classes_``."""
        with single_threaded_blas():
            return self._mean_probabilities(self._read(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each sequence's class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _describe_task(self) -> list[str]:
        return [f"After the last step it chooses among {listing(self.target_.values)}."]


class RecurrentRegressor(RegressorMixin, RecurrentEstimator):
    """Gives numbers for each sequence (``fit``), or continues one series (``fit_series``).

    Parameters
    ----------
    cell : {"gru", "elman", "jordan"}
        What feeds back: gated hidden units, plain hidden units, or the output.
    hidden_size : int
        The number of hidden units.
    n_networks : int or "auto"
        How many networks to average. "auto" is two, or one for 20,000 sequences or more.
    max_gradient_norm : float or None
        A longer gradient is shortened to this.
    solver, learning_rate, learning_rate_init, weight_decay, batch_size, max_iter, \
early_stopping, validation_fraction, n_iter_no_change, random_state
        As in ``MLPClassifier``. A series holds out stretches from its end, not scattered steps.

    Attributes
    ----------
    loss_curve_, validation_loss_curve_, n_iter_, best_iter_
        As in ``MLPClassifier``. The loss is the squared error of standardised targets.
    """

    framing_: Framing | None
    recent_: Floats | None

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
        """Learn from sequences.

        Parameters
        ----------
        X : list of sequences, or array of shape (sequences, steps) or (sequences, steps, inputs)
            A sequence is a run of values, or a frame or matrix with a row for each step. It may
            hold categories and missing values, and have any length.
        y : array of shape (sequences,) or (sequences, outputs)
            Missing values are left out of the loss.
        sample_weight : array of shape (sequences,), optional
            How much each sequence counts.
        groups, time : array of shape (sequences,), optional
            Early stopping holds out whole groups, or the latest sequences. ``time=True`` takes
            their order.
        gap : str, timedelta or number, optional
            How long after its ``time`` a target is known.
        """
        targets = _as_numbers(y)
        table, lengths = self._read_training(X, len(targets))
        weights = encode_weights(sample_weight, len(targets))
        weights = _zero_where_missing(weights, np.isnan(targets).all(axis=1))
        sequences = self._learn_inputs(table, lengths, weights)
        one_class = np.zeros(len(sequences), np.int32)
        folds = self._folds(one_class, weights > 0, groups, time, gap)
        self._learn_targets(sequences, targets[weights > 0], weights[weights > 0], folds)
        self.framing_, self.recent_, self.flat_output_ = None, None, np.ndim(y) == 1
        return self

    def predict(self, X: Any) -> Floats:
        """Each sequence's outputs, shaped as ``y`` was."""
        check_is_fitted(self)
        if self.framing_ is not None:
            raise OptionError("This model was fitted to one series. Use forecast, not predict.")
        outputs = self._predicted(self._read(X))
        return outputs[:, 0] if self.flat_output_ else outputs

    @public_fit
    def fit_series(
        self,
        series: Any,
        target: str | int | None = None,
        *,
        window: int = 30,
        horizon: int = 1,
        linear_shortcut: bool = True,
    ) -> Self:
        """Learn to continue a series.

        Parameters
        ----------
        series : run of numbers, or frame or matrix
            Evenly spaced steps, oldest first. It may have missing values, and other input columns.
        target : str or int, optional
            The name or position of the column to predict. By default, the last.
        window : int
            How many steps the network reads for a forecast.
        horizon : int
            How many steps it predicts at once.
        linear_shortcut : bool
            The network learns what a linear map of the window leaves unexplained. Without the
            shortcut, it learns the change from the last value.
        """
        self._check_options()
        whole(1).check("window", window)
        whole(1).check("horizon", horizon)
        FLAG.check("linear_shortcut", linear_shortcut)
        table = encode(as_columns(series))
        position = target_position(table.schema, target)
        ends = ends_with_futures(table.cells[:, position], window, horizon)
        self._learn_columns(table, np.ones(len(table)))
        framing = fit_framing(self.design_, table, position, int(window), int(horizon))
        windows = framing.windows(self.design_, table, ends)
        if linear_shortcut:
            framing = with_linear_shortcut(framing, self.design_, table)
        left = framing.futures(self.design_, table, windows) - framing.by_shortcut(windows)
        # Neighbouring windows share nearly all their steps, so only a whole stretch is a fair test.
        stretches = np.arange(len(ends))[::-1] * self._n_folds(len(ends)) // len(ends)
        self._learn_targets(windows, left, np.ones(len(ends)), Folds(stretches.astype(np.int32)))
        self.framing_ = framing
        self.recent_ = last_window(table, window)
        return self

    def forecast(self, steps: int | None = None, history: Any = None) -> Floats:
        """The values that follow the training series, or another ``history`` of its columns.

        ``steps`` is by default the fitted horizon. A series of one column can go further, by
        reading its own forecasts.
        """
        check_is_fitted(self)
        if self.framing_ is None or self.recent_ is None:
            raise OptionError("Only a model fitted by fit_series can forecast. Use predict.")
        window, horizon = self.framing_.window, self.framing_.horizon
        steps = horizon if steps is None else steps
        whole(1).check("steps", steps)
        if steps > horizon and len(self.schema_) > 1:
            raise OptionError(
                f"This model looks {counted(horizon, 'step')} ahead, and cannot go further since "
                f"its other columns' future is unknown. Fit it with horizon={steps}."
            )
        table = Table(self.schema_, self.recent_) if history is None else self._history(history)
        if len(table) < window:
            raise DataError(
                f"The history has {counted(len(table), 'step')}, but the window is {window:,}."
            )
        values = self._forecasts_from(table, np.array([len(table)]))[0]
        while len(values) < steps:
            cells = np.append(table.cells[-window:], values)[-window:, None]
            further = self._forecasts_from(Table(self.schema_, cells), np.array([window]))
            values = np.append(values, further)
        return values[:steps]

    def _is_sound(self) -> bool:
        scales = self.scaling_.centre.shape, self.scaling_.spread.shape
        return self.n_outputs_ > 0 and set(scales) == {(self.n_outputs_,)} and super()._is_sound()

    def _history(self, series: Any) -> Table:
        return self._encode(as_columns(series)).conform(self.schema_)

    def _forecasts_from(self, table: Table, origins: Indices) -> Floats:
        """For each origin, the forecast of that row onwards from the rows before it."""
        assert self.framing_ is not None
        windows = self.framing_.windows(self.design_, table, origins)
        with single_threaded_blas():
            futures = self.framing_.by_shortcut(windows) + self._predicted(windows)
        return self.framing_.restored(self.design_, windows, futures)

    def _learn_targets(
        self, sequences: Sequences, targets: Floats, weights: Floats, folds: Folds
    ) -> None:
        self.scaling_ = fit_scaling(targets, weights, "standard")
        loss = SquaredError(self.scaling_.apply(targets), relative(weights))
        self._learn(sequences, loss, targets.shape[1], folds)

    def _predicted(self, sequences: Sequences) -> Floats:
        with single_threaded_blas():
            outputs = np.mean(list(self._network_outputs(sequences)), axis=0)
        return self.scaling_.centre + outputs * np.nan_to_num(self.scaling_.spread, posinf=0)

    def _describe_task(self) -> list[str]:
        if (framing := self.framing_) is None:
            return [f"After the last step it gives {counted(self.n_outputs_, 'number')}."]
        names = [self.schema_[position].name for position in self.design_.numeric]
        drifting = [name for name, drifts in zip(names, framing.drifts, strict=True) if drifts]
        lines = [
            f"From the last {counted(framing.window, 'step')} it predicts the next "
            f"{framing.horizon:,} of {names[framing.target]!r}."
        ]
        if drifting:
            lines.append(f"For drifting levels it reads changes instead: {listing(drifting)}.")
        return lines


def _zero_where_missing(weights: Floats, is_missing: Any) -> Floats:
    if is_missing.any():
        notice(f"Left out {counted(is_missing.sum(), 'sequence')} with no value of y.")
    return np.where(is_missing, 0.0, weights)


def _as_numbers(y: Any) -> Floats:
    if y is None:
        raise DataError("fit needs a y for each sequence. To forecast one series, use fit_series.")
    table = encode(as_columns(y))
    if any(column.kind != "numeric" for column in table.schema):
        raise DataError("y must hold numbers. For classes, use RecurrentClassifier.")
    return table.cells
