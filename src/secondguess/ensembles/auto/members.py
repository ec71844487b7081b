"""Asking a fitted pool, and describing it, for any kind of target."""

from typing import ClassVar

import numpy as np

from secondguess.ensembles.auto.candidates import Mixer
from secondguess.ensembles.auto.pairs import Pair, with_pairs
from secondguess.ensembles.auto.second_level import table_of
from secondguess.ensembles.auto.selection import NO_GAIN, NO_TIME, NOT_MONOTONE, Member, shares
from secondguess.learners.descriptions import score_figure, score_name
from secondguess.runtime.arrays import Floats, batch_slices
from secondguess.table.table import Table

_ROWS_AT_ONCE = 20_000
_WHY = {NO_GAIN: "as no help", NO_TIME: "for lack of time", NOT_MONOTONE: "as not monotone"}


class FittedPool:
    """For an estimator that keeps what ``Selection`` gave, under these names."""

    _is_numeric: ClassVar[bool]

    members_: list[Member]
    mixture_: Mixer
    pairs_: list[Pair]
    left_out_: dict[str, str]

    @property
    def _hidden(self) -> tuple[int, ...]:
        """The scores that only the linear model of text gets."""
        return max(member.hidden for member in self.members_)

    def _pooled(self, table: Table) -> Floats:
        def of_batch(whole: Table) -> Floats:
            plain = whole.without(self._hidden)
            paired = with_pairs(plain, self.pairs_)
            of_members: dict[str, Floats] = {}
            for x in self.members_:
                given = paired if x.takes_pairs else plain if x.hidden else whole
                if x.reads:
                    given = table_of([of_members[name] for name in x.reads])
                of_members[x.name] = x.calibration.apply(x.model._outputs_encoded(given))
            return self.mixture_.apply(np.stack(list(of_members.values())))

        return np.vstack([of_batch(table.take(x)) for x in batch_slices(len(table), _ROWS_AT_ONCE)])

    def _describe_members(self, names: list[str]) -> str:
        """``names`` are the columns'."""
        names = [name for at, name in enumerate(names) if at not in self._hidden]
        heading = f"{score_name(self._is_numeric)} alone"
        width = max(len(name) for name in ["member", *(member.name for member in self.members_)])
        weighed = zip(shares(self.mixture_), self.members_, strict=True)
        lines = [f"{'member':{width}}  weight  {heading}"] + [
            f"{member.name:{width}}  {share:6.0%}  "
            + score_figure(self._is_numeric, member.score).rjust(len(heading))
            for share, member in sorted(weighed, key=lambda pair: -pair[0])
        ]
        if any(member.reads for member in self.members_):
            lines.append("The second level reads a member of each kind, even one of no weight.")
        for reason in sorted(set(self.left_out_.values())):
            others = [name for name, why in self.left_out_.items() if why == reason]
            lines.append(f"Left out {_WHY[reason]}: {', '.join(others)}.")
        if self.pairs_:
            lines.append(f"Added columns: {', '.join(pair.name(names) for pair in self.pairs_)}.")
        return "\n".join(lines)
