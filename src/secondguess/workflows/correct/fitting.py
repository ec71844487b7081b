"""Fitting a correction, and settling whether it takes the place of the model in use."""

from dataclasses import dataclass, replace

import numpy as np

from secondguess.core.estimators.profile import in_proportion
from secondguess.ensembles.correction.changes import ChangeRule
from secondguess.ensembles.correction.drift import Arrival
from secondguess.ensembles.correction.evidence import Evidence
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.table import Table
from secondguess.workflows.correct.again import (
    MIN_ROWS,
    Start,
    against_model_in_use,
    as_model_in_use,
    is_worth_replacing,
)
from secondguess.workflows.correct.constraints import unproven
from secondguess.workflows.correct.fair_sample import require_fair_sample
from secondguess.workflows.correct.rules import change_rules

_PROFILE_ROWS = 300


@dataclass(frozen=True, eq=False)
class FittedCorrection:
    """The ``evidence`` and the ``rules`` compare the ``model`` with the one in use.

    It has learned what it can from the rows that are ``seen``, and from ``n_earlier`` others.
    """

    model: CorrectedModel
    evidence: Evidence
    is_corrected: bool
    rules: list[ChangeRule]
    seen: Table
    n_earlier: int
    # Whether it takes the place of an earlier correction.
    is_renewed: bool = False
    is_order_guessed: bool = False


def fit_correction(
    model: CorrectedModel,
    in_use: Start,
    start: Start,
    given: Examples,
    arrival: Arrival,
    earlier: Examples | None,
    assume_fair: bool,
) -> FittedCorrection:
    """``model`` is unfitted, and builds on the ``start``, which was trained on ``earlier``."""
    examples = given.take(start.rows)
    trial = model._fit_with_evidence(examples, arrival, earlier)
    model.rules_ = change_rules(trial) if model.members_ else []
    is_guessed = examples.times is None and trial.folds.forward and arrival.is_guess
    fitted = FittedCorrection(
        model, trial, bool(model.members_), model.rules_, given.table, start.n_earlier
    )
    if start.is_replaced:
        fitted = _against_last(fitted, in_use, start, examples, assume_fair)
    else:
        require_fair_sample(model, examples, trial, assume_fair)
    # The profile is of the rows as they are now, with outputs that did not see them.
    shown = trial if fitted.model is model else fitted.evidence
    held_out = np.zeros((len(examples), examples.n_outputs))
    held_out[shown.rows] = (shown.after if fitted.model.members_ else shown.before).probabilities
    recent = examples.with_weights(examples.weights * _in_profile(trial, arrival))
    fitted.model._remember_rows(in_proportion(recent), held_out)
    return replace(fitted, is_order_guessed=is_guessed)


def _in_profile(trial: Evidence, arrival: Arrival) -> Floats:
    """A later correction's has a period's rows, the latest if it can tell, so as not to grow."""
    if arrival.n_new is None:
        return trial.recency
    n_rows = len(trial.recency)
    order = random_generator(0).permutation(n_rows)
    if trial.folds.forward:
        order = order[np.argsort(trial.folds.fold_of[order], kind="stable")]
    return np.isin(np.arange(n_rows), order[-max(arrival.n_new, _PROFILE_ROWS) :]).astype(float)


def _against_last(
    fitted: FittedCorrection, in_use: Start, start: Start, examples: Examples, assume_fair: bool
) -> FittedCorrection:
    model, trial, overlap = fitted.model, fitted.evidence, start.overlap
    assert overlap is not None
    new, in_use = overlap.new[start.rows], in_use.without_corrections(only_empty=True)
    kept, evidence = as_model_in_use(model, in_use, examples), None
    if new.sum() >= MIN_ROWS:
        evidence = against_model_in_use(model, kept, examples, trial, new)
    if evidence is None:
        # The model in use has seen these rows, so this like one's held-out outputs stand in.
        own = trial.after if model.members_ else trial.before
        evidence, is_replaced = replace(trial, before=own, after=own), False
    else:
        require_fair_sample(kept, examples.take(new), evidence, assume_fair)
        is_replaced = is_worth_replacing(model, evidence, overlap.is_sure)
    if is_replaced or in_use.uses_hidden_columns or unproven(in_use.old, examples):
        rules = change_rules(evidence)
        return replace(fitted, evidence=evidence, is_corrected=True, rules=rules, is_renewed=True)
    if start.n_earlier:
        return FittedCorrection(kept, evidence, False, [], fitted.seen, start.n_earlier)
    # The new rows stay new, for the next correction.
    return FittedCorrection(kept, evidence, False, [], examples.table.take(~new), 0)
