"""A training table in the form that growing and pruning read: sorted once, cells as integers."""

from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.kernels import kernel
from secondguess.table.examples import Examples

# A row as it reaches a node. Its weight shrinks each time that it is shared among branches.
ROW = np.dtype([("index", np.uint32), ("y", np.uint32), ("weight", np.float64)], align=True)


class Ranked(NamedTuple):
    """Columns, each of shape (rows,), stacked.

    ``codes`` holds a category's position or a number's rank among its column's distinct values,
    and -1 for a missing value. ``values[column, rank]`` is the number again. ``n_codes`` counts a
    column's categories or distinct numbers.
    """

    codes: Codes
    values: Floats
    n_codes: Codes
    is_nominal: Mask
    n_classes: int


class Sorted(NamedTuple):
    """The known cells of every numeric column, in ascending order, as ``rank << 32 | row``.

    entries:  [ column 0 ....... | column 2 .... | column 3 ...... ]
    starts:     0                  1, 2            3                 4    (column 1 is nominal)
    """

    entries: Indices
    starts: Indices


def rank_table(examples: Examples) -> tuple[Ranked, Sorted]:
    schema = examples.table.schema
    is_nominal, n_codes = schema.is_nominal, schema.n_values
    values = examples.table.cells.T.copy()
    codes = np.empty(values.shape, dtype=np.int32)
    orders = np.argsort(values[~is_nominal], axis=1)
    entries = np.empty(orders.size, dtype=np.intp)
    starts = np.zeros(len(schema) + 1, dtype=np.intp)
    ranked = Ranked(codes, values, n_codes, is_nominal, examples.n_classes)
    _rank(ranked, np.ascontiguousarray(orders), entries, starts, np.empty(len(examples)))
    return ranked, Sorted(entries, starts)


def root_rows(examples: Examples) -> np.ndarray:
    rows = np.empty(len(examples), dtype=ROW)
    rows["index"], rows["y"], rows["weight"] = np.arange(len(rows)), examples.y, examples.weights
    return rows


@kernel
def _rank(
    ranked: Ranked, orders: Indices, entries: Indices, starts: Indices, cells: Floats
) -> None:
    codes, values = ranked.codes, ranked.values
    n_numeric = n_entries = 0
    for column in range(len(codes)):
        is_nominal = ranked.is_nominal[column]
        for row in range(len(cells)):
            cell = cells[row] = values[column, row]
            codes[column, row] = int(cell) if is_nominal and cell == cell else -1
        if not is_nominal:
            rank = -1
            for i in range(len(cells)):
                row = orders[n_numeric, i]
                if cells[row] != cells[row]:  # Missing values sort last.
                    break
                if rank < 0 or cells[row] > values[column, rank]:
                    rank += 1
                    values[column, rank] = cells[row]
                codes[column, row] = rank
                entries[n_entries] = rank << 32 | row
                n_entries += 1
            ranked.n_codes[column] = rank + 1
            n_numeric += 1
        starts[column + 1] = n_entries
