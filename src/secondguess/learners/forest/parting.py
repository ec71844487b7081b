"""Kernels that send a node's rows to its children, without branches."""

import numpy as np

from secondguess.learners.forest.primitives import i64
from secondguess.learners.forest.ranking import Ranks, rank_of
from secondguess.learners.forest.workspace import Stretch, Unsigned
from secondguess.runtime.kernels import hot_loop


@hot_loop
def mark_numbers(
    stretch: Stretch, ranks: Ranks, lowest: int, cut: int, goes_left: Unsigned
) -> tuple[int, int]:
    """Mark ranks from ``lowest`` to ``cut``. Gives the nearest ranks on either side of the cut."""
    below, above = np.uint32(2**32 - 1), np.uint32(2**32 - 1)
    for i in range(stretch.n_rows):
        goes_left[i] = rank_of(ranks, stretch.rows[i])
    for i in range(stretch.n_rows):  # Differences below zero wrap round to the top.
        rank = goes_left[i]
        below, above = min(below, np.uint32(cut - rank)), min(above, np.uint32(rank - cut - 1))
        goes_left[i] = np.uint32(rank - lowest) <= np.uint32(cut - lowest)
    return cut - i64(below), i64(above) + cut + 1


@hot_loop
def mark_categories(
    stretch: Stretch, ranks: Ranks, subset: Unsigned, cut: int, flags: Unsigned, goes_left: Unsigned
) -> None:
    """Mark the first ``cut`` categories of the subset."""
    for i in range(cut):
        flags[subset[i]] = 1
    for i in range(stretch.n_rows):
        goes_left[i] = flags[rank_of(ranks, stretch.rows[i])]
    for i in range(cut):
        flags[subset[i]] = 0


@hot_loop
def part(stretch: Stretch, to: Stretch, goes_left: Unsigned) -> int:
    """Rows that go left fill a stretch from its start, and the others from its end. Counts them."""
    n_left = 0
    for i in range(stretch.n_rows):
        is_left, row, amount = i64(goes_left[i]), stretch.rows[i], stretch.amounts[i]
        place = n_left + (stretch.n_rows - 1 - i & is_left - 1)
        to.rows[place], to.amounts[place] = row, amount
        n_left += is_left
    return n_left
