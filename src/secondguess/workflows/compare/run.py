"""Comparing models on the same folds, of one table or of many."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Unpack, overload

import narwhals as nw

from secondguess.core.scoring.metrics import Metric
from secondguess.core.scoring.objective import Objective, objective_for
from secondguess.evaluation.experiments.models import named_models, tell_preparation, with_preparer
from secondguess.evaluation.experiments.problem import (
    Problem,
    UsableRows,
    Validation,
    cross_validated,
    encode_sample,
    tested_apart,
)
from secondguess.evaluation.experiments.running import StorePath, run_trials
from secondguess.evaluation.experiments.trials import Failure, Trial, report_failure
from secondguess.evaluation.scores.scorecard import leading_metrics
from secondguess.io.datasets import Input, Names, ReadOptions, as_names, is_file, reading_beside
from secondguess.related.declaring import main_time
from secondguess.related.tables import RelatedTables
from secondguess.runtime.errors import DataError, OptionError, listing, notices_about, suggestion
from secondguess.table.encoding import encode
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.text.embeddings import Embed
from secondguess.workflows.compare.ranking import Ranking
from secondguess.workflows.compare.result import Comparison, Entry
from secondguess.workflows.compare.tables import are_numeric, named_tables, read_many, table_files
from secondguess.workflows.losses import own_loss, settle_loss, with_exposure, with_loss
from secondguess.workflows.monotone import as_applied, for_examples, with_monotone
from secondguess.workflows.options import (
    ModelsByKind,
    dropped_in_reading,
    preparer_for_experiment,
    using,
)
from secondguess.workflows.related_features import read_featured

# The default. It is compared by identity, since a user's own list of these has the first decide.
USUAL_METRICS = ("accuracy", "log_loss", "kappa")


def find_metrics(names: str | Iterable[str] | None, objective: Objective) -> list[Metric]:
    if names is None or names is USUAL_METRICS:
        return objective.usual_metrics
    names = names.split(",") if isinstance(names, str) else names
    metrics = [
        objective.metric(name) for name in (names if isinstance(names, Iterable) else [names])
    ]
    if not metrics:
        raise OptionError(f"metrics is empty. Name at least one, such as {objective.lead.name!r}.")
    return list(dict.fromkeys(metrics))


def find_leading_metrics(
    names: str | Iterable[str] | None, objectives: dict[str | None, Objective]
) -> dict[str | None, list[Metric]]:
    """For each table, the metrics that its objective puts first, unless the user named any."""
    leading = {table: leading_metrics(objective) for table, objective in objectives.items()}
    is_named = names is not None and names is not USUAL_METRICS
    # Many tables are ranked by one metric.
    if is_named or len({tuple(each[:1]) for each in leading.values()}) > 1:
        return {table: [] for table in objectives}
    return leading


def find_baseline(wanted: str | None, names: list[str]) -> str:
    if wanted is None or wanted in names:
        return names[0] if wanted is None else wanted
    if not isinstance(wanted, str):
        raise OptionError(f"baseline must be a model's name, one of {listing(names)}.")
    for name in names:
        if name.replace(" ", "").lower() == wanted.replace(" ", "").lower():
            return name
    raise OptionError(
        f"The baseline {wanted!r} is not among the models: {listing(names)}."
        f"{suggestion(wanted, names) or ' Add it to them.'}"
    )


def run_entries(
    problems: dict[str | None, Problem],
    objectives: dict[str | None, Objective],
    models: dict[str, Any],
    n_jobs: int | None,
    store: StorePath,
) -> tuple[dict[str | None, dict[str, Entry]], list[Failure]]:
    """By table, the models that got through every fold. If there are none at all, it raises."""
    trials = {}
    for (table, problem), (name, given) in product(problems.items(), models.items()):
        examples, objective = problem.examples, objectives[table]
        positive = (
            None if objective.positive is None else examples.target.values[objective.positive]
        )
        model = for_examples(given, examples, positive)
        trials[table, name] = [Trial(problem, model, fold, objective) for fold in problem.folds]
    outcomes: dict[Trial, Any] = dict(
        run_trials([trial for folds in trials.values() for trial in folds], n_jobs, store)
    )
    entries: dict[str | None, dict[str, Entry]] = {}
    errors = {}
    for (table, name), folds in trials.items():
        found = {trial: outcomes.pop(trial) for trial in folds}
        if raised := [outcome for outcome in found.values() if isinstance(outcome, Exception)]:
            errors[name, table] = raised[0]
            continue
        entries.setdefault(table, {})[name] = Entry(
            [
                trial.predictions(outcome, trial.objective.positive)
                for trial, outcome in found.items()
            ],
            [outcome.fit_seconds for outcome in found.values()],
        )
    if not entries:
        raise next(iter(errors.values()))
    return entries, [report_failure(*where, error) for where, error in errors.items()]


# By whether the target is a number.
_USUAL_MODELS = {False: "aode,c45,aode+c45,forest", True: "linear,knn,forest"}
_MONOTONE_MODELS = {False: "logistic,auto", True: "linear,auto"}


class _Options(ReadOptions, total=False):
    """Those of ``compare``, for the overloads that tell an editor which result it gives."""

    metrics: str | Iterable[str] | None
    baseline: str | None
    positive: Any
    threshold: float | str | None
    costs: Any
    loss: str | float | None
    monotone: Monotone
    exposure: str | None
    cv: Any
    n_repeats: int
    related: Any
    groups: Any
    time: Any
    gap: Any
    test: Any
    sample_weight: Any
    preparer: TablePreparer | None
    store: StorePath
    random_state: int
    n_jobs: int | None
    drop: Names
    as_is: Names
    text: Names
    ngrams: str | None
    embed: Embed
    prepare: bool | None
    scheduler: Any


@overload
def compare(models: Any, X: Any, y: Any, **options: Unpack[_Options]) -> Comparison: ...
@overload
def compare(
    models: Any, X: Mapping[Any, Any] | list[Any], **options: Unpack[_Options]
) -> Ranking: ...
@overload
def compare(models: Any, X: Any, **options: Unpack[_Options]) -> Comparison | Ranking: ...
def compare(
    models: Any,
    X: Any,
    y: Any = None,
    *,
    metrics: str | Iterable[str] | None = USUAL_METRICS,
    baseline: str | None = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    monotone: Monotone = None,
    exposure: str | None = None,
    cv: Any = None,
    n_repeats: int = 1,
    related: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    test: Any = None,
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
    scheduler: Any = None,
    **reading: Unpack[ReadOptions],
) -> Comparison | Ranking:
    """Cross-validate models on the same folds, and test each against a baseline.

    Parameters
    ----------
    models : list, dict, str or None
        Model texts, classifiers or regressors, ours or scikit-learn's. A dict gives them names.
        None takes a few quick models of the target's kind.
    X, y, drop, as_is, text, scheduler, reading
        As for ``train``. For many tables, ``X`` is a folder, a list of paths, or a dict from
        names to ``(X, y)`` or ``(X, y, sample_weight)``.
    metrics : list of str
        From accuracy, balanced_accuracy, log_loss, kappa, precision, recall, f1, auc,
        average_precision, brier, mcc, calibration_error and cost. The first one decides which
        model is best. If none are named, costs, a threshold or a rare class decide what does.
        For a numeric target: rmse, mae, r2, mape, wape, and the metric of its loss, which leads.
    baseline : str, optional
        The model that the others are tested against. By default, the first.
    positive : label, optional
        The class that precision, recall, F1 and AUC are about. By default, the rarer of two
        classes, or the mean over more.
    threshold, costs
        As for ``train``. Each fold chooses its threshold within its own training rows.
    loss : optional
        As for ``train``. A model that has no such option is only judged by it.
    exposure : column name, optional
        As for ``train``.
    monotone : dict, optional
        As for ``train``, and for every model. To constrain only some, give them the option.
    cv : int, splitter or list of (train, test) rows, optional
        By default 10 stratified folds, or fewer if the table is too small for them.
    n_repeats : int
        How many times to cross-validate, on fresh folds each time.
    related : dict or path, optional
        As for ``train``. The features are chosen once, on rows that are then not scored.
    groups : column name or array, optional
        Rows of one group are never on both sides of a fold. Models do not see the column.
        With no groups, time or splitter, copies of a row stay together.
    time : column name, array or True, optional
        Each fold trains only on rows earlier than its test rows. True takes the rows' order.
    gap : str, timedelta or number, optional
        As for ``train``.
    test : frame, path, (X, y) or (X, y, sample_weight), optional
        Train once on all rows and test on these, instead of cross-validating.
    sample_weight : column name or array, optional
        How many times each row counts, in training and in the scores. The column is no feature,
        and a ``test`` table needs it too.
    preparer : TablePreparer, optional
        Fitted before each model, on each fold's training rows.
    ngrams, embed : optional
        As for ``train``.
    prepare : bool, optional
        Whether to use the default preparer. By default, if ``X`` is a file or ``y`` a name.
    store : path, optional
        An SQLite file that keeps each finished fold, so that a later run does only what is missing.
    random_state : int
        The seed of the folds, and of models given as text.
    n_jobs : int, optional
        The number of threads; -1 for all cores. It changes no score.

    Returns
    -------
    Comparison, or Ranking for many tables
        A model that fails is listed in its ``failures``. If all do, the first error is raised.
    """
    Objective.check_options(threshold, costs)
    time = main_time(time, related)
    files, linked = table_files(X), RelatedTables.of(related, n_jobs, time)
    first = files[0] if files else X
    preparing = drop, as_is, text, prepare, ngrams, embed
    preparer = preparer_for_experiment(preparer, first, y, *preparing)
    # With a single fold, threads do more good inside each model.
    outer_jobs, inner_jobs = (n_jobs, None) if test is None else (None, n_jobs)

    def build(numeric: bool | None) -> dict[str, Any]:
        usual = _MONOTONE_MODELS if monotone else _USUAL_MODELS
        given = usual[bool(numeric)] if models is None else models
        named = named_models(given, random_state, inner_jobs, numeric)
        return {name: with_loss(with_monotone(x, monotone), loss) for name, x in named.items()}

    by_kind = ModelsByKind(build, reading, loss, exposure, (positive, threshold, costs))
    regressors = by_kind.built.get(True, {})

    def test_rows(sample: UsableRows) -> Any:
        if not (is_file(test) or nw.dependencies.is_into_dataframe(test)):
            return test
        spec = data.signature.with_columns(encode(data.X).schema, sample.examples.target)
        weight = sample_weight if isinstance(sample_weight, str) else None
        options = reading_beside(X, test, reading) if is_file(test) else {}
        held = Input(test, None, options, weights=weight, related=linked).read_like(spec)
        return held.X, held.y, held.weights

    def problem_of(X: Any, y: Any, weights: Any = None) -> Problem:
        sample = encode_sample(X, y, weights, groups, time, as_names(drop), by_kind.stated(y), gap)
        validation = Validation(cv, n_repeats, random_state)
        if test is None:
            problem = cross_validated(sample, validation, preparer)
            return problem if linked is None else featured.scored_apart(problem)
        # The features need the time, though no folds do.
        times = None if linked else sample.keys.times
        if n_repeats == 1 and all(x is None for x in (cv, sample.keys.groups, times)):
            return tested_apart(sample.with_copies_grouped(preparer), test_rows(sample))
        raise OptionError(
            "A separate test table takes the place of folds, repeats, groups and time order. "
            "Leave out either it or them."
        )

    unread = dropped_in_reading(drop, groups, time)
    if is_many := bool(files) or (isinstance(X, Mapping) and y is None):
        if any(option is not None for option in (test, sample_weight, exposure, linked)):
            raise OptionError("--test, --weight, --exposure and --related are for one table only.")
        loss = loss or own_loss(list(regressors.values()))
        tables = named_tables(read_many(files, y, unread, reading) if files else X)
    else:
        given = Input(X, y, reading, unread, sample_weight, related=linked)
        featured = read_featured(given, by_kind.stated, groups, time, gap, drop, random_state)
        data, time = featured.data, featured.time
        tables = {None: (data.X, data.y, data.weights)}
    problems, objectives = {}, {}
    for name, table in tables.items():
        try:
            with notices_about(name):
                problem = problems[name] = replace(problem_of(*table), exposure=exposure)
                examples = problem.examples
                if not is_many:
                    settled, loss = settle_loss([*regressors.values()], loss, examples, exposure)
                    regressors.update(zip(list(regressors), settled, strict=True))
                objectives[name] = objective_for(examples, positive, threshold, costs, loss)
                tell_preparation(as_applied(preparer, examples, monotone), examples)
        except (DataError, OptionError) as error:
            if name is None:
                raise
            raise type(error)(f"{name}: {error}") from None

    named = by_kind.built[are_numeric(problems)]
    named = {
        name: with_exposure(with_preparer(preparer, model), exposure, examples)
        for name, model in named.items()
    }
    baseline = find_baseline(baseline, list(named))
    chosen = {name: find_metrics(metrics, each) for name, each in objectives.items()}
    leading = find_leading_metrics(metrics, objectives)
    with using(scheduler):
        entries, failures = run_entries(problems, objectives, named, outer_jobs, store)
    comparisons: dict[Any, Comparison] = {
        name: Comparison(
            problems[name],
            found,
            chosen[name],
            baseline,
            [f for f in failures if f.table == name],
            objectives[name],
            leading[name],
        )
        for name, found in entries.items()
    }
    if is_many:
        lead = next(iter(comparisons.values()))._metrics[0]
        return Ranking(comparisons, list(named), lead, baseline, failures)
    return comparisons[None]
