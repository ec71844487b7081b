"""Selecting the pool's members: each candidate is cross-fitted, unless too slow or too weak."""

from dataclasses import dataclass

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import CrossFittingClassifier, cross_fit, fit_with_held_out
from secondguess.core.folds import Folds
from secondguess.core.members import new_member
from secondguess.ensembles.auto.candidates import Candidate
from secondguess.ensembles.auto.mixture import Labels, Temperature, fit_temperature, fit_weights
from secondguess.learners.boosted_trees.classifier import BoostedTrees
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.deadline import Deadline
from secondguess.table.examples import Examples

# A costly candidate must earn this weight on the first fold to be fitted on the others.
_PROMISING_WEIGHT = 0.15
# Under a time limit, a candidate is first timed on one row in this many.
_TIMING_STRIDE = 10
# The folds and the final fit, in fits on all rows.
_FITS = 7
_BOOSTING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Member:
    """``accuracy`` is the member's own, out of fold."""

    name: str
    model: TableClassifier
    sharpening: Temperature
    accuracy: float


class Selection:
    """Gathers ``members``, their calibrated ``held_out`` probabilities, and those ``left_out``."""

    def __init__(
        self, examples: Examples, folds: Folds, deadline: Deadline, n_jobs: int | None
    ) -> None:
        self._examples, self._folds, self._deadline, self._n_jobs = (
            examples,
            folds,
            deadline,
            n_jobs,
        )
        self.labels = _scoring_labels(examples, folds)
        self.members: list[Member] = []
        self.held_out: list[Floats] = []
        self.left_out: dict[str, str] = {}

    def evaluate(self, candidate: Candidate, seed: int) -> None:
        examples, model = self._examples, new_member(candidate.model, seed)
        if self._deadline.is_limited and self.members and not self._ends_in_time(model):
            self.left_out[candidate.name] = "no time"
            return
        if isinstance(model, BoostedTrees):
            model.time_limit = (
                _BOOSTING_SHARE * self._deadline.left if self._deadline.is_limited else None
            )
        elif isinstance(model, CrossFittingClassifier):
            self._add_member(
                candidate, *fit_with_held_out(model, examples, self._folds, self._n_jobs)
            )
            return

        # The first fold goes ahead alone only where it may save the others.
        tested = self._folds.tested
        first = self._folds.holdout() if candidate.is_costly and self.members else tested
        probabilities = self._cross_fit(model, first)
        if (rest := tested & ~first).any():
            if self._weight(candidate, probabilities, first) < _PROMISING_WEIGHT:
                self.left_out[candidate.name] = "no gain"
                return
            probabilities += self._cross_fit(model, rest)
        if not isinstance(model, BoostedTrees):
            model = new_member(candidate.final or candidate.model, seed)._fit_encoded(examples)
        self._add_member(candidate, model, probabilities)

    def _cross_fit(self, model: TableClassifier, among: Mask) -> Floats:
        if not isinstance(model, BoostedTrees):
            return cross_fit(model, self._examples, self._folds, self._n_jobs, among)
        fit = model._fit_rest if hasattr(model, "models_") else model._fit_first
        return fit(self._examples, self._folds, among)

    def _add_member(
        self, candidate: Candidate, fitted: TableClassifier, probabilities: Floats
    ) -> None:
        examples = self._examples
        temperature = fit_temperature(probabilities, self.labels, candidate.floor)
        right = probabilities.argmax(axis=1) == examples.y
        accuracy = np.average(right, weights=examples.weights * self._folds.tested)
        self.members.append(Member(candidate.name, fitted, temperature, float(accuracy)))
        self.held_out.append(temperature.apply(probabilities))

    def _weight(self, candidate: Candidate, probabilities: Floats, rows: Mask) -> float:
        labels, own = self.labels.take(rows), probabilities[rows]
        own = fit_temperature(own, labels, candidate.floor).apply(own)
        return fit_weights(np.stack([own, *(other[rows] for other in self.held_out)]), labels)[0]

    def _ends_in_time(self, model: TableClassifier) -> bool:
        """Judged by a fit on a few of the rows, for a model with no time limit of its own."""
        before = self._deadline.left
        if before and not isinstance(model, BoostedTrees):
            new_member(model)._fit_encoded(self._examples.take(slice(None, None, _TIMING_STRIDE)))
        return self._deadline.left > (before - self._deadline.left) * _TIMING_STRIDE * _FITS


def _scoring_labels(examples: Examples, folds: Folds) -> Labels:
    """No weight for a row that is not tested, or whose class its fold had no rows to learn."""
    is_learnable = np.zeros(len(examples), bool)
    for train, test in folds:
        seen = np.bincount(examples.y[train], minlength=examples.n_classes) > 0
        is_learnable[test] = seen[examples.y[test]]
    return Labels(examples.y, examples.weights / examples.weights.mean() * is_learnable)
