"""An old model with a pool of corrections, which is used only if held-out rows support it."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import DEFAULT_FOLDS, fit_with_held_out
from secondguess.core.folds import Folds, inner_folds
from secondguess.core.members import seeded
from secondguess.core.metrics import Predictions
from secondguess.core.objective import Objective
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.correction.boosting import BoostedCorrection
from secondguess.ensembles.correction.candidates import (
    AdditiveCorrection,
    RankCorrection,
    Recalibration,
)
from secondguess.ensembles.correction.changes import (
    least_saving,
    limit_changes,
    mistake_costs,
    savings,
)
from secondguess.ensembles.correction.evidence import Evidence, Gain, paired_gain, row_log_losses
from secondguess.ensembles.correction.offsets import without_log_odds
from secondguess.ensembles.correction.old_models import OldModel
from secondguess.ensembles.correction.pooling import fit_pool_weights, floored_log, pooled
from secondguess.runtime import options
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import (
    Seed,
    random_generator,
    single_threaded_blas,
    spawn_seeds,
    spread,
)
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.table import Table

RECALIBRATE, RETRAIN = "recalibrate", "retrain"
ADDITIVE, BOOSTED, RECTIFIER = "additive terms", "boosted trees", "rectifier"
# The weights before any row is seen. Bare classes say less, so retraining then counts double.
_PRIOR = {ADDITIVE: 2.0, BOOSTED: 2.0, RETRAIN: 1.0, RECTIFIER: 1.0}
# The guard, in standard errors. Needless corrections are drawn close to the old model and cost
# little, so a stricter one would lose more in missed gains than it saved.
_GUARD = 1.0
# The share of a bare answer's probability that is spread over all classes.
_DOUBT = 0.2
_NEVER_ANSWERED = 1e-6


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    model: TableClassifier

    def table(self, stacked: Table, n_classes: int) -> Table:
        """Retraining is the one member that does not see the old log-odds."""
        return without_log_odds(stacked, n_classes) if self.name == RETRAIN else stacked


class CorrectedClassifier(TableClassifier):
    """Pools the old model, adjustments of it, and a model of the new rows alone.

    Parameters
    ----------
    old : OldModel
    objective : Objective
    own_answers : bool
        Whether the old model's own answers stand, where it has probabilities too. If not, they
        are what the objective makes of those.
    hidden : tuple of int
        The columns that only the old model may use.
    max_changes : float, optional
        The largest share of answers that may change.
    rectifier : classifier, optional
        One more candidate, which learns the true class's rank.

    Attributes
    ----------
    members_, weights_
        The first weight is the old model's. There are no members if it was kept as it is.
    """

    _keeps_unseen_values = True
    _rules: ClassVar = {
        "max_changes": options.number(at_least=0, at_most=1) | options.NONE,
        "rectifier": options.CLASSIFIER | options.NONE,
    }

    members_: list[Member]

    def __init__(
        self,
        old: OldModel,
        objective: Objective,
        *,
        own_answers: bool = True,
        hidden: tuple[int, ...] = (),
        max_changes: float | None = None,
        rectifier: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.old = old
        self.objective = objective
        self.own_answers = own_answers
        self.hidden = hidden
        self.max_changes = max_changes
        self.rectifier = rectifier
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, examples: Examples) -> None:
        self._fit_with_evidence(examples)

    def _fit_with_evidence(self, examples: Examples) -> Evidence:
        self._remember_examples(examples)
        # The old model may answer a class that these rows lack.
        self.seen_classes_ = np.ones_like(self.seen_classes_)
        own, given = self.old.ask(examples.table, examples.target)
        self.has_probabilities_, self.old_objective_ = given is not None, self.objective
        if given is not None and self.objective.needs_threshold:
            self.old_objective_ = _with_threshold(self.objective, given, examples)
        answers, old = self._as_answered(own, given)
        self.unknown_ = old.max(axis=0) < _NEVER_ANSWERED
        features = examples.with_table(self._features(examples.table))
        self.preparer_ = TablePreparer()._fit_encoded(features)
        stacked = examples.with_table(self._stacked(examples.table, old))
        with single_threaded_blas():
            evidence = self._fit_pool(stacked, answers, old)
        if not self._is_gain_real(evidence):
            self.members_, self.weights_, self.least_saving_ = [], np.ones(1), np.inf
            self.objective_ = self.old_objective_
        return evidence

    def _fit_pool(self, stacked: Examples, answers: Codes, old: Floats) -> Evidence:
        fold_seed, half_seed, seed = spawn_seeds(self.random_state, 3)
        folds = inner_folds(stacked, DEFAULT_FOLDS, fold_seed)
        candidates = self._candidates(seed)
        self.members_, held_out = _cross_fit(candidates, stacked, folds, self.n_jobs)
        prior = np.array([0, *(_PRIOR.get(member.name, 0) for member in self.members_)])
        prior[1 + list(held_out).index(RETRAIN)] *= 1 if self.has_probabilities_ else 2
        prior /= prior.sum()
        logs = floored_log(np.stack([self._softened(old), *held_out.values()]))[:, folds.tested]
        tested, second = stacked.take(folds.tested), folds.second_stage()
        self.weights_ = fit_pool_weights(logs, tested, prior)

        # The weights and any threshold are learned too, so each fold is scored with the others'.
        if not second.tested.any():
            second = inner_folds(replace(tested, times=None), DEFAULT_FOLDS, fold_seed)
        mixed, answers_of_tested = np.zeros(logs.shape[1:]), answers[folds.tested]
        new = np.zeros(len(tested), np.int32)
        self.objective_, self.least_saving_ = self._policy(
            pooled(self.weights_, logs), answers_of_tested, tested
        )
        for train, test in second:
            rows = tested.take(train)
            of_fold = pooled(fit_pool_weights(logs[:, train], rows, prior), logs)
            objective, _ = self._policy(of_fold[train], answers_of_tested[train], rows)
            mixed[test] = limit_changes(
                of_fold[test], answers_of_tested[test], objective, self.least_saving_
            )
            new[test] = objective.decide(mixed[test])

        rows = np.flatnonzero(folds.tested)[second.tested]
        scored, objective = stacked.take(rows), self._objective

        def predictions(decided: Codes, probabilities: Floats) -> Predictions:
            return Predictions(scored.y, decided, probabilities, scored.weights, objective.positive)

        return Evidence(
            rows,
            scored.with_table(without_log_odds(scored.table, scored.n_classes)),
            predictions(answers[rows], old[rows]),
            predictions(new[second.tested], mixed[second.tested]),
            {name: predictions(objective.decide(x[rows]), x[rows]) for name, x in held_out.items()},
            _doubling(candidates, held_out, stacked, folds, half_seed),
        )

    def _candidates(self, seed: int) -> list[Member]:
        candidates = [
            Member(RECALIBRATE, Recalibration()),
            Member(ADDITIVE, AdditiveCorrection()),
            Member(BOOSTED, BoostedCorrection(random_state=seed)),
            Member(RETRAIN, Pool(n_jobs=self.n_jobs, random_state=seed)),
        ]
        if self.rectifier is not None:
            candidates.append(Member(RECTIFIER, RankCorrection(seeded(self.rectifier, seed))))
        return candidates

    def _policy(self, mixed: Floats, old: Codes, examples: Examples) -> tuple[Objective, float]:
        """How pooled probabilities become answers, and the least saving that changes one."""
        objective = self.objective
        if objective.aim is not None:
            objective = _with_threshold(objective, mixed, examples)
        if self.max_changes is None or self.max_changes == 1:
            return objective, -np.inf
        return objective, least_saving(savings(mixed, old, objective), self.max_changes)

    def _is_gain_real(self, evidence: Evidence) -> bool:
        """Log loss shows a gain on far fewer rows than the answers do, so they have only a veto."""
        examples, before, after = evidence.examples, evidence.before, evidence.after
        # Bare classes have no log loss, so the shares of the truth under each answer stand in.
        rival = before.probabilities
        if not self.has_probabilities_:
            counts = before.confusion.T + 0.5
            rival = (counts / counts.sum(axis=1, keepdims=True))[before.answers]
        falls = row_log_losses(rival, examples) - row_log_losses(after.probabilities, examples)
        is_sharper = paired_gain(falls, examples).exceeds(_GUARD)
        if self.has_probabilities_ and not self.objective.sets_answers:
            return is_sharper
        costs = mistake_costs(self._objective, examples.n_classes)
        saved = costs[examples.y, before.answers] - costs[examples.y, after.answers]
        if paired_gain(saved, examples).exceeds(2 * _GUARD):
            return True
        return is_sharper and not paired_gain(-saved, examples).exceeds(_GUARD)

    def _as_answered(self, own: Codes | None, given: Floats | None) -> tuple[Codes, Floats]:
        if given is None:
            assert own is not None
            return own, np.eye(len(self.target_.values))[own]
        if own is None or not self.own_answers:
            return self.old_objective_.decide(given), given
        return own, given

    def _softened(self, old: Floats) -> Floats:
        """With room for doubt about bare classes, and for classes that the old model lacks."""
        even = 1 / old.shape[1]
        old = old if self.has_probabilities_ else (1 - _DOUBT) * old + _DOUBT * even
        return np.where(self.unknown_, even, old)

    def _features(self, table: Table) -> Table:
        return table.select([at for at in range(len(table.schema)) if at not in self.hidden])

    def _stacked(self, table: Table, old: Floats) -> Table:
        """The prepared columns, and then the old model's centred log-odds."""
        prepared = self.preparer_._transform(self._features(table))
        logs = floored_log(self._softened(old))
        columns = [Column(f"old log-odds of {label!r}") for label in self.target_.values]
        return prepared.with_columns(columns, logs - logs.mean(axis=1, keepdims=True))

    def _proba(self, table: Table) -> Floats:
        answers, probabilities = self._as_answered(*self.old.ask(table, self.target_))
        if self.members_:
            stacked, n_classes = self._stacked(table, probabilities), probabilities.shape[1]
            each = [x.model._proba_encoded(x.table(stacked, n_classes)) for x in self.members_]
            logs = floored_log(np.stack([self._softened(probabilities), *each]))
            probabilities = pooled(self.weights_, logs)
        return limit_changes(probabilities, answers, self._objective, self.least_saving_)

    def _describe(self) -> str:
        if not self.members_:
            return "The old model as it is: no correction showed a clear gain."
        names = ["the old model", *(member.name for member in self.members_)]
        shares = self.weights_ / (self.weights_.sum() or 1)
        parts = [f"{name} {share:.0%}" for name, share in zip(names, shares, strict=True)]
        return f"A corrected model. Its log-odds are pooled from: {', '.join(parts)}."


def _cross_fit(
    candidates: list[Member], stacked: Examples, folds: Folds, n_jobs: int | None
) -> tuple[list[Member], dict[str, Floats]]:
    def fit(candidate: Member) -> tuple[TableClassifier, Floats]:
        examples = stacked.with_table(candidate.table(stacked.table, stacked.n_classes))
        return fit_with_held_out(candidate.model, examples, folds)

    fits = dict(zip((x.name for x in candidates), spread(fit, candidates, n_jobs), strict=True))
    members = [Member(name, model) for name, (model, _) in fits.items()]
    return members, {name: held_out for name, (_, held_out) in fits.items()}


def _doubling(
    candidates: list[Member],
    held_out: dict[str, Floats],
    stacked: Examples,
    folds: Folds,
    seed: int,
) -> Gain | None:
    """What the second half of the rows adds to the two quick candidates; None if too few."""
    half = np.sort(random_generator(seed).permutation(len(stacked))[::2])
    few, few_folds = stacked.take(half), replace(folds, fold_of=folds.fold_of[half])
    if not len(few_folds) or not all(len(fold.train) for fold in few_folds):
        return None
    quick = [candidate for candidate in candidates if candidate.name in (ADDITIVE, BOOSTED)]
    _, of_few = _cross_fit(quick, few, few_folds, None)
    with_half, with_all = (
        row_log_losses(np.mean(each, axis=0), few)
        for each in (list(of_few.values()), [held_out[name][half] for name in of_few])
    )
    return paired_gain((with_half - with_all)[few_folds.tested], few.take(few_folds.tested))


def _with_threshold(objective: Objective, probabilities: Floats, examples: Examples) -> Objective:
    """Costs need no threshold of their own: one tuned on a few hundred rows would be noise."""
    if objective.aim == "cost":
        return replace(objective, threshold=None, aim=None)
    rows = Predictions(examples.y, objective.decide(probabilities), probabilities, examples.weights)
    return replace(objective, threshold=objective.choose_threshold(rows).threshold)
