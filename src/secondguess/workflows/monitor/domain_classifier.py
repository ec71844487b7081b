"""How well a classifier tells new rows from old ones, and so which new rows are unlike the old."""

from dataclasses import dataclass

import numpy as np
from scipy.special import smirnov

from secondguess.core.scoring.metrics import roc_area
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.synthetic import mixed_alike
from secondguess.workflows.monitor.evidence import Evidence
from secondguess.workflows.monitor.rows import Rows
from secondguess.workflows.monitor.trees import fit_trees, predict_trees, stacked

_ROUNDS = 30
_MIN_ROWS = 30
# A new row is unfamiliar if it looks newer than this share of the old rows do.
_FAMILIAR = 0.99


@dataclass(frozen=True, eq=False)
class Resemblance:
    """``old`` and ``new`` say how new each row looks to trees that never saw it.

    ``excess`` is the least share of the new rows that have no counterpart among the old; it is 0
    where chance explains the difference. ``gains`` say how much each column helped to tell.
    """

    old: Floats
    new: Floats
    auc: float
    excess: float
    gains: Floats

    @property
    def familiar(self) -> tuple[Mask, Mask]:
        """The old rows and the new that lie where old rows are common."""
        limit = np.quantile(self.old, _FAMILIAR)
        return self.old <= limit, self.new <= limit


def find_resemblance(old: Rows, new: Rows, columns: list[int], evidence: Evidence) -> Resemblance:
    """By these of the features."""
    is_new = np.repeat([0.0, 1.0], [len(old), len(new)])
    scores, gains = np.zeros(len(is_new)), np.zeros(len(old.positions))
    # Copies of a row share a fold, or the trees would know them by heart.
    fold_of = np.append(old.hashes, new.hashes) % 2
    sizes = [np.count_nonzero(fold_of[is_new == side] == x) for side in (0, 1) for x in (0, 1)]
    if columns and min(len(old), len(new)) >= _MIN_ROWS and min(sizes):
        table = stacked(old.features, new.features).select(columns)
        for held in (fold_of == 0, fold_of == 1):
            known = table.take(~held)
            if old.are_synthetic:  # Or the trees would tell any real rows from them.
                known = mixed_alike(known, is_new[~held] > 0)
            trees = fit_trees(known, is_new[~held], _ROUNDS)
            scores[held] = predict_trees(trees, table.take(held)) - is_new[~held].mean()
            gains[columns] += trees.feature_importance("gain")
    ranks = np.unique(-scores, return_inverse=True)[1]
    hits, alarms = (np.bincount(ranks, side).cumsum() for side in (is_new, 1 - is_new))
    like_real = max(len(old) * (1 - old.stray_share), 1)
    excess = max(float((hits / len(new) - alarms / like_real).max()), 0.0)
    # The folds learn from each other's rows, so together they are worth about half as many.
    worth = max(round(0.5 / (1 / evidence.n_old + 1 / evidence.n_new)), 1)
    excess *= bool(smirnov(worth, excess) < evidence.level)
    return Resemblance(
        scores[: len(old)], scores[len(old) :], roc_area(hits, alarms), excess, gains
    )
