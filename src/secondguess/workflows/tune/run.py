"""A cross-validated search over a model's options, and an honest estimate of its winner."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.scoring.metrics import Metric
from secondguess.core.scoring.objective import Objective, objective_for
from secondguess.core.splitting.folds import Fold, inner_folds
from secondguess.evaluation.experiments.models import as_model, tell_preparation, with_preparer
from secondguess.evaluation.experiments.problem import (
    Problem,
    Validation,
    cross_validated,
    encode_sample,
)
from secondguess.evaluation.experiments.running import StorePath, run_trials
from secondguess.evaluation.experiments.trials import Trial, report_failure
from secondguess.evaluation.scores.scorecard import TOP_TENTH, never_predicted
from secondguess.io.datasets import Input, Names, ReadOptions, as_names
from secondguess.model_text.names import model_text
from secondguess.related.declaring import main_time
from secondguess.related.tables import RelatedTables
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import FLAG
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.text.embeddings import Embed
from secondguess.workflows.losses import settle_loss, with_exposure, with_loss
from secondguess.workflows.monotone import as_applied, for_examples, with_monotone
from secondguess.workflows.options import (
    ModelsByKind,
    dropped_in_reading,
    preparer_for_experiment,
    using,
)
from secondguess.workflows.related_features import read_featured
from secondguess.workflows.tune.result import Search, Tuning, best_setting
from secondguess.workflows.tune.search_space import default_grid, list_settings, with_setting

OUTER_FOLDS = 5
INNER_FOLDS = 3


class _Default(str):
    """Tells a default from the same text given by a user."""


_USUAL_METRIC = _Default("accuracy")


def tune(
    model: Any,
    X: Any,
    y: Any = None,
    options: Any = None,
    *,
    related: Any = None,
    n_iter: int | None = None,
    metric: str | None = _USUAL_METRIC,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    monotone: Monotone = None,
    exposure: str | None = None,
    nested: bool = True,
    cv: Any = None,
    n_repeats: int = 1,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    sample_weight: Any = None,
    preparer: TablePreparer | None = None,
    store: StorePath = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    drop: Names = None,
    as_is: Names = None,
    text: Names = None,
    ngrams: str | None = None,
    embed: Embed = None,
    prepare: bool | None = None,
    profile: ProfileOption = True,
    scheduler: Any = None,
    **reading: Unpack[ReadOptions],
) -> Tuning:
    """Search for a model's best options, and estimate how well the winner will do on new rows.

    Parameters
    ----------
    model : str, classifier or regressor
        Model text, or a model of ours or scikit-learn's.
    X, y, drop, as_is, text, profile, scheduler, reading
        As for ``train``.
    options : dict or list of dicts, optional
        For each option, a list of values, a SciPy distribution, or text such as ``"1, 5, 15"``
        or ``"0.01..100"``. A member's option is ``"rectifier__n_neighbors"``. By default, a small
        grid over the options that matter most.
    related : dict or path, optional
        As for ``train``. The features are chosen once, on rows that are then not scored.
    n_iter : int, optional
        Draw this many settings at random. By default the whole grid is tried, or 20 settings
        if an option has a distribution.
    metric : str
        What to optimise: any metric of ``compare``. If none is named, costs, a threshold, a
        rare class or the loss decide that.
    nested : bool
        Also repeat the search inside each fold's training rows, and score its choice on the
        fold's test rows. This takes about three times as long again.
    cv : int, splitter or list of (train, test) rows, optional
        By default 5 stratified folds, or fewer if the table is too small for them.
    positive, threshold, costs, loss, monotone, exposure, ngrams, embed
        As for ``compare``. ``best_model`` keeps them.
    n_repeats, groups, time, gap, sample_weight, preparer, prepare, store, random_state, n_jobs
        As for ``compare``.
    """
    FLAG.check("nested", nested)
    PROFILE.check("profile", profile)
    Objective.check_options(threshold, costs)

    def build(numeric: bool | None) -> Any:
        built = as_model(model, random_state, None, numeric)
        return with_loss(with_monotone(built, monotone), loss)

    by_kind = ModelsByKind(build, reading, loss, exposure, (positive, threshold, costs))
    preparing = drop, as_is, text, prepare, ngrams, embed
    preparer = preparer_for_experiment(preparer, X, y, *preparing)
    time = main_time(time, related)
    unread, tables = dropped_in_reading(drop, groups, time), RelatedTables.of(related, n_jobs, time)
    table = Input(X, y, reading, unread, sample_weight, related=tables)
    featured = read_featured(table, by_kind.stated, groups, time, gap, drop, random_state)
    data, time = featured.data, featured.time
    stated = by_kind.stated(data.y)
    sample = encode_sample(data.X, data.y, data.weights, groups, time, as_names(drop), stated, gap)
    numeric = sample.examples.is_numeric
    (model,), loss = settle_loss([by_kind.built[numeric]], loss, sample.examples, exposure)
    model = for_examples(model, sample.examples, positive, data.signature.related)
    validation = Validation(cv, n_repeats, random_state, OUTER_FOLDS)
    space = default_grid(model) if options is None else options
    settings = list_settings(space, n_iter, random_state, numeric)
    candidates = [with_setting(model, setting) for setting in settings]
    objective = objective_for(sample.examples, positive, threshold, costs, loss)
    if metric is None or metric is _USUAL_METRIC:
        metrics = [objective.lead, objective.usual_metrics[0], *[TOP_TENTH] * objective.is_rare]
    else:
        metrics = [objective.metric(metric)]
    scorer, *others = metrics = list(dict.fromkeys(metrics))
    problem = replace(cross_validated(sample, validation, preparer), exposure=exposure)
    problem = featured.scored_apart(problem)
    inner = [_inner_folds(problem, fold, validation) for fold in problem.folds] if nested else []

    *prepared, as_given = (
        with_exposure(with_preparer(preparer, each), exposure, problem.examples)
        for each in [*candidates, model]
    )
    tell_preparation(as_applied(preparer, problem.examples, monotone), problem.examples)
    rounds = [(problem.folds, [*prepared, as_given]), *((folds, prepared) for folds in inner)]
    trials = [
        [[Trial(problem, m, fold, objective) for m in ms] for fold in folds] for folds, ms in rounds
    ]
    with using(scheduler):
        (outer_scores, *inner_scores), confusions, errors = _score(trials, metrics, n_jobs, store)
    if errors.keys() >= set(range(len(candidates))):
        raise errors[0]
    scores, untuned = outer_scores[:, :-1, 0], outer_scores[:, -1, 0]
    # Each fold's choice has already been scored on that fold, along with every other setting.
    choices = [best_setting(each[..., 0], scorer) for each in inner_scores]
    nested_scores = scores[np.arange(len(choices)), choices] if nested else None
    texts = [model_text(each) for each in [*candidates, model]]
    failures = [report_failure(texts[failed], None, error) for failed, error in errors.items()]
    best = best_setting(scores, scorer)
    beside = {each: outer_scores[:, :-1, place] for place, each in enumerate(others, 1)}
    warnings = never_predicted("the winner", confusions[best], problem.examples.target, objective)
    search = Search(
        problem, scorer, objective, settings, scores, untuned, nested_scores, beside, warnings
    )
    return Tuning(search, prepared[best], texts[best], failures, data.signature, profile)


def _inner_folds(problem: Problem, outer: Fold, validation: Validation) -> list[Fold]:
    examples = problem.examples.take(rows := outer.train)
    try:
        # The first period's rows may be of one time, or span less than the gap.
        if examples.times is not None and len(rows) >= INNER_FOLDS:
            folds = list(inner_folds(examples, INNER_FOLDS, validation.seed))
        else:
            folds = validation.inner(INNER_FOLDS).folds(examples)
    except DataError as error:
        raise DataError(
            "A fold's training rows are too few to repeat the search in. "
            "Give more, or do without the nested estimate: nested=False (--no-nested)."
        ) from error
    return [Fold(rows[fold.train], rows[fold.test]) for fold in folds]


def _score(
    rounds: list[list[list[Trial]]],
    metrics: list[Metric],
    n_jobs: int | None,
    store: StorePath,
) -> tuple[list[Floats], dict[int, Floats], dict[int, Exception]]:
    """Each round's scores, of shape (folds, models, metrics); and by model's position, its
    confusion matrix in the first round and its first error.

    A model that failed anywhere has NaN everywhere, so that it cannot win on its easy folds.
    """
    places = {trial: i for folds in rounds for fold in folds for i, trial in enumerate(fold)}
    scores, raised, outer = {}, {}, {trial for fold in rounds[0] for trial in fold}
    confusions: dict[int, Any] = defaultdict(int)
    for trial, outcome in run_trials(list(places), n_jobs, store):
        if isinstance(outcome, Exception):
            raised[trial] = outcome
        else:
            found = trial.predictions(outcome, trial.objective.positive)
            scores[trial] = [metric.compute(found) for metric in metrics]
            confusions[places[trial]] += found.confusion * (trial in outer)
    errors: dict[int, Exception] = {}
    for trial in filter(raised.__contains__, places):
        errors.setdefault(places[trial], raised[trial])
    failed = [np.nan] * len(metrics)
    return (
        [
            np.array(
                [[failed if places[t] in errors else scores[t] for t in fold] for fold in folds]
            )
            for folds in rounds
        ],
        confusions,
        errors,
    )
