"""Which categories are common in a table, counted in parts and in bounded memory."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Indices
from secondguess.table.schema import Column
from secondguess.table.table import Table

# Of twice as many values in a column, only this many of the commonest stay counted.
_MOST_VALUES = 2**17
# So many values that hardly ever repeat are identifiers or free text.
_MANY_VALUES, _DISTINCT_SHARE = 20_000, 0.98


class CommonValues(NamedTuple):
    """``counts`` are of the column's values, and never too high. ``n_rare`` others were seen."""

    column: Column
    counts: Indices
    n_rare: int


class WholeTable(NamedTuple):
    """What a sample cannot show of its table. ``common`` goes by the columns' names."""

    n_rows: int
    common: dict[str, CommonValues]


@dataclass
class ValueCounts:
    counts: dict[str, Counter] = field(default_factory=dict)
    n_forgotten: Counter[str] = field(default_factory=Counter)

    def add(self, table: Table) -> None:
        for at, column in enumerate(table.schema):
            if column.is_nominal:
                counts = table.value_counts(at)
                pairs = zip(column.values, counts.tolist(), strict=True)
                self._add(column.name, {value: n for value, n in pairs if n})

    def merge(self, other: "ValueCounts") -> None:
        self.n_forgotten += other.n_forgotten
        for name, counts in other.counts.items():
            self._add(name, counts)

    def common(self, column: Column, least: int) -> CommonValues:
        """The values that have at least so many rows."""
        counts = self.counts.get(column.name, Counter())
        kept = {value: n for value, n in counts.items() if n >= least}
        n_rare = len(counts) - len(kept) + self.n_forgotten[column.name]
        sizes = np.fromiter(kept.values(), np.intp)
        return CommonValues(replace(column, values=tuple(kept)), sizes, n_rare)

    def _add(self, name: str, more: dict) -> None:
        (counts := self.counts.setdefault(name, Counter())).update(more)
        if len(counts) > 2 * _MOST_VALUES:
            floor = sorted(counts.values())[-_MOST_VALUES]
        elif len(counts) > max(_MANY_VALUES, _DISTINCT_SHARE * counts.total()):
            floor = 1
        else:
            return
        self.counts[name] = Counter({value: n for value, n in counts.items() if n > floor})
        self.n_forgotten[name] += len(counts) - len(self.counts[name])
