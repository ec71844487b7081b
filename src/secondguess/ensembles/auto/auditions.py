"""Cross-fitting the pool's candidates in turn, but for those not worth their time."""

from dataclasses import dataclass

import numpy as np

from secondguess.arrays import Codes, Floats
from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import cross_fit, fit_with_held_out
from secondguess.core.members import new_member
from secondguess.ensembles.auto.boosted import BoostedTrees
from secondguess.ensembles.auto.clock import Clock
from secondguess.ensembles.auto.pooling import Evidence, Sharpening, fit_sharpening, fit_weights
from secondguess.ensembles.auto.roster import Candidate
from secondguess.table.examples import Examples

# A costly candidate must earn this weight on the first fold to be fitted on the others.
_PROMISING_WEIGHT = 0.1
# Under a time limit, a candidate is first timed on one row in this many.
_PROBE = 10
# The folds and the final fit, in fits on all rows.
_FITS = 7
_BOOSTING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Member:
    """``accuracy`` is the member's own, out of fold."""

    name: str
    model: TableClassifier
    sharpening: Sharpening
    accuracy: float


class Auditions:
    """Gathers ``members``, their calibrated ``held_out`` probabilities, and those ``left_out``."""

    def __init__(self, examples: Examples, folds: Codes, clock: Clock, n_jobs: int | None) -> None:
        self._examples, self._folds, self._clock, self._n_jobs = examples, folds, clock, n_jobs
        self.evidence = _evidence(examples, folds)
        self.members: list[Member] = []
        self.held_out: list[Floats] = []
        self.left_out: dict[str, str] = {}

    def hear(self, candidate: Candidate, seed: int) -> None:
        examples, folds, model = self._examples, self._folds, new_member(candidate.model, seed)
        if self._clock.is_limited:
            if self.members and not self._ends_in_time(model):
                self.left_out[candidate.name] = "no time"
                return
            if isinstance(model, BoostedTrees):
                model.time_limit = _BOOSTING_SHARE * self._clock.left

        if candidate.final is None:
            fitted, probabilities = fit_with_held_out(model, examples, folds, self._n_jobs)
        else:
            # The first fold is on its own only where it may save the others.
            first = folds == 0 if candidate.is_costly and self.members else folds < 0
            probabilities = cross_fit(model, examples, folds, self._n_jobs, among=first)
            if first.any() and self._weight(candidate, probabilities, first) < _PROMISING_WEIGHT:
                self.left_out[candidate.name] = "no gain"
                return
            probabilities += cross_fit(model, examples, folds, self._n_jobs, among=~first)
            fitted = new_member(candidate.final, seed)._fit_encoded(examples)

        sharpening = fit_sharpening(probabilities, self.evidence, candidate.floor)
        accuracy = np.average(probabilities.argmax(axis=1) == examples.y, weights=examples.weights)
        self.members.append(Member(candidate.name, fitted, sharpening, float(accuracy)))
        self.held_out.append(sharpening.apply(probabilities))

    def _weight(self, candidate: Candidate, probabilities: Floats, rows: np.ndarray) -> float:
        evidence, own = self.evidence.take(rows), probabilities[rows]
        own = fit_sharpening(own, evidence, candidate.floor).apply(own)
        return fit_weights(np.stack([own, *(other[rows] for other in self.held_out)]), evidence)[0]

    def _ends_in_time(self, model: TableClassifier) -> bool:
        """Judged by a fit on a few of the rows, for a model that does not watch the clock."""
        before = self._clock.left
        if before and not isinstance(model, BoostedTrees):
            new_member(model)._fit_encoded(self._examples.take(slice(None, None, _PROBE)))
        return self._clock.left > (before - self._clock.left) * _PROBE * _FITS


def _evidence(examples: Examples, folds: Codes) -> Evidence:
    """A row whose class no other fold has is lost on every member, and says nothing of them."""
    occurs = np.zeros((examples.n_classes, folds.max() + 1), bool)
    occurs[examples.y, folds] = True
    is_learnable = (occurs.sum(axis=1) > 1)[examples.y]
    return Evidence(examples.y, examples.weights / examples.weights.mean() * is_learnable)
