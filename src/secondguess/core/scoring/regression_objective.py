"""The objective of a numeric target."""

from dataclasses import dataclass, field
from typing import Any, Self

from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.metrics import Metric, Predictions, find_metric
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import (
    COVERED,
    REGRESSION_METRICS,
    error_metric,
    mean_loss,
)
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import OptionError
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

_LOSS_METRICS = {
    "poisson": ("poisson_deviance", "Poisson deviance"),
    "quantile": ("pinball_loss", "pinball loss"),
}


@dataclass(frozen=True)
class RegressionObjective(Objective):
    """Judges by its ``loss``. It has no class of interest, no threshold and no costs."""

    loss: Loss = field(default_factory=Loss)

    def with_options(
        self,
        target: Column,
        class_totals: Floats | None = None,
        positive: Any = None,
        threshold: Any = None,
        costs: Any = None,
        known: Mask | None = None,
    ) -> Self:
        for name, value in {"positive": positive, "threshold": threshold, "costs": costs}.items():
            if value is not None:
                raise OptionError(
                    f"--{name} is for classes, but the target {target.name!r} is a number. Give "
                    "--loss to say what the predictions are for, or --nominal if it holds classes."
                )
        return self

    def decide(self, outputs: Floats, allowed: Mask | None = None) -> Any:
        return outputs[:, 0]

    def row_costs(self, predictions: Predictions) -> Floats:
        return self.loss.of_rows(predictions.truth, predictions.answers)

    def metric(self, name: object) -> Metric:
        return find_metric(name, REGRESSION_METRICS | {self.lead.name: self.lead})

    @property
    def metrics(self) -> list[Metric]:
        of_quantile = [] if self.loss.level is None else [COVERED]
        return list(dict.fromkeys([*REGRESSION_METRICS.values(), self.lead, *of_quantile]))

    @property
    def usual_metrics(self) -> list[Metric]:
        return list(dict.fromkeys([self.lead, *map(self.metric, ["rmse", "mae", "r2", "wape"])]))

    def for_model(self, own: Objective) -> Objective:
        return self

    @property
    def lead(self) -> Metric:
        if self.loss.name not in _LOSS_METRICS:
            return REGRESSION_METRICS["mae" if self.loss.name == "absolute" else "rmse"]
        name, title = _LOSS_METRICS[self.loss.name]
        return error_metric(name, title, mean_loss(self.loss), has_units=True)


def loss_of(objective: Objective) -> Loss:
    assert isinstance(objective, RegressionObjective)
    return objective.loss


def objective_for(
    examples: Examples,
    positive: Any = None,
    threshold: Any = None,
    costs: Any = None,
    loss: Any = None,
    own: Objective | None = None,
) -> Objective:
    """For these rows' kind of target: a model's ``own``, with each option that is given."""
    if not examples.is_numeric:
        totals = examples.class_totals
        return (own or Objective()).with_options(
            examples.target, totals, positive, threshold, costs
        )
    if loss is not None or not isinstance(own, RegressionObjective):
        own = RegressionObjective(loss=Loss() if loss is None else Loss.parse(loss))
    own.loss.check_target(examples.target.name, examples.y)
    return own.with_options(examples.target, None, positive, threshold, costs)
