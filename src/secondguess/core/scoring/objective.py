"""What a model's predictions are for. Every workflow decides, judges and chooses by this."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.scoring.costs import MATRIX, cost_matrix, parse_costs
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.metrics import GINI, METRICS, Metric, Predictions, find_metric
from secondguess.core.scoring.regression_metrics import (
    COVERED,
    REGRESSION_METRICS,
    error_metric,
    mean_loss,
)
from secondguess.core.scoring.thresholds import (
    Choice,
    best_threshold,
    parse_threshold,
    predictions_at,
    threshold_for_level,
)
from secondguess.core.targets import positive_class
from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.runtime.errors import OptionError
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

# Below this share of the rows, never predicting a class already looks accurate.
RARE_SHARE = 0.2
# With one figure held at a level, the other says how good the model is.
_LEAD_OF_AIM = {"precision": "recall", "recall": "precision", "top": "precision"}


@dataclass(frozen=True)
class Objective:
    """The class of interest, when to predict it, and what mistakes cost.

    Classes are positions in the model's declared order. ``Objective()`` predicts the likeliest
    class and judges by accuracy. A user's options go through ``with_options``.
    """

    positive: int | None = None
    # The probability from which the positive class is the prediction.
    threshold: float | None = None
    # Of a miss and of a false alarm; or else the matrix, with a row for each true class.
    costs: tuple[float, float] | None = None
    matrix: tuple[tuple[float, ...], ...] | None = None
    # What chooses the threshold: a metric's name, or precision, recall or top with its level.
    aim: str | None = None
    level: float | None = None
    is_rare: bool = False

    _upgrades: ClassVar = [
        Upgrade(
            "objective",
            add={
                "matrix": None,
                "aim": lambda old: old["costs"] and "cost",
                "level": None,
                "is_rare": False,
            },
        )
    ]

    @staticmethod
    def check_options(threshold: Any, costs: Any) -> None:
        """Refuse bad options for a fit, before any table is read."""
        if threshold is not None and costs is not None:
            raise OptionError("--threshold and --costs each set the threshold. Choose one.")
        if threshold is not None:
            parse_threshold(threshold)
        if costs is not None:
            parse_costs(costs)

    def with_options(
        self,
        target: Column,
        class_totals: Floats,
        positive: Any = None,
        threshold: Any = None,
        costs: Any = None,
        known: Mask | None = None,
    ) -> Self:
        """For rows with these class weights, and with each option that is given in place of its
        own. ``known`` marks the classes of a fitted model, which these rows need not all have.
        """
        seen = class_totals > 0 if known is None else known | (class_totals > 0)
        code = self.positive
        if positive is not None or code is None:
            code = positive_class(target, class_totals, positive, seen)
        new = self
        if self.positive not in (None, code):  # Its threshold and pair were about another class.
            matrix = _frozen(self.cost_matrix(len(target.values))) if self.has_costs else None
            new = type(self)(matrix=matrix)
        is_rare = code is not None and 0 < class_totals[code] < RARE_SHARE * class_totals.sum()
        new = replace(new, positive=code, is_rare=bool(is_rare))
        if costs is not None:
            new = new._with_costs(parse_costs(costs), target, seen)
        if threshold is not None:
            probability, aim, level = parse_threshold(threshold)
            new = replace(new, threshold=probability, aim=aim, level=level)
        if code is None and (new.aim or new.threshold):
            raise OptionError(
                "With over two classes, a threshold needs its class. Give --positive."
            )
        return new

    def _with_costs(self, costs: Any, target: Column, seen: Mask) -> Self:
        cleared = replace(self, threshold=None, costs=None, matrix=None, aim="cost", level=None)
        if not MATRIX.accepts(costs):
            return replace(cleared, costs=costs)
        matrix = cost_matrix(costs, target, seen)
        used = matrix[np.ix_(seen, seen)]
        # With two classes whose mistakes both cost, a threshold can also mend poor calibration.
        is_pair = len(used) == 2 and used[0, 1] > used[0, 0] and used[1, 0] > used[1, 1]
        aim = "cost" if is_pair and self.positive is not None else None
        return replace(cleared, matrix=_frozen(matrix), aim=aim)

    @property
    def has_costs(self) -> bool:
        return self.costs is not None or self.matrix is not None

    @property
    def sets_predictions(self) -> bool:
        """Whether the prediction can be other than the likeliest class."""
        return self.has_costs or self.threshold is not None or self.aim is not None

    @property
    def needs_threshold(self) -> bool:
        """Whether a threshold is still to be chosen, on held-out rows."""
        return self.aim is not None and self.threshold is None

    @property
    def threshold_in_use(self) -> float | None:
        """Until one is chosen, that at which a pair of costs is even."""
        if self.threshold is None and self.costs is not None:
            return self.costs[1] / sum(self.costs)
        return self.threshold

    @property
    def aim_text(self) -> str:
        """As in "the best F1" or "recall=90%"."""
        if self.level is None:
            return f"the best {self.metric(self.aim).title}"
        return f"{self.aim}={100 * self.level:g}%"

    def choose_threshold(self, held_out: Predictions) -> Choice:
        """The threshold that meets the aim on these rows."""
        assert self.positive is not None
        assert self.aim is not None
        if self.level is not None:
            return threshold_for_level(held_out, self.positive, self.aim, self.level)
        rows = replace(held_out, positive=self.positive)
        return Choice(best_threshold(rows, self.positive, self.metric(self.aim)))

    def decide(self, probabilities: Floats, allowed: Mask | None = None) -> Codes:
        """By the threshold; or else the ``allowed`` class of least expected cost; or else the
        likeliest, and the first declared on ties.
        """
        if self.threshold_in_use is not None and self.positive is not None:
            return predictions_at(probabilities, self.positive, self.threshold_in_use)
        if self.matrix is None:
            return probabilities.argmax(axis=1).astype(np.int32)
        # Not a matrix product, which BLAS rounds differently for a row alone and in a batch.
        expected = np.einsum("rt,ta->ra", probabilities, self.cost_matrix(probabilities.shape[1]))
        expected = expected if allowed is None else np.where(allowed, expected, np.inf)
        return expected.argmin(axis=1).astype(np.int32)

    def cost_matrix(self, n_classes: int) -> Floats:
        """Of shape (true class, prediction). With no costs, every mistake costs 1."""
        if self.costs is not None:
            matrix = np.zeros((n_classes, n_classes))
            matrix[self.positive], matrix[:, self.positive] = self.costs
            matrix[self.positive, self.positive] = 0
            return matrix
        if self.matrix is None:
            return 1 - np.eye(n_classes)
        # A mistake about a class that came later costs as much as the worst like it.
        n_known = len(self.matrix)
        matrix = np.pad(np.array(self.matrix), (0, n_classes - n_known), mode="maximum")
        np.fill_diagonal(matrix[n_known:, n_known:], 0)
        return matrix

    def row_costs(self, predictions: Predictions) -> Floats:
        """What each row's prediction cost, before its weight. With no costs, 1 if it was wrong."""
        matrix = self.cost_matrix(predictions.probabilities.shape[1])
        return matrix[predictions.truth, predictions.predicted]

    def metric(self, name: object) -> Metric:
        """Any metric by its name, and ``cost`` if there are costs."""
        if str(name).strip().lower() != "cost":
            return find_metric(name, METRICS | {GINI.name: GINI})
        if not self.has_costs:
            raise OptionError("The metric cost needs the costs of mistakes. Give --costs.")
        costs = np.append(self.costs or self.matrix or 0, 0)
        bounds = float(costs.min()), float(costs.max())
        return Metric("cost", "cost per row", self._mean_cost, sign=-1, bounds=bounds)

    @property
    def metrics(self) -> list[Metric]:
        """All that apply, with accuracy first."""
        own = ["cost"] * self.has_costs + ["gini"] * (self.positive is not None)
        return [*METRICS.values(), *map(self.metric, own)]

    @property
    def usual_metrics(self) -> list[Metric]:
        """What an experiment records if the user names none."""
        return [METRICS[name] for name in ("accuracy", "log_loss", "kappa")]

    def for_model(self, own: "Objective") -> "Objective":
        """What a model is to keep: its ``own`` way of predicting, unless this sets another."""
        if self.sets_predictions:
            return self
        return replace(own, positive=self.positive, is_rare=self.is_rare)

    @property
    def lead(self) -> Metric:
        """The metric that picks a winner and leads a report."""
        if self.has_costs:
            return self.metric("cost")
        if self.aim is not None:
            return METRICS[_LEAD_OF_AIM.get(self.aim, self.aim)]
        if self.threshold is not None:
            return METRICS["f1"]
        return METRICS["average_precision" if self.is_rare else "accuracy"]

    def _mean_cost(self, predictions: Predictions) -> float:
        confusion = predictions.confusion
        return float((confusion * self.cost_matrix(len(confusion))).sum() / confusion.sum())

    def _is_sound(self) -> bool:
        return self.positive is None or self.positive >= 0


def objective_of(model: Any) -> Objective:
    """What a fitted model was trained for. Another library's has the plain objective."""
    found = getattr(model, "_objective", None)  # LightGBM keeps a text under the same name.
    return found if isinstance(found, Objective) else Objective()


def _frozen(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


_LOSS_METRICS = {
    "poisson": ("poisson_deviance", "Poisson deviance"),
    "tweedie": ("tweedie_deviance", "Tweedie deviance"),
    "gamma": ("gamma_deviance", "gamma deviance"),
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
        return self.loss.of_rows(predictions.truth, predictions.predicted)

    def metric(self, name: object) -> Metric:
        return find_metric(name, REGRESSION_METRICS | {x.name: x for x in (self.lead, GINI)})

    @property
    def metrics(self) -> list[Metric]:
        own = [COVERED] if self.loss.level else [GINI] if self.loss.power else []
        return list(dict.fromkeys([*REGRESSION_METRICS.values(), self.lead, *own]))

    @property
    def usual_metrics(self) -> list[Metric]:
        names = ["rmse", "mae", "r2", "wape", *["gini"] * bool(self.loss.power)]
        return list(dict.fromkeys([self.lead, *map(self.metric, names)]))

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


def with_given_loss(own: Objective | None, option: Any) -> RegressionObjective:
    loss = Loss.parse(option)
    is_numeric = isinstance(own, RegressionObjective)
    return RegressionObjective(loss=loss.like(loss_of(own)) if own and is_numeric else loss)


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
        own = with_given_loss(own, "squared" if loss is None else loss)
    own.loss.check_target(examples.target.name, examples.y)
    return own.with_options(examples.target, None, positive, threshold, costs)
