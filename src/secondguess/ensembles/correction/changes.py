"""Which predictions a correction changes: the limit on them, and rules that describe them."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.core.splitting.folds import effective_rows
from secondguess.learners.trees.rules import Conditions
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import counted
from secondguess.table.schema import Column

# The accepted chance that new rows have a larger share of changes than was asked for.
_RISK = 0.05
HALVINGS = 20
# Takes a held prediction far enough past the boundary to outlast rounding to six decimals.
CLEARANCE = 1e-5


def mistake_costs(objective: Objective, n_classes: int) -> Floats:
    """The objective's costs, or else those for which its threshold is the best one."""
    if objective.threshold is not None and not objective.has_costs:
        objective = Objective(
            objective.positive, costs=(1 - objective.threshold, objective.threshold)
        )
    return objective.cost_matrix(n_classes)


def savings(probabilities: Floats, old: Codes, objective: Objective) -> Floats:
    """The cost that each changed prediction is expected to save; -inf where there is no change."""
    costs, new = mistake_costs(objective, probabilities.shape[1]), objective.decide(probabilities)
    saved = (probabilities * (costs[:, old] - costs[:, new]).T).sum(axis=1)
    return np.where(new == old, -np.inf, saved)


def least_saving(held_out_savings: Floats, weights: Floats, max_share: float) -> float:
    """The saving that a change must exceed: a one-sided tolerance limit, free of distribution."""
    n_rows = round(effective_rows(weights))
    allowed = stats.binom.ppf(_RISK, n_rows, max_share) - 1
    if allowed < 0:
        return np.inf
    order = np.argsort(-held_out_savings, kind="stable")
    counts = np.cumsum(weights[order]) * n_rows / weights.sum()
    return float(held_out_savings[order][np.argmax(counts > allowed + 1e-6)])


def limit_changes(probabilities: Floats, old: Codes, objective: Objective, least: float) -> Floats:
    """Where a change saves no more than ``least``, move just far enough to keep the old class."""
    saved = savings(probabilities, old, objective)
    rows = np.flatnonzero((saved > -np.inf) & (saved <= least))
    if not len(rows):
        return probabilities
    start = probabilities[rows]
    step = np.eye(start.shape[1])[old[rows]] - start
    share = np.ones((len(rows), 1))
    for halving in range(1, HALVINGS + 1):
        less = share - 0.5**halving
        share = np.where((objective.decide(start + less * step) == old[rows])[:, None], less, share)
    limited = probabilities.copy()
    limited[rows] = start + np.minimum(share + CLEARANCE, 1) * step
    return limited


@dataclass(frozen=True)
class ChangeRule:
    """``before`` and ``after`` are classes' positions, or else the means of the changed numbers.

    The conditions are on the prepared columns, and the counts are of held-out rows.
    """

    conditions: Conditions
    before: float
    after: float
    rows: int
    changed: int
    fixed: int
    broken: int

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "any row"

    def change_text(self, target: Column) -> str:
        spell = target.spell if target.is_nominal else quantity_text
        return f"{spell(self.before)} → {spell(self.after)}"

    def describe(self, target: Column) -> str:
        counts = f"fixes {self.fixed:,}, breaks {self.broken:,}"
        counts = counts if target.is_nominal else counted(self.changed, "held-out row")
        return f"{self.change_text(target)} for {self} ({counts})"
