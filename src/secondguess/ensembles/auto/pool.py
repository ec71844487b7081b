"""A cross-fitted pool of diverse learners: the assorter of the strong default."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.arrays import Codes, Floats
from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import (
    CrossFittingClassifier,
    cross_fit,
    deal_folds,
    fit_with_held_out,
)
from secondguess.core.members import new_member
from secondguess.core.parallel import Seed, spawn_seeds
from secondguess.ensembles.auto.boosted import BoostedTrees
from secondguess.ensembles.auto.clock import Clock
from secondguess.ensembles.auto.pooling import (
    Evidence,
    calibrated_logs,
    fit_sharpness,
    fit_weights,
    pool,
)
from secondguess.ensembles.auto.roster import roster
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# A member of less weight would cost time in every prediction, and change none.
_NEGLIGIBLE_WEIGHT = 0.02
_ROWS_AT_ONCE = 50_000
# Under a time limit, a member is first timed on one part in this many of the rows.
_PROBE = 10
# The folds and the final fit, in fits on all rows.
_FITS = 6
_BOOSTING_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Member:
    """``model`` is None if the member earned no weight. ``accuracy`` is its own, out of fold."""

    name: str
    model: TableClassifier | None
    floor: float
    sharpness: float
    accuracy: float
    weight: float = 0.0

    def logs(self, probabilities: Floats) -> Floats:
        return calibrated_logs(np.log(probabilities + self.floor), self.sharpness)


class Pool(CrossFittingClassifier):
    """Weighs each member by how it does on rows that it did not see."""

    members_: list[Member]
    skipped_: list[str]

    def __init__(
        self, *, time_limit: float | None = None, n_jobs: int | None = None, random_state: Seed = 0
    ) -> None:
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, examples: Examples) -> None:
        self._fit_folds(examples, deal_folds(examples.y, 5, self.random_state))

    def _fit_folds(self, examples: Examples, folds: Codes) -> Floats:
        self.present_ = np.unique(examples.y)
        self.members_, self.skipped_ = [], []
        if len(self.present_) == 1:
            return self._declared(np.ones((len(examples), 1)))
        examples = self._among_present(examples)
        evidence = _evidence(examples, folds)
        tried = self._try_candidates(examples, folds, evidence)
        logs = np.stack([logs for _, logs in tried])

        weights = fit_weights(logs, evidence)
        # The weights are learned too, so each fold is scored with those of the other folds.
        held_out = np.empty(logs.shape[1:])
        for fold in np.unique(folds):
            held = folds == fold
            others = fit_weights(logs[:, ~held], evidence.take(~held), weights)
            held_out[held] = pool(logs[:, held], others)

        kept = weights >= min(_NEGLIGIBLE_WEIGHT, weights.max())
        weights[kept], weights[~kept] = fit_weights(logs[kept], evidence, weights[kept]), 0
        self.members_ = [
            replace(member, model=member.model if keep else None, weight=float(weight))
            for (member, _), weight, keep in zip(tried, weights, kept, strict=True)
        ]
        return self._declared(held_out)

    def _try_candidates(
        self, examples: Examples, folds: Codes, evidence: Evidence
    ) -> list[tuple[Member, Floats]]:
        """Each candidate that there is time for, with its calibrated logs out of fold."""
        clock, tried = Clock(self.time_limit), list[tuple[Member, Floats]]()
        candidates = roster(examples, self.n_jobs)
        seeds = spawn_seeds(self.random_state, len(candidates))
        for candidate, seed in zip(candidates, seeds, strict=True):
            model = new_member(candidate.model, seed)
            if self.time_limit is not None:
                if tried and not _ends_in_time(model, examples, clock):
                    self.skipped_.append(candidate.name)
                    continue
                if isinstance(model, BoostedTrees):
                    model.time_limit = _BOOSTING_SHARE * clock.left
            if candidate.final is None:
                fitted, probabilities = fit_with_held_out(model, examples, folds, self.n_jobs)
            else:
                probabilities = cross_fit(model, examples, folds, self.n_jobs)
                fitted = new_member(candidate.final, seed)._fit_encoded(examples)
            floor = candidate.floor / examples.n_classes
            sharpness = fit_sharpness(np.log(probabilities + floor), evidence)
            right = probabilities.argmax(axis=1) == examples.y
            accuracy = float(np.average(right, weights=examples.weights))
            member = Member(candidate.name, fitted, floor, sharpness, accuracy)
            tried.append((member, member.logs(probabilities)))
        return tried

    def _proba(self, table: Table) -> Floats:
        used = [(member, member.model) for member in self.members_ if member.model is not None]
        weights = np.array([member.weight for member, _ in used])
        pooled = np.ones((len(table), len(self.present_)))
        for start in range(0, len(table) if used else 0, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            logs = [member.logs(model._proba_encoded(table.take(rows))) for member, model in used]
            pooled[rows] = pool(np.stack(logs), weights)
        return self._declared(pooled)

    def _among_present(self, examples: Examples) -> Examples:
        values = tuple(examples.target.values[code] for code in self.present_)
        target, y = replace(examples.target, values=values), self.present_.searchsorted(examples.y)
        return Examples(examples.table, target, y.astype(np.int32), examples.weights)

    def _declared(self, of_present: Floats) -> Floats:
        probabilities = np.zeros((len(of_present), len(self.target_.values)))
        probabilities[:, self.present_] = of_present
        return probabilities

    def _describe(self) -> str:
        total = sum(member.weight for member in self.members_) or 1
        width = max([len("Member"), *(len(member.name) for member in self.members_)])
        lines = [f"{'Member':{width}}  Weight  Accuracy alone"] + [
            f"{member.name:{width}}  {member.weight / total:6.0%}  {member.accuracy:14.1%}"
            for member in sorted(self.members_, key=lambda member: -member.weight)
        ]
        if self.skipped_:
            lines.append(f"Left out for lack of time: {', '.join(self.skipped_)}.")
        return "\n".join(lines)


def _evidence(examples: Examples, folds: Codes) -> Evidence:
    """A row whose class no other fold has is lost on every member, and says nothing of them."""
    counts = np.zeros((examples.n_classes, folds.max() + 1), bool)
    counts[examples.y, folds] = True
    learnable = (counts.sum(axis=1) > 1)[examples.y]
    return Evidence(examples.y, examples.weights / examples.weights.mean() * learnable)


def _ends_in_time(model: TableClassifier, examples: Examples, clock: Clock) -> bool:
    """Judged by a fit on a few of the rows, for a model that does not watch the clock itself."""
    before = clock.left
    if before and not isinstance(model, BoostedTrees):
        new_member(model)._fit_encoded(examples.take(slice(None, None, _PROBE)))
    return clock.left > (before - clock.left) * _PROBE * _FITS
