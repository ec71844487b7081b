"""A cross-fitted pool of diverse learners: AutoClassifier's assorter."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from secondguess.core.crossfit import CrossFittingClassifier
from secondguess.core.folds import Folds
from secondguess.ensembles.auto.classes import ClassTask
from secondguess.ensembles.auto.members import FittedPool
from secondguess.ensembles.auto.selection import Selection
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class Pool(FittedPool, CrossFittingClassifier):
    """Weighs each member by how it does on rows that it did not see, by the current deadline."""

    _upgrades: ClassVar = [
        Upgrade(
            "roster", add={"effort": "normal", "members": None, "pairs_": []}, remove=["time_limit"]
        )
    ]

    def __init__(
        self,
        *,
        effort: str = "normal",
        members: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.members = members
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.present_ = np.unique(examples.y)
        if len(self.present_) == 1:
            self.members_, self.pairs_, self.left_out_ = [], [], {}
            return self._declared(np.ones((len(examples), 1)))
        examples = self._among_present(examples)
        options = self.get_params(deep=False)
        selected = Selection(ClassTask(examples, folds), examples, folds, **options).run()
        self.members_, self.mixture_, self.pairs_, self.left_out_, held_out = selected
        return self._declared(held_out)

    def _proba(self, table: Table) -> Floats:
        if not self.members_:
            return self._declared(np.ones((len(table), 1)))
        return self._declared(self._pooled(table))

    def _among_present(self, examples: Examples) -> Examples:
        """Without the classes that are only declared, which would cost every member time."""
        values = tuple(examples.target.values[code] for code in self.present_)
        target, y = replace(examples.target, values=values), self.present_.searchsorted(examples.y)
        return examples.with_target(target, y)

    def _declared(self, of_present: Floats) -> Floats:
        if len(self.present_) == len(self.target_.values):
            return of_present
        probabilities = np.zeros((len(of_present), len(self.target_.values)))
        probabilities[:, self.present_] = of_present
        return probabilities

    def _describe(self) -> str:
        if not self.members_:
            return "There was one class, so the pool has no members."
        return self._describe_members(self.schema_.names)
