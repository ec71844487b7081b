"""Calibrating each member's predictions, and pooling them: of classes, or of a number."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize
from scipy.special import log_softmax

from secondguess.core.scoring.losses import Loss
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, softmax

# How firmly the weights are drawn towards equal. The penalty does not grow with the rows, so it
# matters only on small tables.
_EQUAL_WEIGHTS_PENALTY = 4.0
# Large enough that the weights' sum is as good as one.
_SUM_PENALTY = 100.0
MIXTURE_FLOOR = 1e-4
_NEWTON_STEPS, _EM_STEPS = 25, 200
# For weights of least log loss: what bounds one row's say, and each member's rows to start with.
_LIKELIHOOD_FLOOR, _PRIOR_ROWS = 1e-3, 0.1
# The same pull for weights of log odds, in units of log loss.
PRIOR_STRENGTH = 10.0


@dataclass(frozen=True, eq=False)
class Labels:
    """The true class and the weight of each row on which members are scored."""

    y: Codes
    weights: Floats

    def take(self, rows: Indices | Mask) -> "Labels":
        return Labels(self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class Temperature:
    """Temperature scaling: adds ``floor``, then raises to ``power``, the inverse temperature."""

    floor: float
    power: float

    def apply(self, probabilities: Floats) -> Floats:
        lifted = probabilities + self.floor
        raised = (lifted / lifted.max(axis=1, keepdims=True)) ** self.power
        return raised / raised.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    sharpening: Temperature

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated probabilities of shape (members, rows, classes)."""
        return self.sharpening.apply(np.einsum("m,mrc->rc", self.weights, of_members))


@dataclass(frozen=True, eq=False)
class LogMixture:
    """A weighted sum of log probabilities: the members', and last that of their weighted mean.

    The mean suits forests, whose zeros are too sure. The sum of ``powers`` is a temperature.
    """

    mean_weights: Floats
    powers: Floats

    @property
    def weights(self) -> Floats:
        return self.powers[:-1] + self.powers[-1] * self.mean_weights

    def apply(self, of_members: Floats) -> Floats:
        logs = _floored_logs(of_members, self.mean_weights)
        return softmax(np.einsum("m,mrc->rc", self.powers, logs))


def _floored_logs(of_members: Floats, mean_weights: Floats) -> Floats:
    """With a floor, so that no member can rule a class out alone."""
    terms = np.concatenate([of_members, np.einsum("m,mrc->rc", mean_weights, of_members)[None]])
    terms += MIXTURE_FLOOR * min(1, 10 / terms.shape[-1])
    return np.log(terms, out=terms)


def fit_temperature(
    probabilities: Floats, labels: Labels, floor: float, prior_strength: float = 1.0
) -> Temperature:
    """The power of least log loss, by Newton's method, under a Gamma prior whose mode is 1."""
    logs, weights = np.log(probabilities + floor), labels.weights
    of_truth, power = weights @ logs[np.arange(len(logs)), labels.y], 1.0
    for _ in range(_NEWTON_STEPS):
        terms = Temperature(floor, power).apply(probabilities) * logs
        means = terms.sum(axis=1)
        slope = weights @ means - of_truth + prior_strength * (1 - 1 / power)
        curvature = weights @ ((terms * logs).sum(axis=1) - means**2) + prior_strength / power**2
        step = slope / curvature
        power = float(np.clip(power - step, power / 2, power * 2))
        if abs(step) < 1e-3 * power:
            break
    return Temperature(floor, power)


def fit_weights(of_members: Floats, labels: Labels) -> Floats:
    """The members' shares in the mean of least squared error.

    On small tables that gave better predictions than the least log loss, which a few rows can sway.
    """
    n_members, n_rows, n_classes = of_members.shape
    roots = np.sqrt(labels.weights)
    flat = (of_members * roots[:, None]).reshape(n_members, n_rows * n_classes)
    gram = flat @ flat.T + _EQUAL_WEIGHTS_PENALTY * np.eye(n_members)
    moments = of_members[:, np.arange(n_rows), labels.y] @ labels.weights
    moments += _EQUAL_WEIGHTS_PENALTY / n_members
    weights = least_non_negative(gram + _SUM_PENALTY, moments + _SUM_PENALTY)
    return weights / weights.sum()


def likeliest_weights(of_members: Floats, labels: Labels) -> Floats:
    """The members' shares in the mean of least log loss, by expectation-maximisation."""
    of_truth = of_members[:, np.arange(len(labels.y)), labels.y] + _LIKELIHOOD_FLOOR
    weights = np.full(len(of_members), 1 / len(of_members))
    for _ in range(_EM_STEPS):
        weights = weights * (of_truth @ (labels.weights / (weights @ of_truth))) + _PRIOR_ROWS
        weights /= weights.sum()
    return weights


def fit_mixture(of_members: Floats, labels: Labels, by_log_loss: bool = False) -> Mixture:
    """A mean of calibrated members is underconfident, so it is calibrated again."""
    weights = (likeliest_weights if by_log_loss else fit_weights)(of_members, labels)
    mean = np.einsum("m,mrc->rc", weights, of_members)
    return Mixture(weights, fit_temperature(mean, labels, MIXTURE_FLOOR, prior_strength=3.0))


def fit_log_mixture(of_members: Floats, labels: Labels) -> LogMixture:
    mean_weights = fit_weights(of_members, labels)
    return LogMixture(mean_weights, fit_powers(_floored_logs(of_members, mean_weights), labels))


def fit_powers(logs: Floats, labels: Labels, prior: Floats | None = None) -> Floats:
    """The non-negative weights of least log loss for a sum of these, by Newton's method.

    They are drawn towards the ``prior``, or else towards equal shares.
    """
    n_members, n_rows, n_classes = logs.shape
    rows, usual = np.arange(n_rows), np.full(n_members, 1 / n_members) if prior is None else prior
    of_truth = logs[:, rows, labels.y] @ labels.weights

    def loss_and_pooled(weights: Floats) -> tuple[float, Floats]:
        mixed = log_softmax(np.tensordot(weights, logs, 1), axis=1)
        penalty = PRIOR_STRENGTH / 2 * np.square(weights - usual).sum()
        return penalty - labels.weights @ mixed[rows, labels.y], np.exp(mixed)

    weights, (loss, pooled) = usual, loss_and_pooled(usual)
    for _ in range(_NEWTON_STEPS):
        means = np.einsum("mrc,rc->mr", logs, pooled)
        slopes = means @ labels.weights - of_truth + PRIOR_STRENGTH * (weights - usual)
        spread = (logs - means[:, :, None]) * np.sqrt(pooled * labels.weights[:, None])
        spread = spread.reshape(n_members, n_rows * n_classes)
        curvature = spread @ spread.T + PRIOR_STRENGTH * np.eye(n_members)
        step = least_non_negative(curvature, curvature @ weights - slopes) - weights
        while is_large := np.abs(step).max() > 1e-3:
            new_loss, pooled = loss_and_pooled(weights + step)
            if new_loss <= loss:
                break
            step /= 2
        weights = weights + step
        if not is_large:
            break
        loss = new_loss
    return np.maximum(weights, 0)


def least_non_negative(gram: Floats, moments: Floats) -> Floats:
    """The non-negative x of least x·gram·x / 2 - moments·x."""
    root = linalg.cholesky(gram)
    return optimize.nnls(root, linalg.solve_triangular(root, moments, trans="T"))[0]


# How firmly the weights are drawn towards equal, in units of one row's mean loss.
_EQUAL_SHARES_PENALTY = 10.0
_REWEIGHTINGS = 12
# As a share of the usual error, or count: a smaller one gains a row no more weight.
_SMALLEST = 0.05


@dataclass(frozen=True)
class Adjustment:
    """Multiplies and shifts predictions, and keeps them within bounds."""

    low: float
    high: float
    factor: float = 1.0
    shift: float = 0.0

    def apply(self, predicted: Floats) -> Floats:
        return np.clip(self.factor * predicted + self.shift, self.low, self.high)

    def fitted(self, predicted: Floats, y: Floats, weights: Floats, loss: Loss) -> "Adjustment":
        """With the factor or shift that takes away the bias of these predictions."""
        predicted = self.apply(predicted)
        if loss.quantile is None and self.low >= 0 and (total := weights @ predicted) > 0:
            return replace(self, factor=float(weights @ y / total))
        return replace(self, shift=loss.best_constant(y - predicted, weights))


@dataclass(frozen=True, eq=False)
class WeightedMean:
    weights: Floats
    adjustment: Adjustment

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated predictions of shape (members, rows, 1)."""
        return self.adjustment.apply(np.einsum("m,mrc->rc", self.weights, of_members))


def fit_shares(of_members: Floats, y: Floats, weights: Floats, loss: Loss) -> Floats:
    """The shares of least loss, for predictions of shape (members, rows), by reweighted squares."""
    errors = of_members - y
    errors /= np.abs(errors).max() or 1
    shares = np.full(len(errors), 1 / len(errors))
    if loss.name == "squared":
        return _least_squares(errors, weights)
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(shares @ (of_members if loss.quantile is None else errors))
        sizes += _SMALLEST * sizes.mean() or 1
        # Hunter and Lange's bound on a quantile's loss. A deviance sets the variance.
        offsets = 0 if loss.quantile is None else (2 * loss.quantile - 1) * sizes
        shares = _least_squares(errors - offsets, weights / sizes ** (loss.power or 1))
    return shares


def _least_squares(errors: Floats, weights: Floats) -> Floats:
    gram = errors * weights @ errors.T
    gram /= gram.diagonal().min() / len(weights) + 1e-12 * gram.max() or 1
    gram += _EQUAL_SHARES_PENALTY * np.eye(len(gram))
    # Shares that sum to one and have the least squares are a multiple of this solution.
    shares = least_non_negative(gram, np.ones(len(gram)))
    return shares / shares.sum()
