"""Asking a fitted pool, and describing it, for any kind of target."""

import numpy as np

from secondguess.ensembles.auto.pairs import Pair, with_pairs
from secondguess.ensembles.auto.selection import Member, shares
from secondguess.ensembles.auto.task import Mixer
from secondguess.runtime.arrays import Floats, batch_slices
from secondguess.table.table import Table

_ROWS_AT_ONCE = 20_000


class FittedPool:
    """For an estimator that keeps what ``Selection`` gave, under these names."""

    members_: list[Member]
    mixture_: Mixer
    pairs_: list[Pair]
    left_out_: dict[str, str]

    def _pooled(self, table: Table) -> Floats:
        def of_batch(plain: Table) -> Floats:
            paired = with_pairs(plain, self.pairs_)
            of_members = [
                x.calibration.apply(x.model._outputs_encoded(paired if x.takes_pairs else plain))
                for x in self.members_
            ]
            return self.mixture_.apply(np.stack(of_members))

        return np.vstack([of_batch(table.take(x)) for x in batch_slices(len(table), _ROWS_AT_ONCE)])

    def _describe_members(self, names: list[str], heading: str, score_format: str) -> str:
        """``names`` are the columns'. The heading and the format are for the members' scores."""
        width = max(len(name) for name in ["member", *(member.name for member in self.members_)])
        weighed = zip(shares(self.mixture_), self.members_, strict=True)
        lines = [f"{'member':{width}}  weight  {heading}"] + [
            f"{member.name:{width}}  {share:6.0%}  {member.score:{len(heading)}{score_format}}"
            for share, member in sorted(weighed, key=lambda pair: -pair[0])
        ]
        for reason in sorted(set(self.left_out_.values())):
            others = [name for name, why in self.left_out_.items() if why == reason]
            lines.append(f"Left out, for {reason}: {', '.join(others)}.")
        if self.pairs_:
            lines.append(f"Added columns: {', '.join(pair.name(names) for pair in self.pairs_)}.")
        return "\n".join(lines)
