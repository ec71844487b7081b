"""Segments that are found on some of the rows, and confirmed on the others."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import stats

from secondguess.core.folds import deal_folds
from secondguess.evaluation.intervals import wilson
from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL, holm
from secondguess.runtime.arrays import Mask
from secondguess.table.table import Table
from secondguess.workflows.audit.search import meeting, search_segments, surprise

MAX_TRIED = 12


@dataclass(frozen=True, eq=False)
class Segment:
    """``p_value`` allows for all the segments that were tried."""

    text: str
    inside: Mask
    p_value: float


@dataclass(frozen=True, eq=False)
class Segments:
    """``held_out`` marks the rows that had no part in the search."""

    confirmed: list[Segment]
    n_tried: int
    held_out: Mask


def hold_out(wrong: Mask, seed: int) -> Mask:
    """A third of the errors and of the other rows: finding takes more evidence than confirming."""
    return deal_folds(wrong.astype(np.int32), 3, seed) == 1


def find_segments(table: Table, wrong: Mask, held_out: Mask) -> Segments:
    """Confirmed segments, from the one with the most evidence."""
    searched, errors = wrong[~held_out], wrong[held_out]
    if searched.all() or not searched.any() or not len(errors):
        return Segments([], 0, held_out)
    candidates = list(islice(search_segments(table.take(~held_out), searched), MAX_TRIED))
    masks = [meeting(candidate.conditions, table) for candidate in candidates]
    p_values = holm([excess_p_value(inside[held_out], errors) for inside in masks])

    confirmed, expected = [], np.full(len(errors), errors.mean())
    for candidate, inside, p_value in zip(candidates, masks, p_values, strict=True):
        here = inside[held_out]
        # The errors that it shares with earlier segments must not be all that it has.
        if p_value <= SIGNIFICANCE_LEVEL and errors[here].sum() > expected[here].sum():
            text = " and ".join(map(str, candidate.conditions))
            confirmed.append(Segment(text, inside, float(p_value)))
            expected = np.maximum(expected, here * candidate.tolerated_rate)

    def evidence(segment: Segment) -> float:
        rows = segment.inside.sum()
        return float(surprise(rows, wrong[segment.inside].sum(), rows * wrong.mean()))

    return Segments(sorted(confirmed, key=evidence, reverse=True), len(candidates), held_out)


def excess_p_value(inside: Mask, wrong: Mask) -> float:
    """Fisher's exact test, one-sided, of more errors inside than outside."""
    return float(stats.hypergeom.sf(wrong[inside].sum() - 1, len(wrong), wrong.sum(), inside.sum()))


def error_interval(wrong: Mask) -> tuple[float, float]:
    """Wilson's 95% interval for the error rate."""
    interval = wilson(wrong.mean(), len(wrong))
    return max(float(interval.low), 0.0), min(float(interval.high), 1.0)
