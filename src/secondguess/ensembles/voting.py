"""A committee of different models, and a vote among them."""

from collections import Counter
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import (
    VOTING,
    member_name,
    member_votes,
    new_member,
    vote_name,
)
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import OptionError, counted, listing
from secondguess.runtime.options import CLASSIFIER, NONE, REGRESSOR, Rule, list_of, number
from secondguess.runtime.parallel import in_threads, spread, threads_for
from secondguess.table.examples import Examples
from secondguess.table.table import Table


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def members_rule(kind: Rule) -> Rule:
    named = f"a (name, {kind.allowed.removeprefix('a ')}) pair"
    return list_of(kind | Rule(named, lambda x: _is_named(x) and kind.accepts(x[1])))


class Committee(TableModel):
    """Members are given alone or as (name, member); a lone one is named after its class."""

    _keeps_unseen_values = True

    estimators: Any
    estimators_: list[Any]
    names_: list[str]

    @property
    def named_estimators_(self) -> dict[str, TableModel]:
        """The fitted members, by name."""
        return dict(zip(self.names_, self.estimators_, strict=True))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options. With ``deep``, also each member, and its options as ``name__option``."""
        options = super().get_params(deep)
        for name, member in self._members() if deep else []:
            options[name] = member
            options |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Set options, replace a member by its name, or set its options as ``name__option``."""
        self.estimators = options.pop("estimators", self.estimators)
        members = self._members()
        if any(name in options for name, _ in members):
            self.estimators = [(name, options.pop(name, member)) for name, member in members]
        return super().set_params(**options)

    def _members(self) -> list[tuple[str, Any]]:
        """None at all while ``estimators`` is not valid, which ``fit`` then reports."""
        if not self._rules["estimators"].accepts(self.estimators):
            return []
        stems = [None if _is_named(x) else member_name(x).lower() for x in self.estimators]
        return [
            tuple(item)
            if stem is None
            else (f"{stem}{stems[:at].count(stem) + 1}" if stems.count(stem) > 1 else stem, item)
            for at, (stem, item) in enumerate(zip(stems, self.estimators, strict=True))
        ]

    def _check_options(self) -> None:
        super()._check_options()
        names = Counter(name for name, _ in self._members())
        options = self.get_params(deep=False)
        if bad := [name for name, n in names.items() if n > 1 or "__" in name or name in options]:
            raise OptionError(
                f"Rename {listing(bad)} in {type(self).__name__}'s estimators. A member's name "
                "must differ from the others' and from the options', and hold no '__'."
            )

    def _keep(self, fitted: list[Any]) -> None:
        self.names_ = [name for name, _ in self._members()]
        self.estimators_ = fitted
        for member in fitted:
            self._adopt(member)


_WEIGHTS = list_of(number(at_least=0)) | NONE


class Voting(Committee):
    weights: Any
    n_jobs: int | None
    voting = "soft"

    def _check_options(self) -> None:
        super()._check_options()
        n_members = len(self.estimators)
        if self.weights is not None and (len(self.weights) != n_members or not any(self.weights)):
            raise OptionError(
                f"{type(self).__name__}'s weights must be {counted(n_members, 'number')}, "
                f"one for each member and not all 0, not {self.weights!r}."
            )

    def _fit(self, examples: Examples) -> None:
        members = [new_member(model) for _, model in self._members()]
        self._keep(spread(lambda x: x._fit_encoded(examples), members, self.n_jobs))

    def _weights(self) -> Floats:
        given = [1] * len(self.estimators_) if self.weights is None else self.weights
        return np.array(given, dtype=np.float64)

    def _outputs(self, table: Table) -> Floats:
        n_jobs = threads_for(len(table), self.n_jobs)
        votes = in_threads(lambda x: member_votes(x, table, self.voting), self.estimators_, n_jobs)
        weights = self._weights()
        return sum(w * each for w, each in zip(weights, votes, strict=True)) / weights.sum()

    def _describe(self) -> str:
        shares = self._weights() / self._weights().sum()
        parts = [f"Voting: the {vote_name(self)} of {counted(len(shares), 'model')}."]
        for share, (name, member) in zip(shares, self.named_estimators_.items(), strict=True):
            parts.append(f"{name}, with {share:.0%} of the vote:\n{member.describe()}")
        return "\n\n".join(parts)


class VotingClassifier(Voting, TableClassifier):
    """A vote among several classifiers, each fitted on all the rows.

    Parameters
    ----------
    estimators : list
        Classifiers, ours or scikit-learn's, alone or as (name, classifier).
    voting : {"soft", "hard"}
        The mean of the members' probabilities, or the share of them that predict each class.
    weights : list of float, optional
        How much each member counts. By default, all the same.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    n_jobs : int or None
        Threads. They change no result.

    Attributes
    ----------
    estimators_, named_estimators_
        The fitted members, as a list and by name.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "estimators": members_rule(CLASSIFIER),
        "voting": VOTING,
        "weights": _WEIGHTS,
    }

    def __init__(
        self,
        estimators: Any,
        *,
        voting: str = "soft",
        weights: Any = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.voting = voting
        self.weights = weights
        self.class_weight = class_weight
        self.n_jobs = n_jobs


class VotingRegressor(Voting, TableRegressor):
    """The mean prediction of several regressors, each fitted on all the rows.

    Parameters
    ----------
    estimators : list
        Regressors, ours or scikit-learn's, alone or as (name, regressor).
    weights : list of float, optional
        How much each member counts. By default, all the same.
    n_jobs : int or None
        Threads. They change no result.

    Attributes
    ----------
    estimators_, named_estimators_
        The fitted members, as a list and by name.
    """

    _rules: ClassVar[dict[str, Rule]] = {"estimators": members_rule(REGRESSOR), "weights": _WEIGHTS}

    def __init__(self, estimators: Any, *, weights: Any = None, n_jobs: int | None = None) -> None:
        self.estimators = estimators
        self.weights = weights
        self.n_jobs = n_jobs
