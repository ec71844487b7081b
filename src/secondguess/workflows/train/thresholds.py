"""The threshold that a user asks for, and choosing it out of fold."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.core.decision import answers_at, best_threshold, cost_metric
from secondguess.core.metrics import METRICS, Metric, Predictions, find_metric
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import OptionError

THRESHOLD_METRICS = ("f1", "balanced_accuracy", "accuracy", "kappa")


@dataclass(frozen=True)
class Aim:
    """What the user asks of a rare class: a threshold, a metric to choose it, or two costs."""

    positive: Any = None
    threshold: float | Metric | None = None
    costs: tuple[float, float] | None = None

    @classmethod
    def parse(cls, positive: Any, threshold: Any, costs: Any) -> "Aim":
        if threshold is not None and costs is not None:
            raise OptionError("--threshold and --costs each set the threshold. Choose one.")
        return cls(
            positive,
            None if threshold is None else _parse_threshold(str(threshold)),
            None if costs is None else _parse_costs(costs),
        )

    def metric(self, positive: int) -> Metric | None:
        """The one that is to choose the threshold, if any is."""
        if self.costs is not None:
            return cost_metric(positive, *self.costs)
        return self.threshold if isinstance(self.threshold, Metric) else None


def choose_threshold(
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


def _parse_costs(costs: Any) -> tuple[float, float]:
    try:
        miss, false_alarm = map(
            float, costs.replace(":", ",").split(",") if isinstance(costs, str) else costs
        )
        if 0 < miss < np.inf and 0 < false_alarm < np.inf:
            return miss, false_alarm
    except (TypeError, ValueError):
        pass
    raise OptionError(
        f"--costs takes the costs of a miss and of a false alarm, such as 5,1, not {costs!r}."
    )
