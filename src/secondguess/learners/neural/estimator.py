"""What the networks trained by gradient descent share: options, held-out rows and fitting."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from secondguess.core.estimators.versions import Versioned
from secondguess.core.splitting.folds import Folds
from secondguess.learners.neural.layers import Layer, Network, count_parameters
from secondguess.learners.neural.training import (
    SCHEDULES,
    History,
    Inputs,
    Optimizer,
    Plan,
    TrainingRun,
    outputs_of,
)
from secondguess.runtime.arrays import Floats, softmax
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import FLAG, Rule, number, one_of, whole
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.runtime.progress import showing_epochs

Method = TypeVar("Method", bound=Callable[..., Any])


def public_fit(fit: Method) -> Method:
    """Show progress, and leave the estimator as it was if training diverges or is interrupted."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **named: Any) -> Any:
        before = dict(vars(self))
        try:
            with single_threaded_blas(), showing_epochs():
                return fit(self, *arguments, **named)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


AUTO = one_of("auto")
# With fewer rows than this, those held out would be missed and would tell little.
MIN_ROWS_TO_HOLD_OUT = 30
# In all of a model's networks. Training takes 20 bytes for each.
MAX_PARAMETERS = 200_000_000


class NetworkEstimator(Versioned):
    """An average of a few networks. ``parameters_`` has a row for each."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_networks": whole(1, 1000) | AUTO,
        "solver": one_of("adamw", "sgd"),
        "learning_rate": one_of(*SCHEDULES),
        "learning_rate_init": number(above=0),
        "weight_decay": number(at_least=0),
        "batch_size": whole(1) | AUTO,
        "max_iter": whole(1) | AUTO,
        "early_stopping": FLAG,
        "validation_fraction": number(above=0, at_most=0.5),
        "n_iter_no_change": whole(1) | AUTO,
    }

    n_networks: Any
    solver: str
    learning_rate: str
    learning_rate_init: float
    weight_decay: float
    batch_size: Any
    max_iter: Any
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: Any

    def _layers(self) -> list[Layer]:
        """New layers, from the fitted state alone."""
        raise NotImplementedError

    def _is_sound(self) -> bool:
        n_networks, n_parameters = self.parameters_.shape
        fits = n_networks > 0 and n_parameters == count_parameters(self._layers())
        return fits and super()._is_sound()

    def _batch_size(self, automatic: int) -> int:
        return int(chosen(self.batch_size, automatic))

    def _plan(self, automatic_epochs: int, batch_size: int) -> Plan:
        epochs = int(chosen(self.max_iter, automatic_epochs))
        return Plan(
            epochs,
            batch_size,
            float(self.learning_rate_init),
            self.learning_rate,
            self.weight_decay,
            # A schedule's gains come late, as the rate falls, so patience goes with its length.
            chosen(self.n_iter_no_change, max(epochs // 2, 5)),
        )

    def _n_folds(self, n_rows: int) -> int:
        """How many parts to deal the rows into. Each network holds out one."""
        return min(round(1 / self.validation_fraction), n_rows)

    def _new_runs(
        self, automatic_count: int, n_rows: int, folds: Folds | None, random: np.random.Generator
    ) -> list[TrainingRun]:
        """New networks. Each holds out the next of the folds, if there are any."""
        n_networks = chosen(self.n_networks, automatic_count)
        if (size := n_networks * count_parameters(self._layers())) > MAX_PARAMETERS:
            raise OptionError(
                f"These networks would have {size:,} parameters, and the limit is "
                f"{MAX_PARAMETERS:,}. Use smaller layers or fewer networks."
            )
        if not self.early_stopping or n_rows < MIN_ROWS_TO_HOLD_OUT:
            folds = None
        runs = []
        for position in range(n_networks):
            network = Network(self._layers()).initialized(random)
            rows = (Folds.none(n_rows) if folds is None else folds.single(position)).fold(0)
            optimizer = Optimizer.start(self.solver, network)
            runs.append(TrainingRun(network, optimizer, *rows))
        return runs

    def _keep(self, runs: list[TrainingRun], history: History) -> None:
        self.parameters_ = np.stack([run.network.parameters for run in runs])
        self.loss_curve_ = history.training
        self.validation_loss_curve_ = history.validation
        self.best_iter_ = history.best_epoch
        self.n_iter_ = len(history.training)

    @derived("parameters_")
    def _networks(self) -> list[Network]:
        """In float64: BLAS rounds a row differently in different batches."""
        return [Network(self._layers(), x.astype(np.float64)).finished() for x in self.parameters_]

    def _network_outputs(self, inputs: Inputs) -> Iterator[Floats]:
        for network in self._networks:
            yield outputs_of(network.finished(), inputs, np.arange(len(inputs)))

    def _mean_probabilities(self, inputs: Inputs) -> Floats:
        total: Any = sum(softmax(scores) for scores in self._network_outputs(inputs))
        return total / len(self.parameters_)

    def _describe_training(self) -> list[str]:
        n_networks, n_parameters = self.parameters_.shape
        size = counted(n_parameters, "parameter")
        lines = [
            f"The average of {n_networks} networks of {size} each."
            if n_networks > 1
            else f"One network of {size}.",
            f"Trained for {counted(self.n_iter_, 'epoch')}: the loss went from "
            f"{self.loss_curve_[0]:.3g} to {self.loss_curve_[-1]:.3g}.",
        ]
        if self.validation_loss_curve_:
            lines.append(
                f"Kept epoch {self.best_iter_}, whose loss on held-out rows was the lowest: "
                f"{self.validation_loss_curve_[self.best_iter_ - 1]:.3g}."
            )
        return lines


def chosen(option: Any, automatic: Any) -> Any:
    """An option's value, given what "auto" stands for."""
    return automatic if isinstance(option, str) else option


def relative(weights: Floats) -> Floats:
    """Row weights with a mean of 1, so that their unit changes no step's size."""
    weights = weights / weights.max()
    return weights / weights.mean()


def usual_batch_size(n_rows: int) -> int:
    return min(max(round(2 * math.sqrt(n_rows)), 16), 256)


def epochs_for(steps: int, n_rows: int, batch_size: int) -> int:
    """How many epochs make up so many steps."""
    return math.ceil(steps / math.ceil(n_rows / batch_size))
