"""A cross-fitted pool of diverse learners: AutoClassifier's assorter."""

from dataclasses import replace
from itertools import compress

import numpy as np

from secondguess.core.crossfit import CrossFittingClassifier
from secondguess.core.folds import Folds
from secondguess.ensembles.auto.candidates import choose_candidates
from secondguess.ensembles.auto.mixture import fit_mixture
from secondguess.ensembles.auto.selection import Member, Selection
from secondguess.runtime.arrays import Floats, batch_slices
from secondguess.runtime.deadline import Deadline
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# A member of less weight would cost time in every prediction, and change next to none.
_NEGLIGIBLE_WEIGHT = 0.01
_ROWS_AT_ONCE = 20_000


class Pool(CrossFittingClassifier):
    """Weighs each member by how it does on rows that it did not see.

    ``left_out_`` gives the reason for each candidate that is no member.
    """

    members_: list[Member]
    left_out_: dict[str, str]

    def __init__(
        self, *, time_limit: float | None = None, n_jobs: int | None = None, random_state: Seed = 0
    ) -> None:
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.present_ = np.unique(examples.y)
        self.members_, self.left_out_ = [], {}
        if len(self.present_) == 1:
            return self._declared(np.ones((len(examples), 1)))
        examples = self._among_present(examples)
        selection = Selection(examples, folds, Deadline(self.time_limit), self.n_jobs)
        candidates = choose_candidates(examples, self.n_jobs)
        seeds = spawn_seeds(self.random_state, len(candidates))
        for candidate, seed in zip(candidates, seeds, strict=True):
            selection.evaluate(candidate, seed)

        of_members, labels = np.stack(selection.held_out), selection.labels
        kept = fit_mixture(of_members, labels).weights >= _NEGLIGIBLE_WEIGHT
        self.members_ = list(compress(selection.members, kept))
        self.mixture_ = fit_mixture(of_members[kept], labels)
        useless = {member.name: "no gain" for member in compress(selection.members, ~kept)}
        self.left_out_ = useless | selection.left_out

        # The mixture is learned too, so each fold is scored with that of its training rows.
        held_out = np.zeros(of_members.shape[1:])
        for train, test in folds:
            mixture = fit_mixture(of_members[:, train], labels.take(train))
            held_out[test] = mixture.apply(of_members[:, test])
        return self._declared(held_out)

    def _proba(self, table: Table) -> Floats:
        pooled = np.ones((len(table), len(self.present_)))
        for rows in batch_slices(len(table) if self.members_ else 0, _ROWS_AT_ONCE):
            part = table.take(rows)
            of_members = [x.sharpening.apply(x.model._proba_encoded(part)) for x in self.members_]
            pooled[rows] = self.mixture_.apply(np.stack(of_members))
        return self._declared(pooled)

    def _among_present(self, examples: Examples) -> Examples:
        """Without the classes that are only declared, which would cost every member time."""
        values = tuple(examples.target.values[code] for code in self.present_)
        target, y = replace(examples.target, values=values), self.present_.searchsorted(examples.y)
        return examples.with_target(target, y)

    def _declared(self, of_present: Floats) -> Floats:
        probabilities = np.zeros((len(of_present), len(self.target_.values)))
        probabilities[:, self.present_] = of_present
        return probabilities

    def _describe(self) -> str:
        if not self.members_:
            return "There was one class, so the pool has no members."
        width = max(len(name) for name in ["member", *(member.name for member in self.members_)])
        weighed = zip(self.mixture_.weights, self.members_, strict=True)
        lines = [f"{'member':{width}}  weight  accuracy alone"] + [
            f"{member.name:{width}}  {weight:6.0%}  {member.accuracy:14.1%}"
            for weight, member in sorted(weighed, key=lambda pair: -pair[0])
        ]
        for reason in sorted(set(self.left_out_.values())):
            names = [name for name, why in self.left_out_.items() if why == reason]
            lines.append(f"Left out, for {reason}: {', '.join(names)}.")
        return "\n".join(lines)
