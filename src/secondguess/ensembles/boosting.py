"""AdaBoost: each member is fitted with more weight on the rows that earlier ones got wrong."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import softmax

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import (
    StagedClassifier,
    member_name,
    member_votes,
    new_member,
)
from secondguess.core.splitting.folds import Fold, Folds, inner_folds
from secondguess.core.splitting.subsampling import draw_by_weight, takes_row_weights, unweighted
from secondguess.learners.descriptions import shortened
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.options import CLASSIFIER, FLAG, NONE, Rule, number, one_of, whole
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# An error rate this near to zero, or to chance, counts as reaching it.
_TOLERANCE = 1e-6
# With fewer rows than this, those held out would be missed and would tell little.
_MIN_ROWS_TO_HOLD_OUT = 20
# M1 is given up for SAMME if its members cannot keep up for this many rounds.
_TRIAL_ROUNDS = 5
_ENDINGS = {
    "n_estimators": "All rounds were run.",
    "perfect": "It ended when a member made no error on the weighted rows.",
    "useless": "It ended when a member did no better than chance on the weighted rows.",
    "early_stopping": "It kept the rounds that did best on held-out rows.",
}


class _Round(NamedTuple):
    member: TableClassifier
    error: float
    weight: float


class AdaBoostClassifier(StagedClassifier):
    """A weighted vote of members fitted in turn, with more weight on the rows still misjudged.

    A member that is perfect, or no better than chance, ends boosting. It is kept only if it is the
    first.

    Parameters
    ----------
    estimator : classifier, optional
        Ours or scikit-learn's. By default, C4.5; ``C45Classifier(max_depth=1)`` is a stump.
    n_estimators : int
        The most rounds.
    learning_rate : float
        Multiplies each member's vote weight, and with it the change in the rows' weights.
    algorithm : {"auto", "M1", "SAMME"}
        M1 needs members that are right on half of the weight, and suits strong ones. SAMME only
        needs them to beat a random guess. "auto" is M1, unless that fails within five rounds.
    resample : bool
        Whether members get rows drawn by weight, in place of the weights. A member that takes no
        weights always does.
    early_stopping : bool
        Whether to hold out some rows, and keep only the rounds that do best on them.
    validation_fraction : float
        The share of the rows to hold out.
    n_iter_no_change : int
        Boosting stops after this many rounds without a better held-out accuracy.
    class_weight : dict, "balanced" or None
        Multiplies the starting weight of each class's rows.
    random_state : int, RandomState or None
        Seeds the members, the samples and the held-out rows.

    Attributes
    ----------
    estimators_, estimator_weights_, estimator_errors_
        The members, each one's vote weight, and its error rate on the weighted rows.
    validation_scores_ : array
        The held-out accuracy after each round that was run; empty without early stopping.
    algorithm_ : {"M1", "SAMME"}
    ended_by_ : {"n_estimators", "perfect", "useless", "early_stopping"}
    """

    _keeps_unseen_values = True
    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": CLASSIFIER | NONE,
        "n_estimators": whole(1),
        "learning_rate": number(above=0, at_most=10),
        "algorithm": one_of("auto", "M1", "SAMME"),
        "resample": FLAG,
        "early_stopping": FLAG,
        "validation_fraction": number(above=0, at_most=0.5),
        "n_iter_no_change": whole(1),
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: str = "auto",
        resample: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 20,
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.resample = resample
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def _splits_rows(self) -> bool:
        return bool(self.early_stopping)

    def _fit(self, examples: Examples) -> None:
        fold_seed, *seeds = spawn_seeds(self.random_state, 1 + self.n_estimators)
        self.validation_scores_ = np.empty(0)
        train, test = self._holdout(examples, fold_seed)
        if len(test):
            rounds = self._stop_early(self._run(examples.take(train), seeds), examples.take(test))
        else:
            rounds = list(self._run(examples, seeds))
        self.estimators_ = [each.member for each in rounds]
        self.estimator_errors_ = np.array([each.error for each in rounds])
        self.estimator_weights_ = np.array([each.weight for each in rounds])
        self.seen_classes_ |= self.estimators_[0].seen_classes_
        self.n_rows_ = len(examples)

    def _holdout(self, examples: Examples, seed: int) -> Fold:
        if not self.early_stopping or len(examples) < _MIN_ROWS_TO_HOLD_OUT:
            return Folds.none(len(examples)).fold(0)
        n_folds = min(round(1 / self.validation_fraction), len(examples))
        folds = inner_folds(examples, n_folds, seed).single()
        if examples.groups is None and examples.times is None:
            folds.fold_of[np.bincount(examples.y)[examples.y] == 1] = -1  # A class's only row.
        return folds.fold(0)

    def _run(self, examples: Examples, seeds: list[int]) -> Iterator[_Round]:
        n_classes = int(np.count_nonzero(examples.class_totals))
        if self.algorithm != "SAMME":
            self.algorithm_, rounds = "M1", self._boost(examples, seeds, 2)
            trial = list(islice(rounds, _TRIAL_ROUNDS))
            if self.algorithm == "M1" or n_classes <= 2 or self.ended_by_ != "useless":
                return chain(trial, rounds)
        self.algorithm_ = "SAMME"
        return self._boost(examples, seeds, n_classes)

    def _boost(self, examples: Examples, seeds: list[int], n_classes: int) -> Iterator[_Round]:
        """SAMME's rounds. M1's are the same, as if there were two classes."""
        model = C45Classifier() if self.estimator is None else self.estimator
        resample = self.resample or not takes_row_weights(model)
        weights, self.ended_by_ = examples.weights, "n_estimators"
        for position, seed in enumerate(seeds):
            sample = examples.with_weights(weights)
            if resample:
                rows = draw_by_weight(sample, len(sample), np.random.default_rng(seed))
                sample = unweighted(sample, rows)
            member = new_member(model, seed)._fit_encoded(sample)
            wrong = member._predict_encoded(examples.table) != examples.y
            error = float(np.average(wrong, weights=weights))
            if not _TOLERANCE < error < 1 - 1 / n_classes - _TOLERANCE:
                self.ended_by_ = "perfect" if error <= _TOLERANCE else "useless"
                if not position:
                    yield _Round(member, error, 1.0)
                return
            factor = ((1 - error) / error * (n_classes - 1)) ** self.learning_rate
            yield _Round(member, error, math.log(factor))
            weights = weights * np.where(wrong, factor, 1)
            # The total is kept, since C4.5 and others count weight as rows.
            weights *= examples.weights.sum() / weights.sum()

    def _stop_early(self, rounds: Iterator[_Round], held: Examples) -> list[_Round]:
        votes = np.zeros((len(held), held.n_classes))
        run, scores, n_best = [], [], 0
        for each in rounds:
            votes += each.weight * member_votes(each.member, held.table, "hard")
            run.append(each)
            scores.append(np.average(votes.argmax(axis=1) == held.y, weights=held.weights))
            if not n_best or scores[-1] > scores[n_best - 1]:
                n_best = len(run)
            elif len(run) - n_best >= self.n_iter_no_change:
                break
        if n_best < len(run):
            self.ended_by_ = "early_stopping"
        self.validation_scores_ = np.array(scores)
        return run[:n_best]

    def _running_votes(self, table: Table) -> Iterator[Floats]:
        """The votes so far, by row and class, after each member."""
        votes = np.zeros((len(table), len(self.seen_classes_)))
        for member, weight in zip(self.estimators_, self.estimator_weights_, strict=True):
            votes += weight * member_votes(member, table, "hard")
            yield votes

    def _from_votes(self, votes: Floats) -> Floats:
        """The votes are log odds, but grow without end, so they are scaled down.

        A unanimous vote then gives odds of at most the number of training rows to 1.
        """
        votes = votes / np.maximum(votes.sum(axis=1, keepdims=True) / np.log1p(self.n_rows_), 1)
        return softmax(np.where(self.seen_classes_, votes, -np.inf), axis=1)

    def _proba(self, table: Table) -> Floats:
        if len(self.estimators_) == 1:
            return self.estimators_[0]._outputs_encoded(table)
        return self._from_votes(deque(self._running_votes(table), maxlen=1).pop())

    def _stages(self, table: Table) -> Iterator[Floats]:
        for position, votes in enumerate(self._running_votes(table)):
            yield (
                self._from_votes(votes) if position else self.estimators_[0]._outputs_encoded(table)
            )

    def _describe(self) -> str:
        members = counted(len(self.estimators_), f"{member_name(self.estimators_[0])} model")
        rounds = zip(self.estimator_errors_, self.estimator_weights_, strict=True)
        lines = [
            f"  {n:5}  {error:5.1%}  {weight:6.3f}" for n, (error, weight) in enumerate(rounds, 1)
        ]
        return "\n".join(
            [
                f"AdaBoost ({self.algorithm_}): a weighted vote of {members}.",
                _ENDINGS[self.ended_by_],
                "",
                "  round  error  weight",
                *shortened(lines, limit=20),
                "",
                "The first member:",
                self.estimators_[0].describe(),
            ]
        )
