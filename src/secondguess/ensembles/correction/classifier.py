"""A corrected classifier."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.folds import Folds
from secondguess.core.targets import match_classes
from secondguess.ensembles.auto.candidates import shape_of
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.auto.roster import QUICK, ROSTER
from secondguess.ensembles.correction.changes import ChangeRule, limit_changes, savings
from secondguess.ensembles.correction.evidence import (
    Evidence,
    cost_falls,
    is_gain_real,
    log_likelihood_ratio,
    log_loss_falls,
)
from secondguess.ensembles.correction.links import Link, LogOdds
from secondguess.ensembles.correction.model import MANY_CLASSES, CorrectedModel
from secondguess.learners.trees.rules import meeting
from secondguess.runtime.arrays import Codes, Floats, Targets
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# Where only classes are given, this share of the probability is spread over all of them.
DOUBT = 0.2
_NEVER_PREDICTED = 1e-6
# Labels say little of a class that the old model expects in fewer rows than this.
_FEW_ROWS = 5.0
# Members that hardly grow with the rows. The last two are tried where the table is narrow enough.
_LIGHT, _DISCRIMINANTS = ["boosting"], ["linear_discriminant", "quadratic_discriminant"]


class CorrectedClassifier(CorrectedModel, TableClassifier):
    """An old classifier and its corrections."""

    @property
    def _has_classes_alone(self) -> bool:
        return not self.has_probabilities_

    def _accept(self, examples: Examples) -> Examples:
        return super()._accept(match_classes(examples, self.target))

    def _meet_old_model(self, examples: Examples) -> tuple[Codes, Floats]:
        # The old model may predict a class that these rows lack.
        self.seen_classes_ = np.ones_like(self.seen_classes_)
        own, given = self.old.predict(examples.table, examples.target)
        self.has_probabilities_, self.old_objective_ = given is not None, self.objective
        if given is not None and self.objective.needs_threshold:
            self.old_objective_ = self._aimed(given, examples)
        predicted, old = self._as_decided(own, given)
        self.unknown_ = old.max(axis=0) < _NEVER_PREDICTED
        return predicted, old

    def _old_predictions(self, table: Table) -> tuple[Codes, Floats]:
        return self._as_decided(*self.old.predict(table, self.target_))

    def _as_decided(self, own: Any, given: Floats | None) -> tuple[Codes, Floats]:
        if given is None:
            return own, np.eye(len(self.target_.values))[own]
        if own is None or not self.own_predictions:
            return self.old_objective_.decide(given), given
        return own, given

    def _softened(self, old: Floats) -> Floats:
        """With room for doubt about classes alone, and for classes that the old model lacks."""
        even = 1 / old.shape[1]
        old = old if self.has_probabilities_ else (1 - DOUBT) * old + DOUBT * even
        return np.where(self.unknown_, even, old)

    def _choose_link(self, examples: Examples, old: Floats, folds: Folds) -> Link:
        return LogOdds()

    def _retrained(self, examples: Examples, seed: int, is_light: bool) -> TableModel:
        is_many = examples.n_classes > MANY_CLASSES
        effort = "quick" if is_many or is_light else "normal"
        members = None
        if is_light and not is_many:
            shape = shape_of(examples)
            narrow = (x.key for x in ROSTER if x.key in _DISCRIMINANTS and x.suits(shape, QUICK))
            members = [*_LIGHT, *narrow]
        return Pool(effort=effort, members=members, n_jobs=self.n_jobs, random_state=seed)

    def _aimed(self, outputs: Floats, examples: Examples) -> Objective:
        """Costs need no threshold of their own: one tuned on a few hundred rows would be noise."""
        objective = self.objective
        if objective.aim is None:
            return objective
        if objective.aim == "cost":
            return replace(objective, threshold=None, aim=None)
        rows = Predictions(examples.y, objective.decide(outputs), outputs, examples.weights)
        return replace(objective, threshold=objective.choose_threshold(rows).threshold)

    def _savings(self, outputs: Floats, old: Codes, objective: Objective) -> Floats:
        return savings(outputs, old, objective)

    def _limited(self, outputs: Floats, old: Codes, objective: Objective) -> Floats:
        return limit_changes(outputs, old, objective, self.least_saving_)

    def _is_gain_real(self, evidence: Evidence) -> bool:
        return is_gain_real(evidence, self._objective, self.has_probabilities_)

    def _support(self, evidence: Evidence) -> tuple[float, float]:
        falls = [log_loss_falls(evidence, self.has_probabilities_)]
        if not self.has_probabilities_:
            falls.append(cost_falls(evidence, self.objective))
        rows, old = evidence.examples, self._softened(evidence.before.probabilities)
        loss = self.link_.mean_loss(old, rows, np.ones(len(rows), bool))
        return max(log_likelihood_ratio(x, rows) for x in falls), loss

    def _longest_steps(self, old: Floats, y: Targets) -> Floats:
        """Only rows for which a class was predicted can show that it is predicted too often.

        One where it was predicted for sure, and wrongly, counts twice.
        """
        is_other = y[:, None] != np.arange(old.shape[1])
        return -np.expm1(-(((old + is_other * old**2).sum(axis=0) / _FEW_ROWS) ** 4))

    def _rule_for(self, row: Table, before: int, after: int) -> ChangeRule | None:
        """The first rule that describes this change of one row's prediction."""
        features = self._prepared_features(row)
        alike = (rule for rule in self.rules_ if (rule.before, rule.after) == (before, after))
        return next((rule for rule in alike if meeting(rule.conditions, features)[0]), None)
