"""Which labels are likely to be wrong, by a forest that saw neither the row nor the model.

Chance errors thin out as the model and the second opinion grow surer. Wrong labels do not: they
leave a floor. So the labels are fitted as a mixture of a true class, whose log-odds are a weighted
sum of both opinions', and a small rate at which each class is written down regardless.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, stats
from scipy.special import softmax

from secondguess.core.splitting.folds import Folds
from secondguess.learners.forest.estimators import RandomForestClassifier
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.workflows.audit.audited import AuditedRows

N_TREES = 60
MAX_TRAINING_ROWS = 8000
# A model that makes under this share of the forest's errors has probably seen the rows.
_TOO_GOOD = 0.25
_ENOUGH_ERRORS = 20


def second_opinion(examples: Examples, folds: Folds, seed: int, n_jobs: int | None) -> Floats:
    """Out-of-fold probabilities. In time order, each period is judged by the others, so that the
    earliest has an opinion too. Only that on the latest helps to confirm a segment.
    """
    fold_of, shuffled = folds.fold_of, random_generator(seed).permutation(len(examples))
    opinion = np.empty((len(examples), examples.n_classes))
    for fold in np.unique(fold_of):
        training = examples.take(shuffled[fold_of[shuffled] != fold][:MAX_TRAINING_ROWS])
        forest = RandomForestClassifier(n_estimators=N_TREES, random_state=seed, n_jobs=n_jobs)
        held = examples.table.take(fold_of == fold)
        opinion[fold_of == fold] = forest._fit_encoded(training)._outputs_encoded(held)
    return opinion


def training_warning(audited: AuditedRows, opinion: Floats | None) -> str | None:
    remedy = "Audit it on rows that it has not seen, or its errors stay hidden."
    if share := audited.trained_share:
        return f"The model was trained on about {share:.0%} of these rows. {remedy}"
    if opinion is None or audited.model.model._prediction_columns:
        return None
    usual = (opinion.argmax(axis=1) != audited.examples.y).sum()
    if share is None and usual >= _ENOUGH_ERRORS and audited.wrong.sum() < _TOO_GOOD * usual:
        return (
            "The model may have been trained on these rows: it makes far fewer errors than a "
            f"forest does out of fold. {remedy}"
        )
    return None


# A label is listed if it is at least this likely to be wrong.
LEAST_SUSPICION = 0.6
_FLOOR_LEVEL, _CHANCE_LEVEL = 0.05, 0.01
_MAX_FITTED_CELLS = 60_000
_MODEL_FLOOR, _FOREST_FLOOR = 1e-5, 0.01
# How far the weights, the classes' shifts and their log rates of noise may stray, as variances.
_WEIGHT_SPREAD, _SHIFT_SPREAD, _RATE_SPREAD = 4.0, 4.0, 1.0
_FIRST_NOISE = 0.03
# The share of the disagreements from which they are mostly noise.
_MOSTLY = 0.75
# True cases that look just like another class leave a floor too, which the mixture takes for
# noise. No rows can rule out this many of them (the rule of three), or this share of a short list.
_LOOKALIKES, _LOOKALIKE_SHARE = 3, 1 / 3


@dataclass(frozen=True, eq=False)
class SuspectLabels:
    """The likeliest first. ``probabilities`` are of the suggested class, given the label.

    ``false_alarms`` is how many of these labels are expected to be right after all.
    """

    rows: Indices
    suggested: Codes
    probabilities: Floats
    false_alarms: float

    @classmethod
    def none(cls) -> "SuspectLabels":
        return cls(np.empty(0, np.intp), np.empty(0, np.int32), np.empty(0), 0.0)


@dataclass(frozen=True, eq=False)
class _Mixture:
    weights: Floats
    shifts: Floats
    rates: Floats
    log_likelihood: float = np.nan

    def true_classes(self, logs: Floats) -> Floats:
        """From log probabilities of shape (opinions, rows, classes)."""
        return softmax(np.tensordot(self.weights, logs, 1) + self.shifts, axis=1)

    def posterior(self, logs: Floats, y: Codes) -> Floats:
        """The probability of each true class, given the label."""
        prior = self.true_classes(logs)
        joint = prior * self.rates[y, None]
        joint[np.arange(len(y)), y] += (1 - self.rates.sum()) * prior[np.arange(len(y)), y]
        return joint / joint.sum(axis=1, keepdims=True)


def suspect_labels(audited: AuditedRows, opinion: Floats, among: Mask, seed: int) -> SuspectLabels:
    """``among`` leaves out the blind spots, where it is the model that is wrong."""
    rows = np.flatnonzero(among)
    y = audited.examples.y[rows]
    own = audited.predictions.probabilities[rows]
    opinion = opinion[rows]
    if len(np.unique(y)) < 2:
        return SuspectLabels.none()
    floor = _MODEL_FLOOR if audited.has_probabilities else _FOREST_FLOOR
    logs = np.log([own + floor, opinion + _FOREST_FLOOR])
    few = random_generator(seed).permutation(len(y))[: max(_MAX_FITTED_CELLS // own.shape[1], 3000)]
    noisy = _fit_mixture(logs[:, few], y[few], has_noise=True)
    posterior, likeliest = noisy.posterior(logs, y), noisy.true_classes(logs).argmax(axis=1)
    p_wrong, suggested = 1 - posterior[np.arange(len(y)), y], posterior.argmax(axis=1)

    # Of a class that is seldom recognised, every row is an unlikely outcome.
    found = np.bincount(y, (1 - p_wrong) * (likeliest == y), own.shape[1])
    is_recognised = found > np.bincount(y, 1 - p_wrong, own.shape[1]) / 2
    is_agreed = (own.argmax(axis=1) == suggested) & (opinion.argmax(axis=1) == suggested)
    listed = np.flatnonzero(
        (p_wrong >= LEAST_SUSPICION) & (suggested != y) & is_agreed & is_recognised[y]
    )
    if not len(listed):
        return SuspectLabels.none()
    # Where nearly all rows are sure, no thinning out can be seen, and a floor is all there is.
    is_mostly_noise = p_wrong.sum() > _MOSTLY * (likeliest != y).sum()
    if not (is_mostly_noise or _has_floor(noisy, logs[:, few], y[few])):
        return SuspectLabels.none()
    if audited.has_probabilities and _could_be_chance(noisy, logs[0, few], y[few]):
        return SuspectLabels.none()
    sureness = posterior[listed, suggested[listed]]
    order = np.argsort(-sureness, kind="stable")
    listed = listed[order]
    lookalikes = min(_LOOKALIKES, _LOOKALIKE_SHARE * len(listed))
    false_alarms = float(max((1 - p_wrong[listed]).sum(), lookalikes))
    return SuspectLabels(
        rows[listed], suggested[listed].astype(np.int32), sureness[order], false_alarms
    )


def _has_floor(noisy: _Mixture, logs: Floats, y: Codes) -> bool:
    """Whether wrong labels explain more than any recalibration of the two opinions does."""
    gain = noisy.log_likelihood - _fit_mixture(logs, y, has_noise=False).log_likelihood
    # Halved, since a rate of noise cannot be negative.
    return bool(stats.chi2.sf(2 * gain, 1) / 2 < _FLOOR_LEVEL)


def _could_be_chance(noisy: _Mixture, own_logs: Floats, y: Codes) -> bool:
    """Whether the labels might as well have been drawn from the model's own probabilities."""
    gain = noisy.log_likelihood - own_logs[np.arange(len(y)), y].sum()
    return bool(stats.chi2.sf(2 * gain, len(noisy.weights) + len(noisy.shifts)) >= _CHANCE_LEVEL)


def _fit_mixture(logs: Floats, y: Codes, has_noise: bool) -> _Mixture:
    n_opinions, n_rows, n_classes = logs.shape
    labelled = np.eye(n_classes)[y]

    def unpack(point: Floats) -> _Mixture:
        weights, shifts, log_rates = np.split(point, [n_opinions, n_opinions + n_classes])
        return _Mixture(weights, shifts, softmax(np.append(log_rates, 0))[:-1] * has_noise)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        mixture, log_rates = unpack(point), point[-n_classes:]
        true = mixture.true_classes(logs)
        kept = (1 - mixture.rates.sum()) * true[np.arange(n_rows), y] + 1e-300
        likelihoods = kept + mixture.rates[y]
        by_scores = (kept / likelihoods)[:, None] * (true - labelled)
        by_rates = n_rows * mixture.rates - np.bincount(y, 1 - kept / likelihoods, n_classes)
        strays = np.concatenate([mixture.weights - 1, mixture.shifts, log_rates - log_rates.mean()])
        gradient = np.concatenate([np.tensordot(logs, by_scores), by_scores.sum(axis=0), by_rates])
        loss = (strays**2 / spreads).sum() / 2 - np.log(likelihoods).sum()
        return loss, gradient + strays / spreads

    sizes = [n_opinions, n_classes, n_classes]
    spreads = np.repeat([_WEIGHT_SPREAD, _SHIFT_SPREAD, _RATE_SPREAD], sizes)
    start = np.repeat([1, 0, np.log(_FIRST_NOISE / n_classes)], sizes)
    bounds = [(0, None)] * n_opinions + [(None, None)] * n_classes + [(-25, 0)] * n_classes
    found = optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    return replace(unpack(found.x), log_likelihood=-float(found.fun))
