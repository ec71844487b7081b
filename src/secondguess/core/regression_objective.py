"""The objective of a numeric target."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from secondguess.core.losses import Loss
from secondguess.core.metrics import Metric, Predictions, find_metric
from secondguess.core.objective import Objective
from secondguess.core.regression_metrics import REGRESSION_METRICS, mean_loss
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import OptionError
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
                    "--loss to say what the answers are for, or --nominal if it holds classes."
                )
        return self

    def decide(self, outputs: Floats, allowed: Mask | None = None) -> Any:
        return outputs[:, 0]

    def row_costs(self, predictions: Predictions) -> Floats:
        return self.loss.of_rows(predictions.truth, predictions.answers)

    def metric(self, name: object) -> Metric:
        return find_metric(name, {metric.name: metric for metric in self.metrics})

    @property
    def metrics(self) -> list[Metric]:
        return list(dict.fromkeys([*REGRESSION_METRICS.values(), self.lead]))

    @property
    def lead(self) -> Metric:
        if self.loss.name not in _LOSS_METRICS:
            return REGRESSION_METRICS["mae" if self.loss.name == "absolute" else "rmse"]
        name, title = _LOSS_METRICS[self.loss.name]
        compute = partial(mean_loss, self.loss)
        return Metric(name, title, compute, sign=-1, bounds=(0, float("inf")), basis="mean")
