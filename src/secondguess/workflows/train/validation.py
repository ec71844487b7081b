"""Fitting ``train``'s model, and holding rows out in the way whose scores will hold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.splitting.crossfit import (
    DEFAULT_FOLDS,
    cross_fit,
    fit_with_held_out,
    fits_own_folds,
)
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.evaluation.split_checks.gap import find_gap
from secondguess.evaluation.split_checks.probe import find_fall
from secondguess.evaluation.split_checks.run import Findings
from secondguess.runtime.arrays import Floats
from secondguess.runtime.dask_cluster import on_cluster
from secondguess.runtime.deadline import time_limit, time_share
from secondguess.table.examples import Examples
from secondguess.table.split_keys import SplitKeys
from secondguess.workflows.train.all_rows import Boosted, boost_all_rows
from secondguess.workflows.train.constraints import FITTING_SHARE, examined
from secondguess.workflows.train.splits import Splits
from secondguess.workflows.train.training_rows import TrainingRows

# Of few groups, a fifth is much to learn without, so the scores would be too gloomy. Twice the
# folds take twice the time, which only a small table can spare.
_FEW_GROUPS, _SMALL_TABLE = 20, 20_000
# A model that runs folds of its own is slow to refit, so further folds end with this many scored.
_ENOUGH_ROWS, _ENOUGH_GROUPS = 2000, 100
# The checks have already shown overlap, so this share of their usual fall confirms it.
_STRICTNESS = 1 / 3
# With groups and time, the groups recur if this share of the rows is not of a group's first time.
_RECURRING = 0.2
# Of a time limit, where boosting is then to learn from all rows.
_SAMPLE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Fit:
    """The model was fitted under ``keys``. ``splits`` give the headline, and ``hopeful`` are any
    that give a second figure, after the words for their condition.
    """

    model: PreparedModel
    keys: SplitKeys
    splits: Splits
    hopeful: tuple[str, Splits] | None = None
    boosted: Boosted | None = None


def fit_and_validate(
    model: PreparedModel, rows: TrainingRows, findings: Findings, seed: int
) -> Fit:
    """Within the model's time limit, which also covers finding what any constraints cost.

    Features of related tables have used some of it, but never leave the model under a third.
    """
    limit = getattr(model.estimator, "time_limit", None)
    with time_limit(limit and max(limit - rows.feature_seconds, limit / 3)):
        if rows.sampled is None:
            return _fit_in_memory(model, rows, findings, seed)[0]
        # The workers' memory is for the table.
        with time_share(_SAMPLE_SHARE), on_cluster(None):
            fit, own = _fit_in_memory(model, rows, findings, seed)
        ways = [own] if own is fit.splits else [own, fit.splits]
        boosted = boost_all_rows(fit.model, ways, rows.sampled, seed)
    hopeful = fit.hopeful
    if hopeful and boosted.n_rows is not None:  # Only the model's own splits are scored again.
        hopeful = (hopeful[0], boosted.splits[0]) if hopeful[1] is own else None
    return replace(fit, splits=boosted.splits[-1], hopeful=hopeful, boosted=boosted)


def _fit_in_memory(
    model: PreparedModel, rows: TrainingRows, findings: Findings, seed: int
) -> tuple[Fit, Splits]:
    with time_share(FITTING_SHARE if model._monotone_options[0] else 1):
        fit, own = _validated(model, rows, findings, seed)
    if fit.model.constraints_ is not None:
        fit.model.constraints_ = examined(fit.model, own, seed)
    return fit, own


def _validated(
    model: PreparedModel, rows: TrainingRows, findings: Findings, seed: int
) -> tuple[Fit, Splits]:
    """New rows are always later, so a time or gap that is found shapes the model too. They may
    or may not be of new entities, so one that is found changes only the scores.

    The splits are those of the model's own fit.
    """
    entities = findings.keys
    of_time = replace(findings, keys=replace(entities, groups=None), gap=0.0)
    examples, keys = of_time.applied(rows.examples, rows.keys)
    recurs = keys.groups is not None and _recurs(examples)
    is_rescored = recurs or entities.groups is not None
    with time_share(1 / (1 + bool(findings.gap) + is_rescored)):
        fit = _fit(model, examples, keys, rows, seed)
    if findings.gap:
        with time_share(1 / (1 + is_rescored)):
            gapped = replace(examples, gap=findings.gap), replace(keys, gap=findings.gap)
            fit = _cautious(fit, _fit(model, *gapped, rows, seed), findings)
    own = fit.splits
    if entities.groups is not None:
        apart = replace(own.examples, groups=entities.groups)
        strict = _rescored(model, own, apart, own.keys.joined(entities), rows, seed)
        where = f"If new rows repeat values of {entities.group_column!r} as these do"
        return replace(fit, splits=strict, hopeful=(where, own)), own
    if recurs and examples.groups is not None:
        gap = find_gap(examples, examples.groups, keys.clock) if keys.gap is None else keys.gap
        mixed = replace(examples, groups=None, gap=gap)
        known = _rescored(model, own, mixed, replace(keys, groups=None, gap=gap), rows, seed)
        after = f", after a gap of {known.keys.gap_text}" * bool(gap)
        return replace(fit, hopeful=(f"If the same groups come back{after}", known)), own
    return fit, own


def count_folds(model: Any, examples: Examples) -> int:
    """The model's own number, if it has an unusual one."""
    if isinstance(own := getattr(model, "cv", None), int) and own != DEFAULT_FOLDS:
        return own
    if examples.groups is None or examples.times is not None or len(examples) > _SMALL_TABLE:
        return DEFAULT_FOLDS
    return DEFAULT_FOLDS * (2 if len(np.unique(examples.groups)) <= _FEW_GROUPS else 1)


def _fit(
    model: PreparedModel, examples: Examples, keys: SplitKeys, rows: TrainingRows, seed: int
) -> Fit:
    folds = inner_folds(examples, count_folds(model.estimator, examples), seed)
    fitted, outputs = fit_with_held_out(model, examples, folds)
    splits = _splits(examples, keys, folds, rows, outputs)
    return Fit(fitted, keys, splits)


def _cautious(plain: Fit, gapped: Fit, findings: Findings) -> Fit:
    """The fit with a gap, if it scores worse on the same rows."""
    both = plain.splits.scored & gapped.splits.scored
    examples = plain.splits.examples.take(both)
    before, after = (
        Predictions(examples.y, plain.model._decide(outputs), outputs, examples.weights)
        for outputs in (plain.splits.outputs[both], gapped.splits.outputs[both])
    )
    if not find_fall(before, after, strictness=_STRICTNESS, n_errors=1):
        return plain
    findings.tell_of_gap(gapped.keys)
    return replace(gapped, hopeful=("If labels are known at once (--gap 0)", plain.splits))


def _rescored(
    model: PreparedModel,
    own: Splits,
    examples: Examples,
    keys: SplitKeys,
    rows: TrainingRows,
    seed: int,
) -> Splits:
    """The model, fitted as for its ``own`` splits, on the folds of these examples."""
    folds = inner_folds(examples, DEFAULT_FOLDS, seed)
    if fits_own_folds(model.estimator):
        folds = _enough(folds, examples)
    outputs = np.zeros_like(own.outputs)
    for n_done, number in enumerate(folds.numbers()):
        with time_share(1 / (len(folds) - n_done)):
            outputs += cross_fit(model, own.examples, folds, among=folds.fold_of == number)
    return _splits(examples, keys, folds, rows, outputs)


def _splits(
    examples: Examples, keys: SplitKeys, folds: Folds, rows: TrainingRows, outputs: Floats
) -> Splits:
    scored = folds.tested & rows.counted
    if rows.chose is not None:
        scored &= ~rows.chose
    return Splits(examples, keys, folds, scored, outputs, rows.chose)


def _enough(folds: Folds, examples: Examples) -> Folds:
    """Only as many of the last folds as a score needs. Two periods show how much periods differ."""
    for number in folds.numbers()[::-1][folds.forward :]:
        kept = folds.fold_of >= number
        groups = kept.nonzero() if examples.groups is None else examples.groups[kept]
        if kept.sum() >= _ENOUGH_ROWS and len(np.unique(groups)) >= _ENOUGH_GROUPS:
            return replace(folds, fold_of=np.where(kept, folds.fold_of, -1))
    return folds


def _recurs(examples: Examples) -> bool:
    if examples.times is None or examples.groups is None:
        return False
    firsts = np.full(examples.groups.max() + 1, np.inf)
    np.minimum.at(firsts, examples.groups, examples.times)
    return bool(np.mean(examples.times > firsts[examples.groups]) >= _RECURRING)
