"""What a change does to the answers: undo it in the new rows, and see how far they move.

Harm is the mean squared movement, as a share of the answers' variance. If the answers were right
before, that is the share of the model's lead over a constant answer that the change can cost.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.table import Table
from secondguess.workflows.monitor.rows import Rows
from secondguess.workflows.monitor.sampling import some_of
from secondguess.workflows.monitor.trees import ask_trees, fit_trees, stacked

Respond = Callable[[Rows], Floats]

PROBE_ROWS = 400
_SURROGATE_ROUNDS = 60
_SURROGATE_OUTPUTS = 6


@dataclass(frozen=True, eq=False)
class Harm:
    """``respond`` gives the answers for any rows, and ``variance`` is theirs on the old rows."""

    old: Rows
    new: Rows
    respond: Respond
    variance: float
    rng: np.random.Generator

    def of_distribution(self, feature: int, is_reversed: bool = False) -> float:
        """Give the column its old distribution back, with the least movement that does so."""
        old, new = (rows.features.cells[:, feature] for rows in (self.old, self.new))
        if self.old.features.schema[feature].is_nominal:
            donors = _category_donors(old, new, self.rng)
        else:
            donors = _number_donors(old, -new if is_reversed else new, self.rng)
        return self._of_swapping(feature, donors)

    def of_scrambling(self, feature: int) -> float:
        """As if the column's values belonged to other rows."""
        return self._of_swapping(feature, self.rng.integers(len(self.old), size=len(self.new)))

    def _of_swapping(self, feature: int, donors: Indices) -> float:
        """Each new row takes the cell of the old row that is its donor, unless that is -1."""
        position = self.old.positions[feature]
        own, taken = self.new.table.cells[:, position], self.old.table.cells[donors, position]
        is_same = (own == taken) | (np.isnan(own) & np.isnan(taken))
        moved = np.flatnonzero((donors >= 0) & ~is_same)
        if not len(moved) or self.variance <= 0:
            return 0.0
        probes = some_of(moved, PROBE_ROWS, self.rng)
        cells = self.new.table.cells[np.tile(probes, 2)]
        cells[len(probes) :, position] = taken[probes]
        both = Rows(Table(self.new.table.schema, cells), self.new.steps)
        as_found, undone = np.split(self.respond(both), 2)
        movement = ((as_found - undone) ** 2).sum(axis=1).mean() * len(moved) / len(self.new)
        return float(movement / self.variance)


def fit_surrogate(old: Rows, new: Rows, answers: Floats) -> Respond:
    """Trees that imitate the answers, in place of a model that cannot be asked.

    They learn from the new rows too, which alone show what the model makes of the changed values.
    """
    centred = answers - answers.mean(axis=0)
    # Principal axes keep distances, and need fewer trees than the classes would.
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    axes = axes[:, sizes >= 0.01 * sizes.sum() / len(sizes)][:, -_SURROGATE_OUTPUTS:]
    table = stacked(old.features, new.features)
    forests = [fit_trees(table, y, _SURROGATE_ROUNDS) for y in (centred @ axes).T]
    return lambda rows: np.column_stack([ask_trees(trees, rows.features) for trees in forests])


def _category_donors(old: Floats, new: Floats, rng: np.random.Generator) -> Indices:
    """Values in surplus give way to those in deficit. A missing value counts as one."""
    codes = np.unique(np.append(old, new), return_inverse=True)[1]
    before, after = codes[: len(old)], codes[len(old) :]
    was, now = (np.bincount(x, minlength=codes.max() + 1) / len(x) for x in (before, after))
    deficit = (was - now).clip(0)[before] / was[before]
    if not deficit.any():
        return np.full(len(new), -1)
    donors = rng.choice(len(old), len(new), p=deficit / deficit.sum())
    return np.where(rng.random(len(new)) < 1 - was[after] / now[after], donors, -1)


def _number_donors(old: Floats, new: Floats, rng: np.random.Generator) -> Indices:
    """Each number becomes the old one of the same rank, and as many are missing as were."""
    donors = _category_donors(np.isnan(old) * 1.0, np.isnan(new) * 1.0, rng)
    present, known = np.flatnonzero(~np.isnan(new)), np.flatnonzero(~np.isnan(old))
    if len(present) and len(known):
        present = present[np.lexsort([rng.random(len(present)), new[present]])]
        ranks = ((np.arange(len(present)) + 0.5) * len(known) / len(present)).astype(np.intp)
        matched = known[np.argsort(old[known], kind="stable")][ranks]
        donors[present] = np.where(donors[present] < 0, matched, donors[present])
    return donors
