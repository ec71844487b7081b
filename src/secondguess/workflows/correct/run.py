"""Correcting a fitted model, or answers made elsewhere, from labelled rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.estimators.profile import in_proportion
from secondguess.core.scoring.losses import LOSS
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.regressor import CorrectedRegressor
from secondguess.evaluation.experiments.models import as_model
from secondguess.evaluation.leaks import find_leaks
from secondguess.io.datasets import Names, ReadOptions
from secondguess.io.outputs import FilePath
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import NONE, one_of
from secondguess.runtime.progress import waiting
from secondguess.storage.files import save
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import check_split_options
from secondguess.workflows.correct.old_model import Inputs, inputs_from_answers, inputs_from_model
from secondguess.workflows.correct.result import Correction
from secondguess.workflows.correct.rows import LabelledRows, read_rows
from secondguess.workflows.correct.rules import change_rules
from secondguess.workflows.options import (
    check_model_or_predictions,
    check_model_output,
    check_run_options,
    model_of_any_library,
)
from secondguess.workflows.target_kind import judged_by, kind_of_answers

MIN_ROWS = 20
# One to fit the candidates on, one to weigh them on, and one to test those weights.
MIN_GROUPS = 3


def correct(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    predicted: Any = None,
    probabilities: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    max_changes: float | str | None = None,
    rectifier: Any = None,
    effort: str = "normal",
    output: FilePath | None = None,
    drop: Names = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Correction:
    """Repair a model from rows that it has not seen, or keep it if they show no gain.

    Parameters
    ----------
    model : fitted model, Booster, path or None
        Ours, any scikit-learn classifier or regressor, or a LightGBM or XGBoost ``Booster``. None
        for answers that were made elsewhere.
    X, y, groups, time, drop, reading
        As for ``train``. ``X`` may have columns and classes that the model never had.
    sample_weight : column name or array, optional
        How much each row counts, as when rows were picked for labelling with unequal chances.
    predicted, probabilities
        As for ``audit``. The corrected model then takes these columns too.
    positive, threshold, costs, loss
        As for ``train``. By default, the old model's own.
    max_changes : float or str, optional
        The largest share of answers that may change, such as 0.02 or "2%".
    rectifier : model text or classifier, optional
        One more candidate, which learns the true class's rank.
    effort : {"normal", "quick"}
        "quick" only recalibrates and grows a few trees, as ``audit`` does. It gains a little less.
    output : path, optional
        Where to save the corrected model.
    random_state, n_jobs : int
        The seed, and the number of threads, which changes no result.
    """
    check_run_options(random_state, n_jobs)
    check_split_options(groups, time)
    Objective.check_options(threshold, costs)
    (LOSS | NONE).check("loss", loss)
    one_of("quick", "normal").check("effort", effort)
    check_model_or_predictions(model, predicted, probabilities)
    share = None if max_changes is None else _parse_share(max_changes)
    rectifier = None if rectifier is None else as_model(rectifier, random_state)
    check_model_output(output, model, X)
    model = model_of_any_library(model)
    data = read_rows(
        model,
        X,
        y,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        drop=drop,
        reading=reading,
    )
    if model is None:
        kind = kind_of_answers(data.y, reading, loss, [probabilities, positive, threshold, costs])
        inputs = inputs_from_answers(data, predicted, probabilities, kind)
    else:
        inputs = inputs_from_model(model, data.X, data.y, data.not_features)
    examples = _checked_examples(inputs, data)
    if examples.is_numeric and rectifier is not None:
        raise OptionError("--rectifier is for classes, but the target is a number. Leave it out.")

    own = inputs.objective
    objective = judged_by(own, examples, positive, threshold, costs, loss)
    is_same = (objective.costs, objective.matrix) == (own.costs, own.matrix)
    if threshold is None and is_same and objective.positive == own.positive:
        objective = replace(objective, threshold=own.threshold, aim=own.aim, level=own.level)
    corrected = corrected_kind(examples)(
        inputs.old,
        objective,
        tuple(examples.table.schema.names),
        examples.target,
        # A new threshold or new costs would apply to the old model too, so it is judged by them.
        own_answers=predicted is not None or (threshold is None and is_same),
        hidden=inputs.hidden,
        max_changes=share,
        rectifier=rectifier,
        quick=effort == "quick",
        n_jobs=n_jobs,
        random_state=random_state,
    )
    with waiting("Correcting"):
        evidence = corrected._fit_with_evidence(examples)
        corrected.rules_ = change_rules(evidence) if corrected.members_ else []
        fix = Correction(
            corrected, evidence, len(examples), None if output is None else str(output)
        )
    held_out = np.zeros((len(examples), examples.n_outputs))
    held_out[evidence.rows] = (
        evidence.after if fix.is_corrected else evidence.before
    ).probabilities
    corrected._remember_rows(in_proportion(examples), held_out)
    corrected._remember_signature(Signature(conventions=data.conventions), data.keys)
    if output is not None:
        save(corrected, output)
    return fix


def corrected_kind(examples: Examples) -> type[CorrectedModel]:
    return CorrectedRegressor if examples.is_numeric else CorrectedClassifier


def _checked_examples(inputs: Inputs, data: LabelledRows) -> Examples:
    """With their weights, groups and times."""
    keys, rows = data.keys, inputs.rows
    examples = replace(
        inputs.examples,
        weights=data.weights[rows],
        groups=None if keys.groups is None else keys.groups[rows],
        times=None if keys.times is None else keys.times[rows],
    ).take(data.weights[rows] > 0)
    if len(examples) < MIN_ROWS:
        raise DataError(
            f"Correcting needs at least {MIN_ROWS} labelled rows, but there are {len(examples)}. "
            "Label more."
        )
    for noun, values in [("group", examples.groups), ("time", examples.times)]:
        if values is not None and len(np.unique(values)) < MIN_GROUPS:
            raise DataError(
                f"Measuring a correction's gain needs {MIN_GROUPS} different {noun}s, but the rows "
                f"have {len(np.unique(values))}. Give more, or choose another column."
            )
    features = [at for at in range(len(examples.table.schema)) if at not in inputs.hidden]
    for leak in find_leaks(examples.with_table(examples.table.select(features))):
        notice(f"Warning: {leak}")
    return with_copies_grouped(examples, TablePreparer())


def _parse_share(given: Any) -> float:
    text = str(given).strip()
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise OptionError(f"--max-changes must be a share, such as 0.02 or 2%, not {given!r}.")
