"""Fitting the model that is to be saved, with the score to expect and a threshold if wanted."""

from dataclasses import replace
from typing import Any, Unpack

from secondguess.core.crossfit import deal_folds, fit_with_held_out
from secondguess.core.decision import Decision
from secondguess.core.metrics import Predictions
from secondguess.core.prepared import PreparedClassifier
from secondguess.core.targets import positive_class
from secondguess.evaluation.leaks import find_leaks
from secondguess.evaluation.models import as_model, display_name, tell_preparation
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.outputs import FilePath, check_output, is_named_as_table
from secondguess.runtime.errors import OptionError, notice
from secondguess.runtime.progress import waiting
from secondguess.storage.files import save
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.workflows.options import (
    check_run_options,
    make_preparer,
    using,
)
from secondguess.workflows.train.result import Training
from secondguess.workflows.train.rows import TrainingRows
from secondguess.workflows.train.thresholds import Aim, choose_threshold

FOLDS = 5


def train(
    X: Any,
    y: Any = None,
    *,
    model: Any = "auto",
    output: FilePath | None = None,
    drop: Names = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: tuple[float, float] | str | None = None,
    sample: int | None = None,
    sample_weight: Any = None,
    as_is: Names = None,
    text: Names = None,
    prepare: bool = True,
    scheduler: Any = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Training:
    """Fit a model, and estimate its scores on new rows.

    Parameters
    ----------
    X : frame or path
    y : column name or array, optional
        The classes. By default, the last column.
    model : model text or classifier
    output : path, optional
        Where to save the model.
    drop : column names, optional
        Columns to leave out.
    positive : label, optional
        The class that precision, recall, F1, AUC and a threshold are about. By default, the
        rarer of two.
    threshold : float or str, optional
        Answer the positive class from this probability, or from the one that is best out of fold
        for "f1", "balanced_accuracy", "accuracy" or "kappa".
    costs : (float, float), optional
        The costs of a miss and of a false alarm, which choose the threshold.
    sample : int, optional
        Learn from this many rows, drawn at random.
    sample_weight : array, optional
        How many times each row counts.
    as_is, text : column names, optional
        Columns that the preparer leaves alone, and those that it takes as free text.
    prepare : bool
        False gives the model every column as it is.
    scheduler : str or distributed.Client, optional
        A Dask cluster to fit on.
    random_state, n_jobs : int
        The seed, and the number of threads, which changes no result.
    reading
        The options of ``read_table``, for a file.
    """
    check_run_options(random_state, n_jobs)
    if output is not None:
        check_output("--output", output, X)
        if is_named_as_table(output):
            raise OptionError(
                f"--output is for the model, not a table. Try model.sg, not {output}."
            )
    estimator, aim = as_model(model, random_state, n_jobs), Aim.parse(positive, threshold, costs)
    preparer = make_preparer(y, drop, as_is, text, prepare)
    rows = TrainingRows(Input(X, y, reading, drop, sample_weight), estimator, sample)
    examples = rows.examples
    code = positive_class(examples, positive)
    if code is None and aim != Aim():
        raise OptionError("With over two classes, a threshold needs its class. Give --positive.")
    preparer = preparer or TablePreparer(keep=examples.table.schema.names)
    tell_preparation(preparer, examples)
    leaks = find_leaks(examples)
    for leak in leaks:
        notice(f"Warning: {leak}")

    n_folds = getattr(estimator, "cv", None)
    folds = deal_folds(examples.y, n_folds if isinstance(n_folds, int) else FOLDS, random_state)
    with using(scheduler), waiting("Fitting"):
        prepared = PreparedClassifier(estimator, preparer, n_jobs=n_jobs)
        fitted, probabilities = fit_with_held_out(prepared, examples, folds)
        assert isinstance(fitted, PreparedClassifier)
        answers = fitted._remember_rows(examples)._decide(probabilities)
        remarks = rows.complete(fitted)
    held_out, metric = Predictions(examples.y, answers, probabilities, examples.weights, code), None
    if code is not None:
        metric = aim.metric(code)
        chosen, answers = choose_threshold(held_out, code, metric or aim.threshold, folds)
        fitted.decision_ = Decision(code, chosen, aim.costs)
        held_out = replace(held_out, answers=answers)
    if output is not None:
        save(fitted, output)
    path = None if output is None else str(output)
    return Training(fitted, display_name(model), path, examples, held_out, leaks, metric, remarks)
