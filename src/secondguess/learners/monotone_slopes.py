"""Monotone constraints for linear models, around any solver that knows of none.

An ordered column gets a term for each step up from one category to the next. A term whose slope has
the wrong sign is left out and the rest are fitted again, as a scorecard's are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.design import Design


def signed_terms(design: Design, directions: Indices) -> tuple[sparse.lil_array, Floats]:
    """The matrix from the terms' slopes to the design's, and the sign that each needs, or 0."""
    signs, to_slopes = np.zeros(design.width), sparse.eye_array(design.width, format="lil")
    signs[: len(design.numeric)] = directions[design.numeric]
    for position, slots in zip(design.nominal, design.slots, strict=True):
        if directions[position]:
            steps = slots[:-1]
            to_slopes[np.ix_(steps, steps)] = np.tri(len(steps))
            signs[steps[1:]] = directions[position]
    return to_slopes, signs


def fit_monotone(
    design: Design, matrix: Any, directions: Indices, solve: Callable[[Any], Floats]
) -> Floats:
    """The slopes for the design's matrix. ``directions`` has 1, -1 or 0 for each table column.

    ``solve`` gives the slopes for a matrix as wide. Its last fit is the one that stands.
    """
    if not directions.any():
        return solve(matrix)
    to_slopes, signs = signed_terms(design, directions)
    is_kept = np.ones(design.width)
    while True:
        slopes = solve(matrix @ (to_slopes @ sparse.diags_array(is_kept))) * is_kept
        if not (is_wrong := slopes * signs < 0).any():
            return to_slopes @ slopes
        # One column at a time, since another that is like it may then turn round.
        worst = design.sources[np.argmin(slopes * signs)]
        is_kept[is_wrong & (design.sources == worst)] = 0
