"""The unit of work in an experiment, one model on one fold, and the record of its failure."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.estimators.exposure import exposures_in
from secondguess.core.estimators.members import new_member
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.threshold_tuning import fit_for
from secondguess.core.splitting.folds import Fold
from secondguess.evaluation.experiments.problem import Problem
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.deadline import now
from secondguess.runtime.errors import DataError, OptionError, notice, without_python_hint


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a trial found, as plain arrays: enough to compute any metric later."""

    predicted: Targets
    probabilities: Floats
    fit_seconds: float


@dataclass(frozen=True, eq=False)
class Trial:
    problem: Problem
    model: Any
    fold: Fold
    # Any threshold is chosen within the fold's training rows.
    objective: Objective = field(default_factory=Objective)

    def run(self) -> Outcome:
        train = self.problem.examples.take(self.fold.train)
        train = train.with_table(train.table.narrowed())
        train = new_member(self.model)._learnable(train, tell=False)  # As its own fit would.
        started = now()
        member = fit_for(self.objective, self.model, train)
        fit_seconds = now() - started
        tested = self.problem.tested.table.take(self.fold.test)
        probabilities = member._outputs_encoded(tested)
        return Outcome(member._own_predictions(tested, probabilities), probabilities, fit_seconds)

    def predictions(self, outcome: Outcome, positive: int | None) -> Predictions:
        tested, rows = self.problem.tested, self.fold.test
        # A separate test table may have classes that training lacked.
        n_new = tested.n_classes - self.problem.examples.n_classes
        probabilities = np.pad(outcome.probabilities, [(0, 0), (0, n_new)])
        exposures = exposures_in(tested.table, self.problem.exposure)
        return Predictions(
            tested.y[rows],
            outcome.predicted,
            probabilities,
            tested.weights[rows],
            positive,
            None if exposures is None else exposures[rows],
        )


class Failure(NamedTuple):
    """``table`` is None in an experiment on one table."""

    model: str
    table: str | None
    message: str

    def __str__(self) -> str:
        where = "" if self.table is None else f" on {self.table}"
        return f"{self.model} failed{where}: {self.message}"


def report_failure(model: str, table: str | None, error: Exception) -> Failure:
    failure = Failure(model, table, error_text(error))
    notice(str(failure))
    return failure


def error_text(error: Exception) -> str:
    """Our own messages explain themselves; others need their kind."""
    words = " ".join(without_python_hint(str(error)).split())
    if isinstance(error, DataError | OptionError):
        return words
    return f"{type(error).__name__}: {words}".removesuffix(": ")
