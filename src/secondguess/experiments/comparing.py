"""Comparing models on the same folds."""

from collections.abc import Iterable
from typing import Any

from secondguess.core.metrics import Metric, find_metric
from secondguess.errors import OptionError, listing, suggestion
from secondguess.experiments.comparison import Comparison, Entry
from secondguess.experiments.entrants import named_models
from secondguess.experiments.problem import Problem, cross_validated, encode_sample, tested_apart
from secondguess.experiments.progress import run_all
from secondguess.experiments.targets import positive_class
from secondguess.experiments.trials import Trial
from secondguess.experiments.validation import Validation


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    metrics: str | Iterable[str] = ("accuracy", "log_loss", "kappa"),
    baseline: str | None = None,
    positive: Any = None,
    cv: Any = None,
    n_repeats: int = 1,
    groups: Any = None,
    time: Any = None,
    test: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate models on the same folds, and test each against a baseline.

    Parameters
    ----------
    models : list, dict or str
        Model texts or classifiers, ours or scikit-learn's. A dict gives them names.
    X, y : table and classes
        As for ``fit``.
    metrics : list of str
        From accuracy, balanced_accuracy, log_loss, kappa, precision, recall, f1 and auc.
        The first one decides which model is best.
    baseline : str, optional
        The model that the others are tested against. By default, the first.
    positive : label, optional
        The class that precision, recall, F1 and AUC are about. By default, the rarer of two
        classes, or the mean over more.
    cv : int, splitter or list of (train, test) rows, optional
        By default 10 stratified folds, or fewer if the table is too small for them.
    n_repeats : int
        How many times to cross-validate, on fresh folds each time.
    groups : column name or array, optional
        Rows of one group are never on both sides of a fold. Models do not see the column.
    time : column name, array or True, optional
        Each fold trains only on rows earlier than its test rows. True takes the rows' order.
    test : (X, y) or (X, y, sample_weight), optional
        Train once on all rows and test on these, instead of cross-validating.
    sample_weight : array, optional
        How many times each row counts, in training and in the scores.
    random_state : int
        The seed of the folds, and of models given as text.
    n_jobs : int, optional
        The number of threads; -1 for all cores. It changes no score.
    """
    chosen = _find_metrics(metrics)
    # With a single fold, threads do more good inside each model.
    outer_jobs, inner_jobs = (n_jobs, None) if test is None else (None, n_jobs)
    named = named_models(models, random_state, inner_jobs)
    baseline = _find_baseline(baseline, list(named))
    sample = encode_sample(X, y, sample_weight, groups, time)
    positive_code = positive_class(sample.examples, positive)
    if test is None:
        validation = Validation(cv, n_repeats, random_state, sample.groups, sample.times)
        problem = cross_validated(sample, validation)
    elif n_repeats == 1 and all(x is None for x in (cv, sample.groups, sample.times)):
        problem = tested_apart(sample, test)
    else:
        raise OptionError(
            "A separate test table takes the place of folds, repeats, groups and time order. "
            "Leave out either it or them."
        )
    return Comparison(problem, _run(problem, named, positive_code, outer_jobs), chosen, baseline)


def _run(
    problem: Problem, models: dict[str, Any], positive: int | None, n_jobs: int | None
) -> dict[str, Entry]:
    # Fold by fold, so that a model that cannot run fails at once.
    trials = [Trial(problem, model, fold) for fold in problem.folds for model in models.values()]
    entries = {name: Entry([], []) for name in models}
    outcomes = run_all(Trial.run, trials, n_jobs)
    turns = list(entries.values()) * len(problem.folds)
    for entry, trial, outcome in zip(turns, trials, outcomes, strict=True):
        entry.predictions.append(trial.predictions(outcome, positive))
        entry.fit_seconds.append(outcome.fit_seconds)
    return entries


def _find_metrics(names: str | Iterable[str]) -> list[Metric]:
    metrics = [
        find_metric(name) for name in (names.split(",") if isinstance(names, str) else names)
    ]
    if not metrics:
        raise OptionError("metrics is empty. Name at least one, such as 'accuracy'.")
    return list(dict.fromkeys(metrics))


def _find_baseline(wanted: str | None, names: list[str]) -> str:
    if wanted is None or wanted in names:
        return names[0] if wanted is None else wanted
    for name in names:
        if name.replace(" ", "").lower() == str(wanted).replace(" ", "").lower():
            return name
    raise OptionError(
        f"The baseline {wanted!r} is not among the models: {listing(names)}."
        f"{suggestion(wanted, names) or ' Add it to them.'}"
    )
