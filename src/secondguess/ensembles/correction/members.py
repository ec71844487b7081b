"""The candidates that a correction pools, fitted on shared folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.crossfit import fit_with_held_out
from secondguess.core.folds import Folds
from secondguess.core.members import seeded
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.correction.boosting import BoostedCorrection
from secondguess.ensembles.correction.candidates import (
    AdditiveCorrection,
    RankCorrection,
    Recalibration,
)
from secondguess.ensembles.correction.evidence import Gain, paired_gain, row_log_losses
from secondguess.ensembles.correction.offsets import without_log_odds
from secondguess.ensembles.correction.pooling import mean_log_loss
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator, spread
from secondguess.table.examples import Examples
from secondguess.table.table import Table

RECALIBRATE, RETRAIN = "recalibrate", "retrain"
ADDITIVE, BOOSTED, RANKS = "rectify (additive)", "rectify (trees)", "rectify (ranks)"
# The weights before any row is seen.
_PRIOR = {RECALIBRATE: 0.0, ADDITIVE: 2.0, BOOSTED: 2.0, RETRAIN: 1.0, RANKS: 1.0}


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    model: TableClassifier

    def table(self, stacked: Table, n_classes: int) -> Table:
        """Retraining is the one member that does not see the old log-odds."""
        return without_log_odds(stacked, n_classes) if self.name == RETRAIN else stacked


def candidate_members(rectifier: Any, n_jobs: int | None, seed: int) -> list[Member]:
    candidates = [
        Member(RECALIBRATE, Recalibration()),
        Member(ADDITIVE, AdditiveCorrection()),
        Member(BOOSTED, BoostedCorrection(random_state=seed)),
        Member(RETRAIN, Pool(n_jobs=n_jobs, random_state=seed)),
    ]
    if rectifier is not None:
        candidates.append(Member(RANKS, RankCorrection(seeded(rectifier, seed))))
    return candidates


def prior_weights(members: list[Member], has_probabilities: bool) -> Floats:
    """The old model's first. Classes alone say less, so retraining then counts double."""
    of_name = _PRIOR if has_probabilities else _PRIOR | {RETRAIN: 2 * _PRIOR[RETRAIN]}
    prior = np.array([0, *(of_name[member.name] for member in members)])
    return prior / prior.sum()


def fit_members(
    candidates: list[Member], stacked: Examples, folds: Folds, n_jobs: int | None = None
) -> tuple[list[Member], dict[str, Floats]]:
    """The fitted members, and each one's out-of-fold probabilities."""

    def fit(candidate: Member) -> tuple[TableClassifier, Floats]:
        examples = stacked.with_table(candidate.table(stacked.table, stacked.n_classes))
        return fit_with_held_out(candidate.model, examples, folds)

    fits = dict(zip((x.name for x in candidates), spread(fit, candidates, n_jobs), strict=True))
    members = [Member(name, model) for name, (model, _) in fits.items()]
    return members, {name: held_out for name, (_, held_out) in fits.items()}


def gain_from_tripling(
    candidates: list[Member],
    held_out: dict[str, Floats],
    stacked: Examples,
    folds: Folds,
    seed: int,
) -> Gain | None:
    """The fall in log loss from a third of the rows to all of them; None if they are too few.

    Each third is cross-fitted on its own, so that every row is scored both ways. Only the better
    of the two quick rectifiers takes part.
    """
    quick = [candidate for candidate in candidates if candidate.name in (ADDITIVE, BOOSTED)]
    best = min(quick, key=lambda x: mean_log_loss(held_out[x.name], stacked, folds.tested))
    third_of = random_generator(seed).permutation(len(stacked)) % 3
    of_thirds = np.zeros((len(stacked), stacked.n_classes))
    for third in range(3):
        rows = third_of == third
        few = replace(folds, fold_of=folds.fold_of[rows])
        if not len(few) or min(len(fold.train) for fold in few) < 2:
            return None
        of_thirds[rows] = fit_with_held_out(best.model, stacked.take(rows), few)[1]
    falls = row_log_losses(of_thirds, stacked) - row_log_losses(held_out[best.name], stacked)
    return paired_gain(falls[folds.tested], stacked.take(folds.tested))
