"""Stacking: a final model learns how far to believe each member."""

from typing import Any, ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import new_member, seeded
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import inner_folds
from secondguess.ensembles.voting import Committee, members_rule
from secondguess.learners.descriptions import score_figure, score_name
from secondguess.learners.linear import LinearRegressor
from secondguess.learners.logistic import LogisticClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import CLASSIFIER, FLAG, NONE, REGRESSOR, Rule, whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds, threads_for
from secondguess.table.examples import Examples
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table


class Stacking(Committee):
    final_estimator: Any
    cv: int
    passthrough: bool
    n_jobs: int | None
    random_state: Seed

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
        self.member_scores_ = np.array(
            [x._score_predictions(x._decide(own), examples) for x, own in fitted]
        )
        table = self._second_table(examples.table, [held_out for _, held_out in fitted])
        final = self._default_final() if self.final_estimator is None else self.final_estimator
        self.final_estimator_ = new_member(seeded(final, final_seed))
        self.final_estimator_._fit_encoded(examples.with_table(table))

    def _default_final(self) -> TableModel:
        raise NotImplementedError

    def _passed_on(self) -> dict[int, str]:
        """The outputs of a member that the final model sees, each with its name."""
        raise NotImplementedError

    def _second_table(self, table: Table, outputs: list[Floats]) -> Table:
        passed = self._passed_on()
        columns = [Column(f"{name}: {what}") for name in self.names_ for what in passed.values()]
        cells = np.hstack([each[:, list(passed)] for each in outputs])
        if self.passthrough:
            return table.with_columns(columns, cells)
        return Table(Schema(tuple(columns)), cells)

    def _outputs(self, table: Table) -> Floats:
        n_jobs = threads_for(len(table), self.n_jobs)
        opinions = in_threads(lambda x: x._outputs_encoded(table), self.estimators_, n_jobs)
        return self.final_estimator_._outputs_encoded(self._second_table(table, list(opinions)))

    def _default_objective(self) -> Objective:
        return self.final_estimator_._objective

    def _describe(self) -> str:
        scores = zip(self.names_, self.member_scores_, strict=True)
        return "\n".join(
            [
                f"Stacking: a final model over {counted(len(self.names_), 'member')}.",
                "",
                f"Each member's out-of-fold {score_name(self._is_numeric)}:",
                *(f"  {score_figure(self._is_numeric, x):>6}  {name}" for name, x in scores),
                "",
                "The final model:",
                self.final_estimator_.describe(),
            ]
        )


class StackingClassifier(Stacking, TableClassifier):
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
        "estimators": members_rule(CLASSIFIER),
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

    def _default_final(self) -> TableModel:
        return LogisticClassifier()

    def _passed_on(self) -> dict[int, str]:
        classes = np.flatnonzero(self.seen_classes_).tolist()
        if len(classes) == 2:  # Either probability gives the other.
            classes = classes[1:]
        return {code: f"P({self.target_.values[code]})" for code in classes}


class StackingRegressor(Stacking, TableRegressor):
    """A final regressor over the out-of-fold predictions of several others.

    Parameters
    ----------
    estimators : list
        Regressors, ours or scikit-learn's, alone or as (name, regressor).
    final_estimator : regressor, optional
        By default, ridge regression.
    cv, passthrough, n_jobs, random_state
        As for `StackingClassifier`.

    Attributes
    ----------
    estimators_, named_estimators_, final_estimator_
        The fitted parts.
    member_scores_ : array
        Each member's out-of-fold R².
    """

    _rules: ClassVar[dict[str, Rule]] = StackingClassifier._rules | {
        "estimators": members_rule(REGRESSOR),
        "final_estimator": REGRESSOR | NONE,
    }

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: int = 5,
        passthrough: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.cv = cv
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _default_final(self) -> TableModel:
        return LinearRegressor()

    def _passed_on(self) -> dict[int, str]:
        return {0: self.target_.name}
