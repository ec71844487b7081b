"""An old model with a pool of corrections, which is used only if held-out rows support it."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import DEFAULT_FOLDS
from secondguess.core.folds import inner_folds
from secondguess.core.metrics import Predictions
from secondguess.core.objective import Objective
from secondguess.ensembles.correction.changes import (
    least_saving,
    limit_changes,
    savings,
)
from secondguess.ensembles.correction.evidence import Evidence
from secondguess.ensembles.correction.guard import is_gain_real
from secondguess.ensembles.correction.members import (
    Member,
    candidate_members,
    fit_members,
    gain_from_tripling,
    prior_weights,
)
from secondguess.ensembles.correction.offsets import without_log_odds
from secondguess.ensembles.correction.old_models import OldModel
from secondguess.ensembles.correction.pooling import fit_pool_weights, floored_log, pooled
from secondguess.runtime import options
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import (
    Seed,
    single_threaded_blas,
    spawn_seeds,
)
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.table import Table

# Where only classes are given, this share of the probability is spread over all of them.
_DOUBT = 0.2
_NEVER_ANSWERED = 1e-6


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
        # Only relative weights count, since sampling weights have any scale.
        examples = examples.with_weights(examples.weights / examples.weights.mean())
        features = examples.with_table(self._features(examples.table))
        self.preparer_ = TablePreparer()._fit_encoded(features)
        stacked = examples.with_table(self._stacked(examples.table, old))
        with single_threaded_blas():
            evidence = self._fit_pool(stacked, answers, old)
        if not is_gain_real(evidence, self._objective, self.has_probabilities_):
            self.members_, self.weights_, self.least_saving_ = [], np.ones(1), np.inf
            self.objective_ = self.old_objective_
        return evidence

    def _fit_pool(self, stacked: Examples, answers: Codes, old: Floats) -> Evidence:
        fold_seed, third_seed, seed = spawn_seeds(self.random_state, 3)
        folds = inner_folds(stacked, DEFAULT_FOLDS, fold_seed)
        candidates = candidate_members(self.rectifier, self.n_jobs, seed)
        self.members_, held_out = fit_members(candidates, stacked, folds, self.n_jobs)
        prior = prior_weights(self.members_, self.has_probabilities_)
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
            training = tested.take(train)
            of_fold = pooled(fit_pool_weights(logs[:, train], training, prior), logs)
            objective, _ = self._policy(of_fold[train], answers_of_tested[train], training)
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
            partial(gain_from_tripling, candidates, held_out, stacked, folds, third_seed),
        )

    def _policy(self, mixed: Floats, old: Codes, examples: Examples) -> tuple[Objective, float]:
        """How pooled probabilities become answers, and the least saving that changes one."""
        objective = self.objective
        if objective.aim is not None:
            objective = _with_threshold(objective, mixed, examples)
        if self.max_changes is None or self.max_changes == 1:
            return objective, -np.inf
        saved = savings(mixed, old, objective)
        return objective, least_saving(saved, examples.weights, self.max_changes)

    def _as_answered(self, own: Codes | None, given: Floats | None) -> tuple[Codes, Floats]:
        if given is None:
            assert own is not None
            return own, np.eye(len(self.target_.values))[own]
        if own is None or not self.own_answers:
            return self.old_objective_.decide(given), given
        return own, given

    def _softened(self, old: Floats) -> Floats:
        """With room for doubt about classes alone, and for classes that the old model lacks."""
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
        weighed = sorted(zip(shares, names, strict=True), reverse=True)
        parts = [f"{name} {share:.0%}" for share, name in weighed if share > 0.005]
        return f"The corrected model pools the log-odds of: {', '.join(parts)}."


def _with_threshold(objective: Objective, probabilities: Floats, examples: Examples) -> Objective:
    """Costs need no threshold of their own: one tuned on a few hundred rows would be noise."""
    if objective.aim == "cost":
        return replace(objective, threshold=None, aim=None)
    rows = Predictions(examples.y, objective.decide(probabilities), probabilities, examples.weights)
    return replace(objective, threshold=objective.choose_threshold(rows).threshold)
