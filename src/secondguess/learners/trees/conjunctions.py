"""Conditions that are joined by "and", as in a segment or a correction's rule."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from secondguess.learners.trees.rules import Condition, spell_exactly
from secondguess.runtime.arrays import Mask
from secondguess.table.schema import Column
from secondguess.table.table import Table


@dataclass(frozen=True)
class Among:
    """A column holds one of some encoded cells, of which NaN is missing; or, if negated, none."""

    position: int
    column: Column
    cells: tuple[float, ...]
    negated: bool = False

    def __str__(self) -> str:
        name, spell = self.column.name, self.column.spell
        names = [
            spell(cell) if self.column.is_nominal else spell_exactly(self.column, cell)
            for cell in self.cells
            if not np.isnan(cell)
        ]
        if len(self.cells) == len(names) == 1:
            return f"{name} {'≠' if self.negated else '='} {names[0]}"
        *others, last = names + ["missing"] * (len(self.cells) - len(names))
        if not others:
            return f"{name} is {'not ' * self.negated}missing"
        if self.negated:
            return f"{name} is not ({', '.join(others)} or {last})"
        return f"{name} is ({', '.join(others)} or {last})"

    def mask(self, table: Table) -> Mask:
        cells = table.cells[:, self.position]
        named = np.isin(cells, self.cells) | (np.isnan(cells) & np.isnan(self.cells).any())
        return named != self.negated


Conditions: TypeAlias = tuple[Condition | Among, ...]


def meeting(conditions: Conditions, table: Table) -> Mask:
    """The rows that meet every condition."""
    mask = np.ones(len(table), dtype=bool)
    for condition in conditions:
        mask &= condition.mask(table)
    return mask
