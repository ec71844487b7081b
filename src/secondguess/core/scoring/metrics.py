"""Scores of predictions against the truth. Every one counts rows by their weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Mask, Targets
from secondguess.runtime.errors import OptionError, suggestion

# One confident mistake would otherwise outweigh all the other rows.
PROBABILITY_FLOOR = 0.001
CALIBRATION_BINS = 10
_ARRAYS = ("truth", "predicted", "probabilities", "weights", "exposures")
_BY_RATE = -1


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions beside the true classes, both as positions among the declared classes.

    The metrics of a class are those of the ``positive`` class if there is one, and otherwise the
    plain mean over the classes that occur in ``truth``. For a numeric target, both are numbers,
    and ``probabilities`` is the model's one output. ``exposures`` change no error, only the order
    of the rows' rates and the guess to beat.
    """

    truth: Targets
    predicted: Targets
    probabilities: Floats
    weights: Floats
    positive: int | None = None
    exposures: Floats | None = None

    @property
    def _arrays(self) -> list[str]:
        return [name for name in _ARRAYS if getattr(self, name) is not None]

    @property
    def is_numeric(self) -> bool:
        return self.truth.dtype.kind == "f"

    def take(self, rows: Indices | Mask) -> "Predictions":
        return replace(self, **{name: getattr(self, name)[rows] for name in self._arrays})

    @staticmethod
    def joined(parts: "list[Predictions]") -> "Predictions":
        arrays: Any = {
            name: np.concatenate([getattr(x, name) for x in parts]) for name in parts[0]._arrays
        }
        return Predictions(**arrays)

    def reweighted(self, weights: Floats) -> "Predictions":
        """The same rows under other weights, which need not be sorted again."""
        other = replace(self, weights=weights)
        vars(other)["_rankings"] = self._rankings
        return other

    def counts_above(self, code: int) -> tuple[Floats, Floats, Floats]:
        """A class's distinct probabilities, falling; and the weight of its own rows, and of the
        others, that reach each.
        """
        if code not in self._rankings:
            self._rankings[code] = np.unique(-self.probabilities[:, code], return_inverse=True)
        (negated, rank), inside = self._rankings[code], self.truth == code
        hits, alarms = (np.bincount(rank, self.weights * x).cumsum() for x in (inside, ~inside))
        return -negated, hits, alarms

    @property
    def amounts(self) -> tuple[Floats, Floats]:
        """Each row's actual and expected amount: of the number, or of the positive class."""
        if self.is_numeric:
            return self.truth * 1.0, self.predicted * 1.0
        return (self.truth == self.positive) * 1.0, self.probabilities[:, self.positive]

    @property
    def sizes(self) -> Floats:
        """Each row's weight, times any exposure."""
        return self.weights if self.exposures is None else self.weights * self.exposures

    @property
    def rank_of_rate(self) -> Indices:
        """From 0 for the rows of which most is expected, for their exposure."""
        if _BY_RATE not in self._rankings:
            rates = self.amounts[1]
            if self.exposures is not None:
                # Dividing leaves equal rates unequal in their last bits.
                rates = rates / np.where(self.exposures > 0, self.exposures, np.inf)
                rates = (rates / (np.abs(rates).max() or 1)).astype(np.float32).astype(np.float64)
            self._rankings[_BY_RATE] = np.unique(-rates, return_inverse=True)
        return self._rankings[_BY_RATE][1]

    @cached_property
    def _rankings(self) -> dict[int, tuple[Floats, Indices]]:
        return {}

    @cached_property
    def confusion(self) -> Floats:
        """Weights of shape (true class, predicted class). Numbers have no classes."""
        if self.is_numeric:
            return np.zeros((0, 0))
        n = self.probabilities.shape[1]
        pairs = self.truth.astype(np.intp) * n + self.predicted
        return np.bincount(pairs, self.weights, n * n).astype(np.float64).reshape(n, n)

    @property
    def scored_classes(self) -> Indices:
        """The positive class, or all of them; but never one that has no rows here."""
        present = np.flatnonzero(self.confusion.sum(axis=1))
        return present if self.positive is None else present[present == self.positive]


def accuracy(predictions: Predictions) -> float:
    return float(predictions.confusion.trace() / predictions.confusion.sum())


def balanced_accuracy(predictions: Predictions) -> float:
    return recall(replace(predictions, positive=None))


def log_loss(predictions: Predictions) -> float:
    losses = -np.log(np.maximum(_of_truth(predictions), PROBABILITY_FLOOR))
    return float(np.average(losses, weights=predictions.weights))


def brier(predictions: Predictions) -> float:
    """The squared error summed over the classes; halved for two, as is the custom."""
    probabilities = predictions.probabilities
    errors = np.einsum("rc,rc->r", probabilities, probabilities) - 2 * _of_truth(predictions) + 1
    mean = float(np.average(errors, weights=predictions.weights))
    return mean / 2 if probabilities.shape[1] == 2 else mean


def calibration_bins(predictions: Predictions) -> Floats:
    """For each bin of probability: its weight, the weight expected to be true, and that which is.

    The probability is the positive class's, or else the likeliest class's.
    """
    probabilities, positive = predictions.probabilities, predictions.positive
    about = probabilities.argmax(axis=1) if positive is None else positive
    said = probabilities[np.arange(len(probabilities)), about]
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], said)
    amounts = (1, said, predictions.truth == about)
    return np.array([np.bincount(bins, predictions.weights * x, CALIBRATION_BINS) for x in amounts])


def calibration_error(predictions: Predictions) -> float:
    return error_of_bins(calibration_bins(predictions))


def error_of_bins(bins: Floats) -> float:
    """The mean distance between a probability and how often it came true."""
    totals, expected, observed = bins
    return float(np.abs(expected - observed).sum() / totals.sum())


def mcc(predictions: Predictions) -> float:
    """Matthews' correlation of predictions and classes; 0 if either never varies."""
    shares = predictions.confusion / predictions.confusion.sum()
    true, predicted = shares.sum(axis=1), shares.sum(axis=0)
    if min(np.count_nonzero(true), np.count_nonzero(predicted)) < 2:
        return 0.0
    spread = np.sqrt((true @ (1 - true)) * (predicted @ (1 - predicted)))
    return float((shares.trace() - true @ predicted) / spread)


def kappa(predictions: Predictions) -> float:
    shares = predictions.confusion / predictions.confusion.sum()
    by_chance = shares.sum(axis=0) @ shares.sum(axis=1)
    return 1.0 if by_chance >= 1 else float((shares.trace() - by_chance) / (1 - by_chance))


def precision(predictions: Predictions) -> float:
    return _share_right(predictions, predictions.confusion.sum(axis=0))


def recall(predictions: Predictions) -> float:
    return _share_right(predictions, predictions.confusion.sum(axis=1))


def f1(predictions: Predictions) -> float:
    confusion = predictions.confusion
    return _share_right(predictions, (confusion.sum(axis=0) + confusion.sum(axis=1)) / 2)


def auc(predictions: Predictions) -> float:
    """The chance that a row of a class gets more of its probability than a row of the rest."""
    return _mean_area(predictions, roc_area)


def lorenz_curve(rows: Predictions) -> tuple[Floats, Floats]:
    """From the highest expected rate: the shares of the exposure, and of the amount, so far."""
    rank, actual = rows.rank_of_rate, rows.weights * rows.amounts[0]
    sizes, found = (np.append(0, np.bincount(rank, x).cumsum()) for x in (rows.sizes, actual))
    return sizes / (sizes[-1] or np.nan), found / (found[-1] or np.nan)


def gini(predictions: Predictions) -> float:
    """For a number, twice the area between Lorenz's curve and chance. For classes, 2 AUC - 1."""
    if not predictions.is_numeric:
        return 2 * auc(predictions) - 1
    if not len(predictions.truth):
        return np.nan
    sizes, found = lorenz_curve(predictions)
    return float(2 * np.trapezoid(found, sizes) - 1)


def average_precision(predictions: Predictions) -> float:
    """The mean, over a class's rows, of the precision among the rows ranked at least as high."""
    return _mean_area(predictions, precision_recall_area)


def roc_area(hits: Floats, alarms: Floats) -> float:
    return float(np.trapezoid(np.append(0, hits / hits[-1]), np.append(0, alarms / alarms[-1])))


def precision_recall_area(hits: Floats, alarms: Floats) -> float:
    precisions = hits / np.where(hits > 0, hits + alarms, 1)
    return float(np.diff(hits, prepend=0) @ precisions / hits[-1])


def _mean_area(predictions: Predictions, area: Callable[[Floats, Floats], float]) -> float:
    if np.count_nonzero(predictions.confusion.sum(axis=1)) < 2:
        return np.nan
    areas = [area(*predictions.counts_above(code)[1:]) for code in predictions.scored_classes]
    return float(np.mean(areas)) if areas else np.nan


def _of_truth(predictions: Predictions) -> Floats:
    return predictions.probabilities[np.arange(len(predictions.truth)), predictions.truth]


def _share_right(predictions: Predictions, totals: Floats) -> float:
    """The mean over classes of right predictions / total, counting 0 where the total is 0."""
    classes = predictions.scored_classes
    right, totals = predictions.confusion.diagonal()[classes], totals[classes]
    return float(np.mean(right / np.where(totals > 0, totals, 1))) if len(classes) else np.nan


@dataclass(frozen=True)
class Metric:
    """``compute`` gives NaN where the rows cannot define the score, as AUC for a single class."""

    name: str
    title: str
    compute: Callable[[Predictions], float] = field(compare=False)
    is_share: bool = False
    is_per_class: bool = False
    # 1 where more is better, and -1 where less is.
    sign: int = 1
    bounds: tuple[float, float] = (0, 1)
    # What it is computed from: the confusion matrix, a mean over rows, or bins or the order of
    # the probabilities.
    basis: Literal["predicted", "mean", "bins", "ranking"] = "predicted"
    # Whether it grows with the scale of a numeric target.
    has_units: bool = False

    def merit(self, scores: Any) -> Any:
        """Higher for a better score, on a scale that does not depend on the target's units."""
        if self.has_units:
            scores = np.log(np.maximum(scores, np.finfo(float).tiny))
        return self.sign * scores


METRICS = {
    metric.name: metric
    for metric in [
        Metric("accuracy", "accuracy", accuracy, is_share=True),
        Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy, is_share=True),
        Metric("log_loss", "log loss", log_loss, sign=-1, bounds=(0, np.inf), basis="mean"),
        Metric("kappa", "kappa", kappa, bounds=(-1, 1)),
        Metric("precision", "precision", precision, is_share=True, is_per_class=True),
        Metric("recall", "recall", recall, is_share=True, is_per_class=True),
        Metric("f1", "F1", f1, is_per_class=True),
        Metric("auc", "AUC", auc, is_per_class=True, basis="ranking"),
        Metric(
            "average_precision",
            "average precision",
            average_precision,
            is_per_class=True,
            basis="ranking",
        ),
        Metric("brier", "Brier score", brier, sign=-1, bounds=(0, 2), basis="mean"),
        Metric("mcc", "Matthews correlation", mcc, bounds=(-1, 1)),
        Metric("calibration_error", "calibration error", calibration_error, sign=-1, basis="bins"),
    ]
}
GINI = Metric("gini", "Gini coefficient", gini, bounds=(-1, 1), basis="ranking")
_SCIKIT_LEARN_NAMES = {
    "roc_auc": "auc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "brier_score": "brier",
    "matthews_corrcoef": "mcc",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_mean_absolute_percentage_error": "mape",
    "neg_mean_poisson_deviance": "poisson_deviance",
    "neg_mean_gamma_deviance": "gamma_deviance",
}


def find_metric(name: object, among: dict[str, Metric] = METRICS) -> Metric:
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    key = _SCIKIT_LEARN_NAMES.get(key, key)
    if key not in among:
        raise OptionError(
            f"There is no metric {name!r}.{suggestion(key, among)} "
            f"The metrics are {', '.join(among)}."
        )
    return among[key]
