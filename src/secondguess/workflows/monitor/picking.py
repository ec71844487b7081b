"""Picking the rows to label, so that few of them measure the score."""

from typing import NamedTuple

import numpy as np

from secondguess.runtime.arrays import Floats, Indices, Targets
from secondguess.workflows.monitor.estimating import MIN_SCORED_ROWS, Scorer
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.relations import fit_trees, predict_trees

_MOST_STRATA = 6
_LEAST_IN_STRATUM = 20
# This much of the sample is spread evenly, in case the model is wrong where it is sure: when all
# the rows are like the reference, and when none is.
_EVEN_SHARES = (0.3, 0.85)


class Risks(NamedTuple):
    """Each row's expected error, and how far its own may be from that."""

    errors: Floats
    spreads: Floats

    @classmethod
    def of_chances(cls, chances: Floats) -> "Risks":
        return cls(chances, np.sqrt(chances * (1 - chances)))


def find_risks(scorer: Scorer, old: Rows, new: Rows, outputs: Floats) -> Risks:
    """They need not be right, for the score to be fair."""
    decided = scorer.reference.model._decide(outputs)
    has_truth = scorer.scored.sum() >= MIN_SCORED_ROWS
    if scorer.is_numeric:
        sizes = np.abs(decided - np.median(decided))  # Unusual predictions tend to be further off.
        sizes = _learned_errors(scorer, old, new, decided) if has_truth else sizes + sizes.mean()
        sizes = sizes / (sizes.mean() or 1)
        # An error's spread grows with its size, and its square's with the square. Both are scored.
        return Risks(sizes, sizes**1.5)
    if not np.isin(outputs, [0, 1]).all():
        return Risks.of_chances(1 - outputs[np.arange(len(outputs)), decided])
    if not has_truth:  # Rare predictions are the likelier to be wrong.
        return Risks.of_chances((1 - outputs.mean(axis=0)[decided]) / 2)
    return Risks.of_chances(_learned_errors(scorer, old, new, decided).clip(max=1))


def _learned_errors(scorer: Scorer, old: Rows, new: Rows, decided: Targets) -> Floats:
    """The chance of a wrong class, or the size of a number's error, from the reference rows."""
    known, column = scorer.predictions.take(scorer.scored), scorer.reference.model.target_
    errors = (
        np.abs(known.truth - known.predicted)
        if scorer.is_numeric
        else known.truth != known.predicted
    )
    table = old.features.take(scorer.scored).with_columns([column], known.predicted)
    unit = errors.mean() or 1.0
    trees = fit_trees(table, errors / unit, 30, learning_rate=0.1)
    return unit * predict_trees(trees, new.features.with_columns([column], decided)).clip(0)


def pick_rows(
    risks: Risks, size: int, unlike_share: float, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Positions in random order, and weights of mean 1. Rows of one weight form a stratum.

    The strata follow the expected error, and get rows as Neyman's allocation has it.
    """
    n_rows = len(risks.errors)
    if size >= n_rows:
        return rng.permutation(n_rows), np.ones(n_rows)
    order = np.lexsort([rng.random(n_rows), risks.errors])
    spreads = risks.spreads[order] + 1e-9
    even = np.interp(unlike_share, [0, 1], _EVEN_SHARES)
    effort = np.cumsum(even + (1 - even) * spreads / spreads.mean())
    n_strata = int(np.clip(size // _LEAST_IN_STRATUM, 1, _MOST_STRATA))
    strata = np.split(
        order, np.searchsorted(effort, effort[-1] * np.arange(1, n_strata) / n_strata)
    )
    strata = sorted((stratum for stratum in strata if len(stratum)), key=len)
    rows, weights, left = [], [], size
    for n_done, stratum in enumerate(strata):  # What a small one cannot take goes to the larger.
        count = min(-(-left // (len(strata) - n_done)), len(stratum))
        rows.append(rng.choice(stratum, count, replace=False))
        weights.append(np.full(count, len(stratum) / count * size / n_rows))
        left -= count
    shuffled = rng.permutation(size - left)
    return np.concatenate(rows)[shuffled], np.concatenate(weights)[shuffled].round(6)
