"""Values that training did not have, and empty columns, in rows that may come in batches."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from secondguess.core.model import TableModel
from secondguess.runtime.errors import counted, listing, notice
from secondguess.table.table import Table

_EXAMPLES_SHOWN = 3
# In fewer rows, an empty column is no surprise.
_MANY_ROWS = 20


@dataclass
class UnseenValues:
    """Counts, by column, the cells whose value training did not have, and notes empty columns."""

    model: TableModel
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Any]] = field(default_factory=dict)
    n_rows: int = 0
    filled: set[str] = field(default_factory=set)

    def add(self, table: Table) -> None:
        self.n_rows += len(table)
        has_values = np.flatnonzero(~np.isnan(table.cells).all(axis=0))
        names = self.model.schema_.names
        self.filled.update(names[position] for position in has_values.tolist())
        if table.schema is self.model.schema_:
            return
        for position, known in enumerate(self.model.schema_):
            values, n_known = table.schema[position].values, len(known.values)
            # Identifiers and free text have no known values, and are new as a rule.
            if not 0 < n_known < len(values):
                continue
            codes = table.codes(position)
            if len(unseen := codes[codes >= n_known]):
                self.counts[known.name] += len(unseen)
                new = [values[code] for code in np.unique(unseen)[:_EXAMPLES_SHOWN]]
                earlier = self.examples.get(known.name, [])
                self.examples[known.name] = list(dict.fromkeys(earlier + new))[:_EXAMPLES_SHOWN]

    def tell(self) -> None:
        empty = [name for name in self.model._needed_columns().names if name not in self.filled]
        if empty and self.n_rows >= _MANY_ROWS:
            notice(f"No row has a value for {listing(empty)}, which the model takes.")
        for name, count in self.counts.items():
            notice(
                f"{name!r} has a value that training did not have in {counted(count, 'row')}, "
                f"such as {listing(self.examples[name])}."
            )
