"""Picking rows to label: a stratified sample, with more rows where the outcome is less certain."""

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.workflows.monitor.estimating import MIN_SCORED_ROWS, Scorer
from secondguess.workflows.monitor.rows import Rows
from secondguess.workflows.monitor.trees import ask_trees, fit_trees

_MOST_STRATA = 6
_LEAST_IN_STRATUM = 20
# This much of the sample is spread evenly, in case the model is wrong where it is sure: when all
# the rows are like the reference, and when none is.
_EVEN_SHARES = (0.3, 0.85)


def error_chances(scorer: Scorer, old: Rows, new: Rows, answers: Floats) -> Floats:
    """Each new answer's chance of being wrong. It need not be right, for the score to be fair."""
    decided, scored = scorer.reference.model._decide(answers), scorer.scored
    if not np.isin(answers, [0, 1]).all():
        return 1 - answers[np.arange(len(answers)), decided]
    if scored.sum() < MIN_SCORED_ROWS:  # Rare answers are the likelier to be wrong.
        return (1 - answers.mean(axis=0)[decided]) / 2
    known = scorer.predictions.take(scored)
    column = scorer.reference.model.target_
    table = old.features.take(scored).with_columns([column], known.answers)
    trees = fit_trees(table, (known.truth != known.answers) * 1.0, 30, learning_rate=0.1)
    return ask_trees(trees, new.features.with_columns([column], decided)).clip(0, 1)


def pick_rows(
    chances: Floats, size: int, unlike_share: float, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Positions in random order, and weights of mean 1. Rows of one weight form a stratum.

    The strata follow the chance of error, and get rows as Neyman's allocation has it.
    """
    if size >= len(chances):
        return rng.permutation(len(chances)), np.ones(len(chances))
    order = np.lexsort([rng.random(len(chances)), chances])
    spreads = np.sqrt(chances * (1 - chances))[order] + 1e-9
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
        weights.append(np.full(count, len(stratum) / count * size / len(chances)))
        left -= count
    shuffled = rng.permutation(size - left)
    return np.concatenate(rows)[shuffled], np.concatenate(weights)[shuffled].round(6)
