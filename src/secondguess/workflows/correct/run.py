"""Correcting a fitted model, or answers made elsewhere, from labelled rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.copies import with_copies_grouped
from secondguess.core.objective import Objective
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.evaluation.models import as_model
from secondguess.io.datasets import Names, ReadOptions, is_file
from secondguess.io.outputs import FilePath, check_output, is_named_as_table
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.progress import waiting
from secondguess.storage.files import load, save
from secondguess.table.encoding import encode
from secondguess.table.split_keys import check_split_options, read_split_keys
from secondguess.workflows.correct.inputs import (
    inputs_from_answers,
    inputs_from_model,
    read_rows,
    with_threshold_in_use,
)
from secondguess.workflows.correct.result import Correction
from secondguess.workflows.options import check_run_options

MIN_ROWS = 20


def correct(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    predicted: Any = None,
    probabilities: Any = None,
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    max_changes: float | str | None = None,
    rectifier: Any = None,
    output: FilePath | None = None,
    drop: Names = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> Correction:
    """Repair a model from rows that it has not seen, or keep it if they show no gain.

    Parameters
    ----------
    model : fitted classifier, Booster, path or None
        Ours, any scikit-learn classifier, or a LightGBM or XGBoost ``Booster``. None for answers
        that were made elsewhere.
    X, y, groups, time, drop, reading
        As for ``train``. ``X`` may have columns and classes that the model never had.
    predicted, probabilities
        As for ``audit``. The corrected model then takes these columns too.
    positive, threshold, costs
        As for ``train``. By default, the old model's own.
    max_changes : float or str, optional
        The largest share of answers that may change, such as 0.02 or "2%".
    rectifier : model text or classifier, optional
        One more candidate, which learns the true class's rank.
    output : path, optional
        Where to save the corrected model.
    random_state, n_jobs : int
        The seed, and the number of threads, which changes no result.
    """
    check_run_options(random_state, n_jobs)
    check_split_options(groups, time)
    Objective.check_options(threshold, costs)
    if (model is None) == (predicted is None and probabilities is None):
        raise OptionError("Correct either a model, or answers: predicted, probabilities or both.")
    share = None if max_changes is None else _parse_share(max_changes)
    rectifier = None if rectifier is None else as_model(rectifier, random_state)
    if output is not None:
        check_output("--output", output, model, X)
        if is_named_as_table(output):
            raise OptionError(f"--output is for the model. Try corrected.sg, not {output}.")
    model = load(model) if is_file(model) else model
    data = read_rows(model, X, y, reading, drop)

    keys = read_split_keys(encode(data.X if data.frame is None else data.frame), groups, time)
    if model is None:
        inputs = inputs_from_answers(data.X, data.y, predicted, probabilities)
    else:
        inputs = inputs_from_model(model, data.X, data.y, keys.group_column)
    inputs = with_threshold_in_use(inputs)
    examples, rows = inputs.examples, inputs.rows
    if len(rows) < MIN_ROWS:
        raise DataError(f"Correcting needs {MIN_ROWS} rows, not {counted(len(rows), 'row')}.")
    names = examples.table.schema.names
    hidden = {*inputs.hidden, *(at for at, x in enumerate(names) if x == keys.group_column)}
    if len(hidden) == len(names):
        raise DataError("The table has only answers and identifiers. Add the columns behind them.")
    examples = replace(
        examples,
        weights=examples.weights if data.weights is None else data.weights[rows],
        groups=None if keys.groups is None else keys.groups[rows],
        times=None if keys.times is None else keys.times[rows],
    )
    examples = with_copies_grouped(examples.take(examples.weights > 0), None)

    own, known = inputs.objective, np.ones(examples.n_classes, bool)
    objective = own.with_options(
        examples.target, examples.class_totals, positive, threshold, costs, known
    )
    is_same = (objective.costs, objective.matrix) == (own.costs, own.matrix)
    if threshold is None and is_same and objective.positive == own.positive:
        objective = replace(objective, threshold=own.threshold, aim=own.aim, level=own.level)
    corrected = CorrectedClassifier(
        inputs.old,
        objective,
        # A new threshold or new costs would apply to the old model too, so it is judged by them.
        own_answers=predicted is not None or (threshold is None and is_same),
        hidden=tuple(sorted(hidden)),
        max_changes=share,
        rectifier=rectifier,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    with waiting("Correcting"):
        evidence = corrected._fit_with_evidence(examples)
    corrected._remember_rows(examples).conventions_ = data.conventions
    if output is not None:
        save(corrected, output)
    return Correction(corrected, evidence, len(examples), None if output is None else str(output))


def _parse_share(given: Any) -> float:
    text = str(given).strip()
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise OptionError(f"--max-changes must be a share, such as 0.02 or 2%, not {given!r}.")
