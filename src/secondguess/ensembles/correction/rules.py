"""A rule for where a correction changes the answer. It only describes the model."""

from dataclasses import dataclass

from secondguess.core.quantities import quantity_text
from secondguess.learners.trees.conjunctions import Conditions
from secondguess.table.schema import Column


@dataclass(frozen=True)
class ChangeRule:
    """``before`` and ``after`` are classes' positions, or else the means of the changed numbers.

    The conditions are on the prepared columns, and the counts are of held-out rows.
    """

    conditions: Conditions
    before: float
    after: float
    rows: int
    changed: int
    fixed: int
    broken: int

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "any row"

    def change_text(self, target: Column) -> str:
        spell = target.spell if target.is_nominal else quantity_text
        return f"{spell(self.before)} → {spell(self.after)}"
