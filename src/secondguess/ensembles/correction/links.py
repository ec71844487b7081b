"""The scale on which a correction adds to an old model and pools candidates, and its loss.

Outputs are probabilities, or one column of numbers. Scores are those on the link's scale.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax, softmax

from secondguess.core.scoring.losses import Loss, deviance
from secondguess.core.scoring.metrics import PROBABILITY_FLOOR
from secondguess.ensembles.auto.mixture import PRIOR_STRENGTH, Labels, fit_powers
from secondguess.runtime.arrays import Floats, Mask, Targets
from secondguess.table.examples import Examples

POOLING_FLOOR = 1e-4
TINY = 1e-30


def floored_log(probabilities: Floats) -> Floats:
    return np.log(probabilities + POOLING_FLOOR)


def log_mean_loss(loss: Loss, losses: Floats, weights: Floats) -> float:
    """A row's negative log-likelihood under the likeliest spread of errors, less a constant."""
    mean = max(float(np.average(losses, weights=weights)), np.finfo(float).tiny)
    return float(np.log(mean)) / (2 if loss.quantile is None else 1)


def fit_mean_weights(loss: Loss, numbers: Floats, examples: Examples, prior: Floats) -> Floats:
    """From numbers of shape (candidates, rows). The weights add up to 1, and none is negative."""

    def penalised(weights: Floats) -> float:
        losses, away = loss.of_rows(examples.y, weights @ numbers), weights - prior
        penalty = PRIOR_STRENGTH * float(away @ away) / 2 / len(examples)
        return log_mean_loss(loss, losses, examples.weights) + penalty

    whole = optimize.LinearConstraint(np.ones(len(prior)), 1, 1)
    found = optimize.minimize(
        penalised, prior, method="SLSQP", bounds=[(0, 1)] * len(prior), constraints=whole
    )
    # The search may stall at a corner of the loss, or beside a candidate that is exact.
    weights = min([found.x.clip(0), *np.eye(len(prior))], key=lambda x: penalised(x / x.sum()))
    return weights / weights.sum()


# On a log scale, a number counts as no less than this share of the typical one.
LEAST_SHARE = 1e-3
MAX_LOG = 30.0
SCORE_DECIMALS = 9
# The width of the pinball loss's rounded corner, in typical errors.
_CORNER = 0.05


class Link(Protocol):
    # A typical second derivative of a row's loss. It only rescales, so that L-BFGS is quick.
    curvature: ClassVar[float]

    @property
    def noise(self) -> float:
        """What penalties are multiplied by, where most rows say very little, as of claims."""

    def scores(self, outputs: Floats) -> Floats: ...

    def outputs(self, scores: Floats) -> Floats: ...

    def loss_and_gradient(self, scores: Floats, y: Targets) -> tuple[Floats, Floats]:
        """Each row's negative log-likelihood, and its derivatives by the scores."""

    def curvatures(self, scores: Floats, y: Targets) -> Floats:
        """About the second derivatives, for a Newton step in all the scores at once."""

    def shifted(self, outputs: Floats, shifts: Floats) -> Floats:
        """With ``shifts`` added to their scores."""

    def hedge(self, variance: float) -> float:
        """What to multiply the scores by, if each is out by a shift of this variance."""

    def unshifted(self, examples: Examples, scores: Floats, shifts: Floats) -> Examples:
        """Rows whose targets follow ``scores`` + ``shifts``, made to follow the scores alone."""

    def row_losses(self, outputs: Floats, y: Targets) -> Floats:
        """What a held-out row is judged by."""

    def mean_loss(self, outputs: Floats, examples: Examples, among: Mask) -> float:
        """For choosing settings. Its differences are in nats a row, whatever the target's unit."""

    def fit_weights(self, of_members: Floats, examples: Examples, prior: Floats) -> Floats:
        """From outputs of shape (members, rows, outputs)."""

    def pooled(self, weights: Floats, of_members: Floats) -> Floats: ...

    def moved(self, old: Floats, new: Floats, steps: Floats) -> Floats:
        """Part of the way from the old outputs to the new: a share of it for each output."""


@dataclass(frozen=True)
class LogOdds:
    curvature: ClassVar[float] = 0.15
    noise: ClassVar[float] = 1.0

    def scores(self, outputs: Floats) -> Floats:
        logs = floored_log(outputs)
        # Rounded, or trees would split between two roundings of one score, which vary by machine.
        return (logs - logs.mean(axis=1, keepdims=True)).round(SCORE_DECIMALS)

    def outputs(self, scores: Floats) -> Floats:
        return softmax(scores, axis=1)

    def loss_and_gradient(self, scores: Floats, y: Targets) -> tuple[Floats, Floats]:
        logs, truths = log_softmax(scores, axis=1), (np.arange(len(y)), y)
        gradient = np.exp(logs)
        gradient[truths] -= 1
        return -logs[truths], gradient

    def curvatures(self, scores: Floats, y: Targets) -> Floats:
        chances = self.outputs(scores)
        return 2 * chances * (1 - chances)

    def shifted(self, outputs: Floats, shifts: Floats) -> Floats:
        raised = outputs * np.exp(shifts)
        return raised / np.maximum(raised.sum(axis=1, keepdims=True), TINY)

    def hedge(self, variance: float) -> float:
        """MacKay's approximation. The log-odds of two classes vary four times as much as each."""
        return float((1 + np.pi * variance / 2) ** -0.5)

    def unshifted(self, examples: Examples, scores: Floats, shifts: Floats) -> Examples:
        ratios = log_softmax(scores, axis=1) - log_softmax(scores + shifts, axis=1)
        weights = examples.weights * np.exp(ratios[np.arange(len(examples)), examples.y])
        return examples.with_weights(weights / weights.mean())

    def row_losses(self, outputs: Floats, y: Targets) -> Floats:
        return -np.log(np.maximum(outputs[np.arange(len(y)), y], PROBABILITY_FLOOR))

    def mean_loss(self, outputs: Floats, examples: Examples, among: Mask) -> float:
        of_truth = outputs[among, examples.y[among]]
        return float(-np.average(floored_log(of_truth), weights=examples.weights[among]))

    def fit_weights(self, of_members: Floats, examples: Examples, prior: Floats) -> Floats:
        """No weight is negative. Their sum is free, so it serves as a temperature."""
        labels = Labels(examples.y, examples.weights / examples.weights.mean())
        return fit_powers(floored_log(of_members), labels, prior)

    def pooled(self, weights: Floats, of_members: Floats) -> Floats:
        return softmax(np.einsum("m,mrc->rc", weights, floored_log(of_members)), axis=1)

    def moved(self, old: Floats, new: Floats, steps: Floats) -> Floats:
        """A class gives up only its share of what it would lose, and the others gain that less."""
        taken, wanted = steps * np.maximum(old - new, 0), np.maximum(new - old, 0)
        shares = wanted / np.maximum(wanted.sum(axis=1, keepdims=True), TINY)
        return old - taken + shares * taken.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class NumberLink:
    """A score is a number's distance from ``centre``, or the log of its ratio to it, in units of
    a typical error. On the log scale a mean is fitted by its deviance, or else by Poisson's, which
    leaves no bias.
    """

    loss: Loss
    is_log: bool
    centre: float
    unit: float

    curvature: ClassVar[float] = 1.0

    @property
    def power(self) -> float:
        return self.loss.power or 1.0

    @property
    def noise(self) -> float:
        return 1.0 if self.loss.power is None else max(self.unit**2, 1.0)

    def scores(self, outputs: Floats) -> Floats:
        if self.is_log:
            return np.log(np.maximum(outputs / self.centre, LEAST_SHARE)) / self.unit
        return (outputs - self.centre) / self.unit

    def outputs(self, scores: Floats) -> Floats:
        if self.is_log:
            return self.centre * np.exp(np.minimum(self.unit * scores, MAX_LOG))
        return self.centre + self.unit * scores

    def loss_and_gradient(self, scores: Floats, y: Targets) -> tuple[Floats, Floats]:
        truth, level = y[:, None].astype(np.float64), self.loss.quantile
        if level is None and self.is_log:
            means, truth = np.maximum(self.outputs(scores) / self.centre, TINY), truth / self.centre
            losses = deviance(truth, means, self.power)[:, 0] / 2
            return losses / self.unit**2, (means - truth) * means ** (1 - self.power) / self.unit
        errors = scores - self.scores(truth)
        if level is None:
            return errors[:, 0] ** 2 / 2, errors
        losses = _CORNER * np.logaddexp(0, errors / _CORNER) - level * errors
        spread = np.sqrt(level * (1 - level))
        return losses[:, 0] / spread, (expit(errors / _CORNER) - level) / spread

    def gradient_and_hessian(self, scores: Floats, examples: Examples) -> tuple[Floats, Floats]:
        """For boosting. A quantile's steps are those of the gradient alone."""
        _, gradient = self.loss_and_gradient(scores[:, None], examples.y)
        weights = examples.weights / examples.weights.mean()
        hessian = self.curvatures(scores[:, None], examples.y)
        return weights * gradient[:, 0], weights * hessian[:, 0]

    def curvatures(self, scores: Floats, y: Targets) -> Floats:
        if self.is_log and self.loss.quantile is None:
            # No less than the truth, or a prediction that is far too low would overshoot.
            means = np.maximum(self.outputs(scores) / self.centre, TINY)
            return np.maximum(means, y[:, None] / self.centre) * means ** (1 - self.power)
        return np.ones_like(scores)

    def shifted(self, outputs: Floats, shifts: Floats) -> Floats:
        return outputs * np.exp(self.unit * shifts) if self.is_log else outputs + self.unit * shifts

    def hedge(self, variance: float) -> float:
        return 1.0

    def unshifted(self, examples: Examples, scores: Floats, shifts: Floats) -> Examples:
        y = self.shifted(examples.y[:, None] * 1.0, -shifts)[:, 0]
        return examples.with_target(examples.target, y)

    def row_losses(self, outputs: Floats, y: Targets) -> Floats:
        return self.loss.of_rows(y * 1.0, outputs[:, 0])

    def mean_loss(self, outputs: Floats, examples: Examples, among: Mask) -> float:
        losses = self.row_losses(outputs[among], examples.y[among])
        return log_mean_loss(self.loss, losses, examples.weights[among])

    def fit_weights(self, of_members: Floats, examples: Examples, prior: Floats) -> Floats:
        numbers = of_members[:, :, 0]
        weights = fit_mean_weights(self.loss, numbers, examples, prior)
        total, predicted = examples.weights @ examples.y, weights @ numbers @ examples.weights
        # A deviance is for counts and amounts, which must add up to the right total.
        is_scaled = self.loss.power is not None and min(total, predicted) > 0
        return weights * (total / predicted if is_scaled else 1.0)

    def pooled(self, weights: Floats, of_members: Floats) -> Floats:
        return np.einsum("m,mrc->rc", weights, of_members)

    def moved(self, old: Floats, new: Floats, steps: Floats) -> Floats:
        # Unlike old + steps × (new - old), this is monotone in both even as it is rounded.
        return (1 - steps) * old + steps * new


def number_links(loss: Loss, old: Floats, examples: Examples) -> list[NumberLink]:
    """Those that suit these rows: the plain scale, and the log scale if no target is negative."""
    y, weights, links = examples.y, examples.weights, []
    mean = float(np.average(y, weights=weights))
    if loss.power is not None:
        ratios = [np.maximum(old[:, 0] / mean, LEAST_SHARE), np.ones(len(y))]
        least = min(_dispersion(y / mean, x, weights, loss.power) for x in ratios)
        return [NumberLink(loss, True, mean, max(least**0.5, 1e-6))]
    for is_log in [False] + [True] * bool(y.min() >= 0 and mean > 0):
        link = NumberLink(loss, is_log, mean, 1.0)
        before, truth = link.scores(old)[:, 0], link.scores(y * 1.0)
        if is_log and loss.quantile is None:
            means = np.exp(before) * mean / np.average(np.exp(before), weights=weights)
            squares = deviance(y / mean, means / mean, 1)
        else:
            squares = (truth - before - np.average(truth - before, weights=weights)) ** 2
        # An old model that is worse than a constant says nothing of the errors to come.
        error, spread = np.sqrt(np.average(squares.clip(0), weights=weights)), truth.std() or 1.0
        links.append(replace(link, unit=float(np.clip(error, 1e-6 * spread, spread))))
    return links


def _dispersion(y: Floats, means: Floats, weights: Floats, power: float) -> float:
    """From the slopes' own spread. The mean deviance is far too small where most targets are 0."""
    means, weights = means / np.average(means, weights=weights), weights / weights.mean()
    slopes = weights * (y - means) * means ** (1 - power)
    return float(slopes @ slopes / (weights @ means ** (2 - power)))
