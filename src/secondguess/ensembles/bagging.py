"""Bagging: copies of one model, each fitted on its own sample."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import (
    VOTING,
    StagedClassifier,
    member_name,
    member_votes,
    new_member,
    vote_name,
)
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.splitting import subsampling
from secondguess.learners.descriptions import out_of_bag_line
from secondguess.learners.forest.estimators import RandomForestRegressor
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import CLASSIFIER, FLAG, NONE, REGRESSOR, Rule, whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds, spread, threads_for
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class _Bagged(NamedTuple):
    member: TableModel
    columns: Indices
    left_out: Indices  # The rows outside its sample, if they are to be scored,
    votes: Floats  # and what it says of them.


class Bagging(TableModel):
    _keeps_unseen_values = True
    _rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": whole(1),
        "max_samples": subsampling.COUNT_OR_SHARE,
        "max_features": subsampling.COUNT_OR_SHARE,
        "bootstrap": FLAG,
        "oob_score": FLAG,
    }

    estimator: Any
    n_estimators: int
    max_samples: float
    max_features: float
    bootstrap: bool
    oob_score: bool
    n_jobs: int | None
    random_state: Seed
    voting = "soft"

    def _check_options(self) -> None:
        super()._check_options()
        if self.oob_score:
            subsampling.require_rows_left_out(self.bootstrap, self.max_samples)

    @property
    def _splits_rows(self) -> bool:
        return bool(self.oob_score)

    def _default_member(self) -> Any:
        raise NotImplementedError

    def _keep_out_of_bag(self, outputs: Floats) -> None:
        raise NotImplementedError

    def _fit(self, examples: Examples) -> None:
        model = self._default_member() if self.estimator is None else self.estimator
        if self.oob_score:
            subsampling.require_no_times(examples)
        by_weight = subsampling.takes_row_weights(model)
        self.estimators_, self.estimators_features_ = [], []
        sums, n_votes = np.zeros((len(examples), examples.n_outputs)), np.zeros(len(examples))
        for bagged in spread(
            lambda seed: self._bag(new_member(model, seed), by_weight, examples, seed),
            spawn_seeds(self.random_state, self.n_estimators),
            self.n_jobs,
        ):
            self.estimators_.append(bagged.member)
            self.estimators_features_.append(bagged.columns)
            self._adopt(bagged.member)
            sums[bagged.left_out] += bagged.votes
            n_votes[bagged.left_out] += 1
        subsampling.forget_out_of_bag(self)
        if self.oob_score:
            means, self.oob_score_ = subsampling.score_out_of_bag(sums, examples, n_votes)
            self._keep_out_of_bag(means)

    def _bag(self, member: TableModel, by_weight: bool, examples: Examples, seed: int) -> _Bagged:
        random = np.random.default_rng(seed)
        n_columns = len(examples.table.schema)
        columns = np.sort(
            random.permutation(n_columns)[: subsampling.how_many(self.max_features, n_columns)]
        )
        examples = examples.with_table(_select(examples.table, columns))
        if not (by_weight or self.bootstrap) and np.ptp(examples.weights):
            raise OptionError(
                f"{member_name(member)} takes no row weights, so they need bootstrap=True."
            )
        sample, is_in_bag = self._draw(examples, by_weight, random)
        member._fit_encoded(sample)
        left_out = np.flatnonzero(~is_in_bag & self.oob_score)
        votes = member_votes(member, examples.table.take(left_out), self.voting)
        return _Bagged(member, columns, left_out, votes)

    def _draw(
        self, examples: Examples, by_weight: bool, random: np.random.Generator
    ) -> tuple[Examples, Mask]:
        """A member's sample, and the rows that are not out of its bag."""
        n_rows = len(examples)
        size = subsampling.how_many(self.max_samples, n_rows)
        if (group_of := subsampling.group_positions(examples)) is not None:
            counts = subsampling.draw_groups(group_of, size, self.bootstrap, random)
        elif by_weight:
            counts = np.bincount(random.choice(n_rows, size, self.bootstrap), minlength=n_rows)
        else:
            rows = subsampling.draw_by_weight(examples, size, random, self.bootstrap)
            return subsampling.unweighted(examples, rows), np.bincount(rows, minlength=n_rows) > 0
        # A weight rather than copies: quicker, and a member's own folds cannot split them.
        sample = examples.with_weights(examples.weights * counts)
        if not by_weight:
            rows = np.repeat(np.arange(n_rows), counts)
            if np.ptp(examples.weights):
                rows = subsampling.draw_by_weight(sample, len(rows), random)
            sample = subsampling.unweighted(examples, rows)
        return sample, counts > 0

    def _votes(self, table: Table) -> Iterator[Floats]:
        return in_threads(
            lambda pair: member_votes(pair[0], _select(table, pair[1]), self.voting),
            zip(self.estimators_, self.estimators_features_, strict=True),
            threads_for(len(table), self.n_jobs),
        )

    def _outputs(self, table: Table) -> Floats:
        return np.divide(sum(self._votes(table)), len(self.estimators_))

    def _describe(self) -> str:
        members = counted(len(self.estimators_), f"{member_name(self.estimators_[0])} model")
        lines = [
            f"Bagging: the {vote_name(self)} of {members}, each on its own sample of the rows "
            f"and {len(self.estimators_features_[0]):,} of {counted(len(self.schema_), 'column')}."
        ]
        if hasattr(self, "oob_score_"):
            lines.append(out_of_bag_line(self._is_numeric, self.oob_score_))
        return "\n".join([*lines, "", "The first member:", self.estimators_[0].describe()])


class BaggingClassifier(Bagging, StagedClassifier):
    """A vote of copies of one classifier, each fitted on a random sample of the rows.

    Parameters
    ----------
    estimator : classifier, optional
        Ours or scikit-learn's. By default, C4.5.
    n_estimators : int
        How many members.
    max_samples, max_features : int or float
        How many rows and columns each member gets: a count, or a share such as 0.5 or 1.0.
    bootstrap : bool
        Whether a row can be drawn more than once.
    voting : {"soft", "hard"}
        The mean of the members' probabilities, or the share of them that predict each class.
    oob_score : bool
        Whether to score each training row by the members that did not see it.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    n_jobs : int or None
        Threads. They change no result.
    random_state : int, RandomState or None
        Seeds the samples and the members.

    Attributes
    ----------
    estimators_, estimators_features_ : list
        The fitted members, and the positions of each one's columns.
    oob_score_, oob_decision_function_
        With ``oob_score``: the accuracy, and the probabilities of each row that was learned from.
    """

    _rules: ClassVar[dict[str, Rule]] = Bagging._rules | {
        "estimator": CLASSIFIER | NONE,
        "voting": VOTING,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        max_samples: float = 1.0,
        max_features: float = 1.0,
        bootstrap: bool = True,
        voting: str = "soft",
        oob_score: bool = False,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.voting = voting
        self.oob_score = oob_score
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _default_member(self) -> Any:
        return C45Classifier()

    def _keep_out_of_bag(self, outputs: Floats) -> None:
        self.oob_decision_function_ = self._for_user(outputs)

    def _stages(self, table: Table) -> Iterator[Floats]:
        total = np.zeros((len(table), len(self.seen_classes_)))
        for count, votes in enumerate(self._votes(table), 1):
            total += votes
            yield total / count


class BaggingRegressor(Bagging, TableRegressor):
    """The mean prediction of copies of one regressor, each fitted on a random sample of the rows.

    Parameters
    ----------
    estimator : regressor, optional
        Ours or scikit-learn's. By default, a regression tree.
    n_estimators, max_samples, max_features, bootstrap, oob_score, n_jobs, random_state
        As for `BaggingClassifier`.

    Attributes
    ----------
    estimators_, estimators_features_ : list
        The fitted members, and the positions of each one's columns.
    oob_score_, oob_prediction_
        With ``oob_score``: R², and the prediction for each row that was learned from.
    """

    _rules: ClassVar[dict[str, Rule]] = Bagging._rules | {"estimator": REGRESSOR | NONE}

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        max_samples: float = 1.0,
        max_features: float = 1.0,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _default_member(self) -> Any:
        return RandomForestRegressor(
            n_estimators=1, max_features=None, min_samples_split=2, bootstrap=False
        )

    def _keep_out_of_bag(self, outputs: Floats) -> None:
        self.oob_prediction_ = outputs[:, 0]


def _select(table: Table, columns: Indices) -> Table:
    return table if len(columns) == len(table.schema) else table.select(columns)
