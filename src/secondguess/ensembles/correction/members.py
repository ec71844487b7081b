"""The candidates that a correction pools, fitted on shared folds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.estimators.members import seeded
from secondguess.core.model import TableModel
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds
from secondguess.core.uncertainty.means import Mean
from secondguess.ensembles.correction.boosting import BoostedCorrection
from secondguess.ensembles.correction.candidates import (
    AdditiveCorrection,
    RankCorrection,
    Recalibration,
    without_scores,
)
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.ensembles.correction.links import Link
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.parallel import random_generator, spread
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table

RECALIBRATE, RETRAIN, EVERYTHING = "recalibrate", "retrain", "retrain (all rows)"
ADDITIVE, BOOSTED, RANKS = "rectify (additive)", "rectify (trees)", "rectify (ranks)"
# The weights before any row is seen.
_PRIOR = {RECALIBRATE: 0.0, ADDITIVE: 2.0, BOOSTED: 2.0, RETRAIN: 1.0, EVERYTHING: 2.0, RANKS: 1.0}
_QUICK_PACE = 4
# So that retraining on all rows can tell the new world from the old. It is 1 for rows to come.
IS_NEW = Column("is a new row")


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    model: TableModel

    def table(self, stacked: Table, n_outputs: int) -> Table:
        """Retraining does not see the old scores."""
        if self.name not in (RETRAIN, EVERYTHING):
            return stacked
        features = without_scores(stacked, n_outputs)
        return features if self.name == RETRAIN else _marked(features, 1)


def _marked(table: Table, is_new: int) -> Table:
    return table.with_columns([IS_NEW], np.full(len(table), is_new))


def candidate_members(
    link: Link, retrained: TableModel | None, rectifier: Any, seed: int, is_light: bool
) -> list[Member]:
    """With no model to be ``retrained``, only the quickest: recalibrating, and a few trees."""
    candidates = [Member(RECALIBRATE, Recalibration(link))]
    if retrained is None:
        trees = BoostedCorrection(link, pace=_QUICK_PACE, refit=is_light, random_state=seed)
        candidates.append(Member(BOOSTED, trees))
    else:
        candidates += [
            Member(ADDITIVE, AdditiveCorrection(link)),
            Member(BOOSTED, BoostedCorrection(link, refit=is_light, random_state=seed)),
            Member(RETRAIN, retrained),
        ]
    if rectifier is not None:
        candidates.append(Member(RANKS, RankCorrection(seeded(rectifier, seed))))
    return candidates


def prior_weights(members: list[Member], has_classes_alone: bool) -> Floats:
    """The old model's first. Classes alone say less, so retraining then counts double."""
    of_name = _PRIOR | {RETRAIN: 2 * _PRIOR[RETRAIN]} if has_classes_alone else _PRIOR
    prior = np.array([0, *(of_name[member.name] for member in members)])
    return prior / prior.sum()


def fit_members(
    candidates: list[Member], sets: list[Examples], folds: Folds, n_jobs: int | None = None
) -> tuple[list[Member], dict[str, Floats]]:
    """The members, each fitted to its own of the ``sets``, and their out-of-fold outputs."""

    def fit(at: int) -> tuple[TableModel, Floats]:
        candidate, stacked = candidates[at], sets[at]
        examples = stacked.with_table(candidate.table(stacked.table, stacked.n_outputs))
        return fit_with_held_out(candidate.model, examples, folds)

    found = spread(fit, range(len(candidates)), n_jobs)
    fits = dict(zip((x.name for x in candidates), found, strict=True))
    members = [Member(name, model) for name, (model, _) in fits.items()]
    return members, {name: held_out for name, (_, held_out) in fits.items()}


def fit_on_everything(
    model: TableModel, earlier: Examples, stacked: Examples, folds: Folds
) -> tuple[Member, Floats]:
    """Every fold learns from the ``earlier`` rows too, but only new rows are held out."""
    new, n_earlier = Member(EVERYTHING, model).table(stacked.table, stacked.n_outputs), len(earlier)
    old, groups, times = (
        _marked(earlier.table, 0).conform(new.schema),
        stacked.groups,
        stacked.times,
    )
    both = replace(
        stacked,
        table=Table(new.schema, np.vstack([old.cells, new.cells])),
        y=np.append(earlier.y, stacked.y),
        weights=np.concatenate([x.weights / x.weights.mean() for x in (earlier, stacked)]),
        groups=None if groups is None else _after(n_earlier, groups),
        times=None if times is None else np.pad(times, (n_earlier, 0), "minimum"),
    )
    barred = None if folds.barred is None else np.pad(folds.barred, [(n_earlier, 0), (0, 0)])
    fold_of = np.pad(folds.fold_of, (n_earlier, 0), constant_values=-1)
    model, held_out = fit_with_held_out(model, both, replace(folds, fold_of=fold_of, barred=barred))
    return Member(EVERYTHING, model), held_out[n_earlier:]


def _after(n_earlier: int, groups: Codes) -> Codes:
    return np.append(np.arange(n_earlier), groups + n_earlier).astype(np.int32)


def gain_from_tripling(
    link: Link,
    candidates: list[Member],
    old: Floats,
    held_out: dict[str, Floats],
    stacked: Examples,
    folds: Folds,
    seed: int,
) -> Mean | None:
    """The fall in loss from a third of the rows to all of them; None if they are too few.

    Each third is cross-fitted on its own, so that every row is scored both ways. Only the better
    of the two quick rectifiers takes part.
    """
    quick = [candidate for candidate in candidates if candidate.name in (ADDITIVE, BOOSTED)]
    best = min(quick, key=lambda x: link.mean_loss(held_out[x.name], stacked, folds.tested))
    third_of = random_generator(seed).permutation(len(stacked)) % 3
    of_thirds = np.zeros((len(stacked), stacked.n_outputs))
    for third in range(3):
        rows = third_of == third
        few = folds.take(rows)
        if not len(few) or min(len(fold.train) for fold in few) < 2:
            return None
        of_thirds[rows] = fit_with_held_out(best.model, stacked.take(rows), few)[1]
    # From rows so few that correcting does harm, the old model would have been kept.
    fewer = min([of_thirds, old], key=lambda x: link.mean_loss(x, stacked, folds.tested))
    falls = link.row_losses(fewer, stacked.y) - link.row_losses(held_out[best.name], stacked.y)
    return paired_gain(falls[folds.tested], stacked.take(folds.tested))
