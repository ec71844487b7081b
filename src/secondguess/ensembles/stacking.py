"""Stacking: a final classifier learns how far to believe each member."""

from typing import Any, ClassVar

import numpy as np

from secondguess.core.class_weights import ClassWeight
from secondguess.core.crossfit import fit_with_held_out
from secondguess.core.folds import inner_folds
from secondguess.core.members import new_member, seeded
from secondguess.core.objective import Objective
from secondguess.ensembles.committee import MEMBERS, CommitteeClassifier
from secondguess.learners.logistic import LogisticClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import CLASSIFIER, FLAG, NONE, Rule, whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


class StackingClassifier(CommitteeClassifier):
    """A final classifier over the probabilities of several others.

    It learns from out-of-fold probabilities, so a member gains nothing by memorising its rows.

    Parameters
    ----------
    estimators : list
        Classifiers, ours or scikit-learn's, alone or as (name, classifier).
    final_estimator : classifier, optional
        By default, logistic regression.
    cv : int
        How many folds give the probabilities that the final classifier learns from.
    passthrough : bool
        Whether the final classifier also sees the table's own columns.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows, in both stages.
    n_jobs : int or None
        Threads. They change no result.
    random_state : int, RandomState or None
        Seeds the folds, and any member whose own seed is None.

    Attributes
    ----------
    estimators_, named_estimators_
        The members fitted on all rows, as a list and by name.
    final_estimator_
    member_scores_ : array
        Each member's out-of-fold accuracy.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "estimators": MEMBERS,
        "final_estimator": CLASSIFIER | NONE,
        "cv": whole(2),
        "passthrough": FLAG,
    }

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: int = 5,
        passthrough: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.passthrough = passthrough
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def _splits_rows(self) -> bool:
        return True

    def _fit(self, examples: Examples) -> None:
        fold_seed, final_seed, *seeds = spawn_seeds(self.random_state, 2 + len(self.estimators))
        folds = inner_folds(examples, self.cv, fold_seed)
        fitted = [
            fit_with_held_out(seeded(model, seed), examples, folds, self.n_jobs)
            for (_, model), seed in zip(self._members(), seeds, strict=True)
        ]
        self._keep([member for member, _ in fitted])
        examples = examples.take(folds.tested)
        fitted = [(member, held_out[folds.tested]) for member, held_out in fitted]
        right = [member._decide(held_out) == examples.y for member, held_out in fitted]
        self.member_scores_ = np.average(right, axis=1, weights=examples.weights)
        table = self._second_table(examples.table, [held_out for _, held_out in fitted])
        final = LogisticClassifier() if self.final_estimator is None else self.final_estimator
        self.final_estimator_ = new_member(seeded(final, final_seed))
        self.final_estimator_._fit_encoded(examples.with_table(table))

    def _second_table(self, table: Table, probabilities: list[Floats]) -> Table:
        classes = np.flatnonzero(self.seen_classes_)
        if len(classes) == 2:  # Either probability gives the other.
            classes = classes[1:]
        columns = [
            Column(f"{name}: P({self.target_.values[code]})")
            for name in self.names_
            for code in classes
        ]
        cells = np.hstack([each[:, classes] for each in probabilities])
        if self.passthrough:
            return table.with_columns(columns, cells)
        return Table(Schema(tuple(columns)), cells)

    def _proba(self, table: Table) -> Floats:
        opinions = in_threads(lambda x: x._proba_encoded(table), self.estimators_, self.n_jobs)
        return self.final_estimator_._proba_encoded(self._second_table(table, list(opinions)))

    def _default_objective(self) -> Objective:
        return self.final_estimator_._objective

    def _describe(self) -> str:
        scores = zip(self.names_, self.member_scores_, strict=True)
        return "\n".join(
            [
                f"Stacking: a final model over {counted(len(self.names_), 'member')}.",
                "",
                "Each member's out-of-fold accuracy:",
                *(f"  {score:6.1%}  {name}" for name, score in scores),
                "",
                "The final model:",
                self.final_estimator_.describe(),
            ]
        )
