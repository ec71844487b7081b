"""A cross-validated search over a model's options, and an honest estimate of its winner."""

from typing import Any, Unpack

import numpy as np

from secondguess.core.folds import Fold
from secondguess.core.metrics import Metric, find_metric
from secondguess.core.targets import positive_class
from secondguess.evaluation.failures import told_failure
from secondguess.evaluation.models import as_model, tell_preparation, with_preparer
from secondguess.evaluation.problem import Problem, cross_validated, encode_sample
from secondguess.evaluation.running import StorePath, run_trials
from secondguess.evaluation.trials import Trial
from secondguess.evaluation.validation import Validation
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.model_text.spelling import model_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import FLAG
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.workflows.options import (
    make_preparer,
    prepares_by_default,
    using,
)
from secondguess.workflows.tune.default_grids import default_grid
from secondguess.workflows.tune.result import Search, Tuning, best_setting
from secondguess.workflows.tune.search_space import list_settings, with_setting

OUTER_FOLDS = 5
INNER_FOLDS = 3


def tune(
    model: Any,
    X: Any,
    y: Any = None,
    options: Any = None,
    *,
    n_iter: int | None = None,
    metric: str = "accuracy",
    positive: Any = None,
    nested: bool = True,
    cv: Any = None,
    n_repeats: int = 1,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    preparer: TablePreparer | None = None,
    store: StorePath = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    drop: Names = None,
    as_is: Names = None,
    text: Names = None,
    prepare: bool | None = None,
    scheduler: Any = None,
    **reading: Unpack[ReadOptions],
) -> Tuning:
    """Search for a model's best options, and estimate how well the winner will do on new rows.

    Parameters
    ----------
    model : str or classifier
        Model text, or a classifier of ours or scikit-learn's.
    X, y, drop, as_is, text, scheduler, reading
        As for ``train``.
    options : dict or list of dicts, optional
        For each option, a list of values, a SciPy distribution, or text such as ``"1, 5, 15"``
        or ``"0.01..100"``. A member's option is ``"rectifier__n_neighbors"``. By default, a small
        grid over the options that matter most.
    n_iter : int, optional
        Draw this many settings at random. By default the whole grid is tried, or 20 settings
        if an option has a distribution.
    metric : str
        What to optimise: any metric of ``compare``.
    nested : bool
        Also repeat the search inside each fold's training rows, and score its choice on the
        fold's test rows. This takes about three times as long again.
    cv : int, splitter or list of (train, test) rows, optional
        By default 5 stratified folds, or fewer if the table is too small for them.
    positive, n_repeats, groups, time, sample_weight, preparer, prepare, store, random_state, n_jobs
        As for ``compare``.
    """
    FLAG.check("nested", nested)
    scorer = find_metric(metric)
    model = as_model(model, random_state)
    prepare = prepares_by_default(prepare, X, y, as_is, text)
    preparer = preparer or make_preparer(y, drop, as_is, text, prepare)
    data = Input(X, y, reading, drop, sample_weight).read()
    sample = encode_sample(data.X, data.y, data.weights, groups, time)
    validation = Validation(cv, n_repeats, random_state, sample.groups, sample.times, OUTER_FOLDS)
    space = default_grid(model) if options is None else options
    settings = list_settings(space, n_iter, random_state)
    candidates = [with_setting(model, setting) for setting in settings]
    positive_code = positive_class(sample.examples.target, sample.examples.class_totals, positive)
    problem = cross_validated(sample, validation)
    inner = [_inner_folds(problem, fold, validation) for fold in problem.folds] if nested else []

    *entrants, as_given = (with_preparer(preparer, each) for each in [*candidates, model])
    tell_preparation(preparer, problem.examples)
    rounds = [(problem.folds, [*entrants, as_given]), *((folds, entrants) for folds in inner)]
    trials = [[[Trial(problem, m, fold) for m in ms] for fold in folds] for folds, ms in rounds]
    with using(scheduler):
        (outer_scores, *inner_scores), errors = _score(trials, scorer, positive_code, n_jobs, store)
    if errors.keys() >= set(range(len(candidates))):
        raise errors[0]
    scores, untuned = outer_scores[:, :-1], outer_scores[:, -1]
    # Each fold's choice has already been scored on that fold, along with every other setting.
    choices = [best_setting(each, scorer) for each in inner_scores]
    nested_scores = scores[np.arange(len(choices)), choices] if nested else None
    search = Search(problem, scorer, positive_code, settings, scores, untuned, nested_scores)
    texts = [model_text(each) for each in [*candidates, model]]
    failures = [told_failure(texts[failed], None, error) for failed, error in errors.items()]
    best = best_setting(scores, scorer)
    return Tuning(search, entrants[best], texts[best], failures, data.conventions)


def _inner_folds(problem: Problem, outer: Fold, validation: Validation) -> list[Fold]:
    rows = outer.train
    try:
        folds = validation.within(rows, INNER_FOLDS).folds(problem.examples.take(rows))
    except DataError as error:
        raise DataError(
            "A fold's training rows are too few to repeat the search in. "
            "Give more, or do without the nested estimate: nested=False (--no-nested)."
        ) from error
    return [Fold(rows[fold.train], rows[fold.test]) for fold in folds]


def _score(
    rounds: list[list[list[Trial]]],
    metric: Metric,
    positive: int | None,
    n_jobs: int | None,
    store: StorePath,
) -> tuple[list[Floats], dict[int, Exception]]:
    """Each round's scores, of shape (folds, models), and the first error by model's position.

    A model that failed anywhere has NaN everywhere, so that it cannot win on its easy folds.
    """
    places = {trial: i for folds in rounds for fold in folds for i, trial in enumerate(fold)}
    scores, raised = {}, {}
    for trial, outcome in run_trials(list(places), n_jobs, store):
        if isinstance(outcome, Exception):
            raised[trial] = outcome
        else:
            scores[trial] = metric.compute(trial.predictions(outcome, positive))
    errors: dict[int, Exception] = {}
    for trial in filter(raised.__contains__, places):
        errors.setdefault(places[trial], raised[trial])
    return [
        np.array([[np.nan if places[t] in errors else scores[t] for t in fold] for fold in folds])
        for folds in rounds
    ], errors
