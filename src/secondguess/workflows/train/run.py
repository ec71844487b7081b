"""Fitting the model that is to be saved, with the score to expect and a threshold if wanted."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.crossfit import deal_folds, fit_with_held_out
from secondguess.core.decision import Decision, answers_at, best_threshold, cost_metric
from secondguess.core.metrics import METRICS, Metric, Predictions, find_metric
from secondguess.core.prepared import PreparedClassifier
from secondguess.core.targets import positive_class
from secondguess.evaluation.leaks import Leak, find_leaks
from secondguess.evaluation.models import tell_preparation
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import OptionError, notice
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer

FOLDS = 5
THRESHOLD_METRICS = ("f1", "balanced_accuracy", "accuracy", "kappa")


@dataclass(frozen=True)
class Aim:
    """What the user asks of a rare class: a threshold, a metric to choose it, or two costs."""

    positive: Any = None
    threshold: float | Metric | None = None
    costs: tuple[float, float] | None = None

    @classmethod
    def parse(cls, positive: str | None, threshold: str | None, costs: str | None) -> "Aim":
        if threshold is not None and costs is not None:
            raise OptionError("--threshold and --costs each set the threshold. Choose one.")
        return cls(
            positive,
            None if threshold is None else _parse_threshold(threshold),
            None if costs is None else _parse_costs(costs),
        )

    def metric(self, positive: int) -> Metric | None:
        """The one that is to choose the threshold, if any is."""
        if self.costs is not None:
            return cost_metric(positive, *self.costs)
        return self.threshold if isinstance(self.threshold, Metric) else None


@dataclass(frozen=True, eq=False)
class Training:
    """``held_out`` has each row's answer from a model, and a threshold, that did not see it."""

    model: PreparedClassifier
    examples: Examples
    held_out: Predictions
    leaks: list[Leak]
    chosen_for: Metric | None


def train_model(
    model: Any, examples: Examples, preparer: TablePreparer | None, aim: Aim, seed: int, n_jobs: int
) -> Training:
    positive = positive_class(examples, aim.positive)
    if positive is None and aim != Aim():
        raise OptionError("With over two classes, a threshold needs its class. Give --positive.")
    preparer = preparer or TablePreparer(keep=examples.table.schema.names)
    tell_preparation(preparer, examples)
    leaks = find_leaks(examples)
    for leak in leaks:
        notice(f"Warning: {leak}")

    folds = deal_folds(examples.y, getattr(model, "cv", None) or FOLDS, seed)
    prepared = PreparedClassifier(model, preparer, n_jobs=n_jobs)
    fitted, probabilities = fit_with_held_out(prepared, examples, folds)
    assert isinstance(fitted, PreparedClassifier)
    fitted._remember_rows(examples)
    answers = fitted._decide(probabilities)
    held_out = Predictions(examples.y, answers, probabilities, examples.weights, positive)
    if positive is None:
        return Training(fitted, examples, held_out, leaks, None)

    metric = aim.metric(positive)
    threshold, answers = _threshold(held_out, positive, metric or aim.threshold, folds)
    fitted.decision_ = Decision(positive, threshold, aim.costs)
    return Training(fitted, examples, replace(held_out, answers=answers), leaks, metric)


def _threshold(
    held_out: Predictions, positive: int, wanted: Metric | float | None, folds: Codes
) -> tuple[float | None, Codes]:
    """The threshold, and the answers. Each fold's come from the best threshold of the others."""
    if wanted is None:
        return None, held_out.answers
    if not isinstance(wanted, Metric):
        return wanted, answers_at(held_out.probabilities, positive, wanted)
    others = (held_out.take(folds != fold) for fold in range(folds.max() + 1))
    of_folds = np.array([best_threshold(rows, positive, wanted) for rows in others])
    answers = answers_at(held_out.probabilities, positive, of_folds[folds])
    return best_threshold(held_out, positive, wanted), answers


def _parse_threshold(text: str) -> float | Metric:
    allowed = f"a probability between 0 and 1, or one of {', '.join(THRESHOLD_METRICS)}"
    try:
        if 0 < (probability := float(text)) < 1:
            return probability
    except ValueError:
        with suppress(OptionError):  # It would list metrics that choose no threshold.
            if (metric := find_metric(text)) in map(METRICS.get, THRESHOLD_METRICS):
                return metric
    raise OptionError(f"--threshold must be {allowed}, not {text!r}.")


def _parse_costs(text: str) -> tuple[float, float]:
    try:
        miss, false_alarm = map(float, text.replace(":", ",").split(","))
        if 0 < miss < np.inf and 0 < false_alarm < np.inf:
            return miss, false_alarm
    except ValueError:
        pass
    raise OptionError(
        f"--costs takes the costs of a miss and of a false alarm, such as 5,1, not {text!r}."
    )
