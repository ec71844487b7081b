"""Changes that show only in columns taken together, found by quick boosted trees."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, smirnov
from scipy.stats import rankdata

from secondguess.core.scoring.metrics import roc_area
from secondguess.learners.boosted_trees.driver import BoostingRun
from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.table.synthetic import mixed_alike
from secondguess.table.table import Table
from secondguess.workflows.monitor.evidence import Evidence
from secondguess.workflows.monitor.features import Rows

_SETTINGS = {
    "learning_rate": 0.25,
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "max_bin": 127,
    "min_data_per_group": 20,
}


def fit_trees(table: Table, y: Floats, n_rounds: int, **settings: Any) -> BoostingRun:
    """By least squares."""
    trees = BoostingRun(table.cells, y, table.schema.is_nominal, _SETTINGS | settings)
    trees.grow(n_rounds)
    return trees


def predict_trees(trees: BoostingRun, table: Table) -> Floats:
    return trees.scores(table.cells)[:, 0]


def stacked(first: Table, second: Table) -> Table:
    return Table(first.schema, np.vstack([first.cells, second.cells]))


_ROUNDS = 30
_MIN_ROWS_A_SIDE = 30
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
    if columns and min(len(old), len(new)) >= _MIN_ROWS_A_SIDE and min(sizes):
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


_MOST_CATEGORIES = 12
# The correlations take memory as the square of this, and further columns go unchecked.
_MOST_TERMS = 2000
# A column that keeps more of its relations than this has not lost them.
_MOST_KEPT = 0.8
# Columns whose losses are this close cannot be told apart.
_TIE = 0.1
# Synthetic rows that had to avoid the real ones lie where those are rare, and can have
# correlations of about this size that the real ones lack.
_OF_STRAYS = 0.3
_MIN_ROWS = 30


class LostRelation(NamedTuple):
    """``kept`` is 1 for relations as they were, 0 for none, and -1 for the reverse."""

    kept: float
    partner: int


def lost_relations(
    reference: Rows, new: Table, changed: Container[int], evidence: Evidence
) -> dict[int, LostRelation]:
    """The columns whose rank correlations with the others have weakened.

    One broken column weakens those of all its partners, but its own the most. So the worst is set
    aside and the rest are tested again. Columns known to have ``changed`` are nobody's partner.
    """
    old = reference.features
    if len(old.schema) < 2 or min(len(old), len(new)) < _MIN_ROWS:
        return {}
    owner, before, after = _terms(old, new)
    # Half the old rows give the correlations, so that the other half and the new rows are alike.
    fitting, before = before[::2], before[1::2]
    correlations = fitting.T @ fitting / len(fitting)
    # Halves of a synthetic table share their chance correlations, so more must be put down to that.
    chance = (3 if reference.are_synthetic else 2) / np.sqrt(len(fitting))
    noise = (chance + _OF_STRAYS * reference.stray_share) * np.outer(*[fitting.std(axis=0)] * 2)
    correlations -= correlations.clip(-noise, noise)
    correlations[owner[:, None] == owner] = 0
    columns, starts = np.unique(owner, return_index=True)
    is_partner = np.array([column not in changed for column in columns])
    is_open = np.ones(len(columns), bool)
    found: dict[int, LostRelation] = {}
    while True:
        weights = correlations * is_partner[np.searchsorted(columns, owner), None]
        was, now = (np.add.reduceat(x * (x @ weights), starts, axis=1) for x in (before, after))
        usual, variance = was.mean(axis=0), was.var(axis=0)
        error = np.sqrt(
            2 * variance / evidence.n_old + np.maximum(variance, now.var(axis=0)) / evidence.n_new
        )
        kept = now.mean(axis=0) / usual.clip(1e-12)
        is_sure = usual * (1 - kept) > -ndtri(evidence.level) * error
        is_related = usual > 4 * np.sqrt(variance / len(was)) + 1e-9
        is_lost = is_open & is_related & is_sure & (kept < _MOST_KEPT)
        if not is_lost.any():
            return found
        worst = is_lost & (kept <= kept[is_lost & is_partner].min(initial=1) + _TIE)
        for at in np.flatnonzero(worst):
            strengths = np.abs(weights[:, owner == columns[at]]).max(axis=1)
            found[int(columns[at])] = LostRelation(float(kept[at]), int(owner[strengths.argmax()]))
        is_open, is_partner = is_open & ~worst, is_partner & ~worst


def _terms(old: Table, new: Table) -> tuple[Indices, Floats, Floats]:
    """Bounded, centred numbers for each column, and the column that each belongs to."""
    owners: list[int] = []
    sides: tuple[list[np.ndarray], list[np.ndarray]] = ([], [])
    for position, column in enumerate(old.schema):
        counts = np.bincount(old.codes(position) + 1)[1:] if column.is_nominal else np.zeros(1)
        common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        if len(owners) + len(common) > _MOST_TERMS:
            break
        owners += [position] * len(common)
        for terms, table in zip(sides, (old, new), strict=True):
            cells = table.cells[:, position]
            present = ~np.isnan(cells)
            block = np.zeros((len(cells), len(common)), np.float32)
            if present.any():
                if column.is_nominal:
                    values = 2.0 * (cells[present, None] == common)
                else:
                    values = np.sqrt(12) * rankdata(cells[present])[:, None] / present.sum()
                block[present] = values - values.mean(axis=0)
            terms.append(block)
    return np.array(owners), np.hstack(sides[0]), np.hstack(sides[1])
