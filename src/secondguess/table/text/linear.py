"""Ridge and logistic regression on a factored matrix, by conjugate gradients.

The penalty is chosen, and every row is scored, by fits that did not see that row.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.deadline import current_deadline, time_share
from secondguess.table.text.ngrams import Factored

Splits = Sequence[tuple[Indices, Indices]]

# From strong to weak. For classes, they are in units of a row's curvature at the start.
_PENALTIES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_STEPS, _FEWEST_STEPS, _STEPS_A_PENALTY = 20, 3, 4
# The penalty is chosen on as many folds as test this many rows, in this share of the time.
_PILOT_ROWS, _PILOT_SHARE = 1000, 0.3
# Up to so many classes share their slopes, as far as a fit at this penalty finds them alike.
_MOST_SHARING, _FIRST_PENALTY, _UNSHARED = 200, 10.0, 0.1
# Newton's step trusts the curvature, so no score may move further than this at once.
_LONGEST_STEP = 4.0


class Targets(NamedTuple):
    """``values`` has a column of ones and zeros for each class, or one of standardised numbers.

    Of two classes, only the second has a column.
    """

    values: Floats
    weights: Floats
    are_classes: bool

    def take(self, rows: Indices) -> "Targets":
        return Targets(self.values[rows], self.weights[rows], self.are_classes)

    def mean(self) -> Floats:
        mean = np.average(self.values, axis=0, weights=self.weights)
        share = 1 / (len(self.weights) + 2)  # So that no class is impossible, or certain.
        return (1 - share) * mean + share / max(len(mean), 2) if self.are_classes else mean

    def expected(self, scores: Floats, mean: Floats) -> Floats:
        """Scores are differences from the mean, or from its log odds."""
        if not self.are_classes:
            return mean + scores
        if scores.shape[1] == 1:
            return (1 + np.tanh((scores + np.log(mean / (1 - mean))) / 2)) / 2
        return softmax(scores + np.log(mean), axis=1)

    def curvature(self, expected: Floats, change: Floats) -> float:
        """Of the loss, as the scores move by ``change``."""
        if not self.are_classes:
            return float(self.weights @ np.square(change[:, 0]))
        moved = expected * change
        return float(self.weights @ ((moved * change).sum(axis=1) - moved.sum(axis=1) ** 2))

    def losses(self, scores: Floats, mean: Floats) -> Floats:
        """Each row's."""
        expected = self.expected(scores, mean)
        if not self.are_classes:
            return np.square(expected - self.values)[:, 0]
        if scores.shape[1] == 1:
            return -np.log(1 - np.abs(expected - self.values)[:, 0] + 1e-6)
        return -np.log((expected * self.values).sum(axis=1) + 1e-6)

    def calibrated(self, scores: Floats, mean: Floats) -> Floats:
        """The scores, times the factor of least loss. It is not negative."""
        factor, unit = 0.0, float(np.abs(scores).max()) + 1e-9
        for _ in range(10 if self.are_classes else 1):
            expected = self.expected(factor * scores, mean)
            slope = float(self.weights @ ((expected - self.values) * scores).sum(axis=1))
            step = -slope / (self.curvature(expected, scores) + 1e-9)
            longest = _LONGEST_STEP / unit if self.are_classes else np.inf
            factor += min(max(step, -factor / 2), longest)
        return factor * scores


class Regression:
    """A fit that can be taken further. With ``screens``, a term's penalty is the lower the more
    that term tells on its own, which suits a few telling words among many.

    Classes that the same texts suggest, such as four and five stars, learn from each other's rows:
    the penalty is on slopes that are then mixed between classes.
    """

    def __init__(self, matrix: Factored, targets: Targets, screens: bool) -> None:
        self._matrix, self._targets, self._mean = matrix, targets, targets.mean()
        self._weights = targets.weights[:, None]
        self._centre = matrix.transposed_times(self._weights / self._weights.sum())
        self._scores = np.zeros_like(targets.values)
        self._unmixed: Floats = np.zeros((len(self._centre), len(self._mean)), np.float32)
        self._intercepts = np.zeros(len(self._mean), np.float32)
        curvature = float(np.mean(self._mean * (1 - self._mean)))
        self._unit = max(curvature, 0.05) if targets.are_classes else 1.0
        self._mixing: Floats | None = None
        self._variances: Any = self._screened() if screens else np.float32(1)
        if 1 < len(self._mean) <= _MOST_SHARING:
            self._mixing = _class_mixing(self.improve(_FIRST_PENALTY, _STEPS_A_PENALTY)._scores)
            self._scores[:], self._unmixed[:], self._intercepts[:] = 0, 0, 0

    @property
    def slopes(self) -> Floats:
        return self._mixed(self._unmixed)

    def scores(self, matrix: Factored) -> Floats:
        return matrix.times(self.slopes) - self.offsets

    @property
    def offsets(self) -> Floats:
        return self._centre[:, 0] @ self.slopes - self._intercepts

    def improve(self, penalty: float, n_steps: int) -> "Regression":
        """By Polak and Ribière's method, with one step of Newton's along each direction."""
        targets, variances = self._targets, self._variances
        penalties = np.float32(penalty * self._unit) / variances
        direction, before, size_before = np.zeros_like(self._unmixed), self._unmixed, np.inf
        for _ in range(n_steps):
            expected = targets.expected(self._scores, self._mean)
            gradient = self._gradient(expected) + penalties * self._unmixed
            descent = variances * gradient
            size = float(np.vdot(descent, gradient))
            if size < 1e-10:
                break
            direction *= max((size - float(np.vdot(descent, before))) / size_before, 0)
            direction -= descent
            before, size_before = gradient, size
            change = self._mixed(self._matrix.times(direction) - self._centre[:, 0] @ direction)
            curvature = targets.curvature(expected, change)
            curvature += float(np.vdot(direction, penalties * direction))
            length = -float(np.vdot(gradient, direction)) / curvature
            if targets.are_classes:
                length = min(length, _LONGEST_STEP / float(np.abs(change).max() + 1e-12))
            self._unmixed = self._unmixed + length * direction
            self._scores += length * change
            if targets.are_classes:
                self._move_intercepts()
        return self

    def _move_intercepts(self) -> None:
        """Where a few texts make a rare class likely, the usual text makes it rarer still."""
        values, weights, _ = self._targets
        expected = self._targets.expected(self._scores, self._mean)
        step = weights @ (values - expected) / (weights @ (expected * (1 - expected)) + 1)
        self._intercepts += (step := np.clip(step, -1, 1))
        self._scores += step

    def _mixed(self, by_class: Floats) -> Floats:
        return by_class if self._mixing is None else by_class @ self._mixing

    def _gradient(self, expected: Floats) -> Floats:
        errors = self._mixed(self._weights * (expected - self._targets.values))
        return self._matrix.transposed_times(errors) - self._centre * errors.sum(axis=0)

    def _screened(self) -> Floats:
        """Each term's prior variance, from its squared z-score."""
        left, right = self._matrix
        weights = self._weights
        squares = Factored(left * left, right * right).transposed_times(weights * weights)
        noise = np.average(np.square(self._targets.values - self._mean), 0, self._targets.weights)
        start = np.square(self._gradient(self._mean)) / (noise + 1e-9)
        variances = 0.1 + start.mean(axis=1, keepdims=True) / (squares + 1e-9)
        return variances * (squares.sum() / (np.vdot(squares, variances) + 1e-9)) + 1e-6


def _class_mixing(scores: Floats) -> Floats:
    """The symmetric root of the slopes' prior covariance, which follows that of these scores."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(scores.T @ scores)
    sizes = np.sqrt(np.maximum(variances, 0) + 1e-12)
    prior = (1 - _UNSHARED) * sizes / sizes.mean() + _UNSHARED
    return (axes * np.sqrt(prior)) @ axes.T


class CrossFit(NamedTuple):
    """A text's scores are its row of the matrix times ``slopes``, less ``offsets``."""

    slopes: Floats
    offsets: Floats
    held_out: Floats


def cross_fit_scores(
    matrix: Factored,
    texts: Codes,
    targets: Targets,
    splits: Splits,
    rows: Indices,
    may_screen: bool,
) -> CrossFit:
    """``texts`` has each row's place in the matrix, and the last fit learns from ``rows``.

    A row that no split tests gets scores of zero.
    """

    def start(train: Indices, screens: bool) -> Regression:
        return Regression(matrix.take(texts[train]), targets.take(train), screens)

    sizes = np.cumsum([len(test) for _, test in splits[::-1]])
    pilots = splits[-1 - int(np.count_nonzero(sizes[:-1] < _PILOT_ROWS)) :]
    tests = [matrix.take(texts[test]) for _, test in pilots]
    tested = targets.take(np.concatenate([test for _, test in pilots]))
    tried: dict[tuple[float, bool], float] = {}
    with time_share(_PILOT_SHARE) as deadline:
        # With more than two classes, nearly every term tells of one, so screening does harm.
        for screens in [False, True] if may_screen and targets.values.shape[1] == 1 else [False]:
            if not screens or deadline.left > deadline.spent:
                fits = [start(train, screens) for train, _ in pilots]
                tried |= {(x, screens): loss for x, loss in _path(fits, tests, tested)}
        seconds_a_step = deadline.spent / (len(tried) * len(pilots) * _STEPS_A_PENALTY)
    penalty, screens = min(tried, key=tried.__getitem__)
    affordable = current_deadline().left / (seconds_a_step * (len(splits) + 1) + 1e-9)
    n_steps = int(np.clip(affordable, _FEWEST_STEPS, _STEPS if penalty < 3 else _STEPS // 2))

    held_out = np.zeros_like(targets.values)
    for train, test in splits:
        fit = start(train, screens).improve(penalty, n_steps)
        held_out[test] = fit.scores(matrix.take(texts[test]))
    fit = start(rows, screens).improve(penalty, n_steps)
    return CrossFit(fit.slopes, fit.offsets, held_out)


def _path(
    fits: list[Regression], tests: list[Factored], tested: Targets
) -> Iterator[tuple[float, float]]:
    """Each penalty with the loss of its scores, at their best scale, until that stops falling."""
    mean, least = tested.mean(), np.inf
    for penalty in _PENALTIES:
        scores = [
            fit.improve(penalty, _STEPS_A_PENALTY).scores(test)
            for fit, test in zip(fits, tests, strict=True)
        ]
        losses = tested.losses(tested.calibrated(np.vstack(scores), mean), mean)
        yield penalty, (loss := float(tested.weights @ losses))
        if loss >= least or not current_deadline().left:
            return
        least = loss
