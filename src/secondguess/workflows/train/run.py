"""Fitting the model that is to be saved, with the score to expect and a threshold."""

from typing import Any, Unpack

from narwhals.dependencies import is_dask_dataframe
from sklearn.base import clone

from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.prepared import behind_preparer
from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.scoring.objective import Objective, objective_for, objective_of
from secondguess.core.scoring.threshold_tuning import choose_and_tell
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import DEFAULT
from secondguess.ensembles.auto.number_roster import NUMBER_ROSTER
from secondguess.ensembles.auto.roster import ROSTER
from secondguess.evaluation.experiments.models import as_model, display_name, tell_preparation
from secondguess.evaluation.leaks import find_leaks
from secondguess.evaluation.split_checks.run import find_unsaid
from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.outputs import FilePath
from secondguess.model_text.making import make_value
from secondguess.related.declaring import main_time
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.errors import OptionError, notice, suggestion
from secondguess.runtime.progress import waiting
from secondguess.storage.files import save
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.text.embeddings import Embed
from secondguess.workflows.explain.reasons import ReasonGroups, ReasonOptions
from secondguess.workflows.losses import settle_loss, with_exposure, with_loss
from secondguess.workflows.monotone import as_applied, for_examples, with_monotone
from secondguess.workflows.options import (
    ModelsByKind,
    check_model_output,
    check_run_options,
    dropped_in_reading,
    make_preparer,
    using,
)
from secondguess.workflows.train.result import Condition, Training
from secondguess.workflows.train.subgroups import check_by
from secondguess.workflows.train.training_rows import TrainingRows
from secondguess.workflows.train.validation import fit_and_validate


def with_auto_options(model: Any, **options: Any) -> Any:
    """A copy of the model with those options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if not given:
        return model
    if not isinstance(model, AutoModel):
        name = next(iter(given))
        raise OptionError(
            f"{name} (--{name.replace('_', '-')}) is an option of auto, but the model is "
            f"{member_name(model)}. Leave out one or the other."
        )
    # The target's kind is not known yet, so these errors must suit both.
    for name in sorted(given.keys() - {"members"}):
        AutoModel._rules[name].check(name, given[name])
    if "members" in given:
        given["members"] = _read_members(given["members"], model._is_numeric)
        _check_names(given["members"])
    model = clone(model).set_params(**given)
    model._check_options()
    return model


def _check_names(members: list[Any]) -> None:
    of_classes, of_numbers = ([x.key for x in roster] for roster in (ROSTER, NUMBER_ROSTER))
    known = [DEFAULT, *of_classes, *of_numbers]
    unknown = [x for x in members if isinstance(x, str) and x not in known]
    if members and not unknown:
        return
    problem = "members (--members) is empty."
    if unknown:
        problem = f"auto has no member {unknown[0]!r}.{suggestion(unknown[0], known)}"
    raise OptionError(
        f"{problem} Give {DEFAULT}, model text, or names from its roster. For classes: "
        f"{', '.join(of_classes)}. For a number: {', '.join(of_numbers)}."
    )


def _read_members(members: Any, is_numeric: bool) -> list[Any]:
    """Text holds any number of members, between commas."""
    if isinstance(members, str):
        return make_value("members", f"[{members.strip().strip('[]')}]", is_numeric)
    if not isinstance(members, list | tuple):
        return [members]
    return [member for item in members for member in _read_members(item, is_numeric)]


def train(
    X: Any,
    y: Any = None,
    *,
    related: Any = None,
    model: Any = "auto",
    effort: str | None = None,
    members: Any = None,
    time_limit: float | None = None,
    output: FilePath | None = None,
    drop: Names = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    monotone: Monotone = None,
    exposure: str | None = None,
    reason_groups: ReasonGroups = None,
    not_reasons: Names = None,
    by: str | None = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    sample: int | None = None,
    sample_weight: Any = None,
    as_is: Names = None,
    text: Names = None,
    ngrams: str | None = None,
    embed: Embed = None,
    prepare: bool = True,
    profile: ProfileOption = True,
    scheduler: Any = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Training:
    """Fit a model, and estimate its scores on new rows.

    Parameters
    ----------
    X : frame, path or database
        A file, a folder, a query or a Dask frame may be larger than memory.
    y : column name or array, optional
        The target: classes or numbers. By default, the last column. Whole numbers of few values
        are classes, unless ``numeric`` names the column, or the model or ``loss`` is for numbers.
    related : dict or path, optional
        Names and ``Related`` tables, or a file of links. Features of them are searched for, and
        each row sees only what came before its ``time``. ``drop`` takes their columns too, as in
        "customers: closed".
    model : model text, classifier or regressor
    effort, members, time_limit : optional
        As for ``auto``, which the model must then be. Members may be model text too.
    output : path, optional
        Where to save the model.
    drop : column names, optional
        Columns to leave out.
    positive : label, optional
        The class that precision, recall, F1, AUC and a threshold are about. By default, the
        rarer of two.
    threshold : float or str, optional
        Predict the positive class from this probability; from the one that is best out of fold for
        "f1", "balanced_accuracy", "accuracy", "kappa" or "mcc"; or from the one that meets an
        aim, such as "precision=0.8", "recall=0.9" or "top=5%".
    costs : (float, float), dict, frame, array or path, optional
        The costs of a miss and of a false alarm, which choose the threshold. Or a matrix, with a
        row for each true class and a column for each prediction, as in ``{"bad": {"good": 5}}``.
    loss : "squared", "absolute", "poisson", "tweedie", "gamma" or a quantile such as 0.9, optional
        For a numeric target: predict a mean, a median, a mean count, a mean amount that may be 0,
        one that may not, or that quantile. "tweedie=1.5" gives the power, which is else chosen.
    exposure : column name, optional
        Predictions are a rate times this column, such as the years for which a policy ran. It is
        no feature. The loss is then by default "poisson" for counts, and "tweedie" for amounts.
    monotone : dict, optional
        Columns that may move the prediction one way only, in every row. With ``{"income": -1}``,
        more income never raises the number, or the probability of the positive class of two; with
        1, it never lowers it. For categories, list them from the lowest prediction to the highest,
        unless they are an ordered categorical. The model must be auto, logistic or linear. It is
        also fitted without them, to say what they cost.
    reason_groups : dict, optional
        Reasons in your own words, each with the columns that it stands for, as in
        ``{"Spending has fallen": ["visits", "spend_*"]}``. Their effects are added up. The model
        remembers them, for every way of asking it for reasons.
    not_reasons : column names, optional
        Columns that are never given as a reason, though the model may use them. Nor are ``time``
        and ``exposure``, unless a group names them.
    by : column name, optional
        Give the held-out figures for each value of this too, and the gaps between them. It may be
        a column in ``drop``, which the model never sees.
    groups : column name or array, optional
        Rows of one group are never on both sides of a split, so the scores are those on new
        groups. The column is no feature. With no groups or time, copies of a row stay together.
        If neither is given and a column seems to name groups, the scores are those on new ones.
        False looks for none.
    time : column name, array or True, optional
        Every split tests on later rows, and the scores are also given period by period. True takes
        the rows' order. The column is a feature too, unless it is in ``drop``. With ``groups``
        too, the scores are those on later rows of new groups. By default, a date along which the
        data are found to change; False looks for none.
    gap : str, timedelta or number, optional
        How long after its ``time`` a row's target is known, such as "90d". No row is scored by a
        model of labels that were not yet known. A number is in the units of a numeric time column.
        By default, one is looked for in the targets of entities that recur.
    sample : int, optional
        Learn from this many rows, drawn at random, and hold them all in memory.
    sample_weight : column name or array, optional
        How many times each row counts. The column is no feature.
    as_is, text : column names, optional
        Columns that the preparer leaves alone, and those that it takes as free text.
    ngrams : "all" or "words", optional
        What is read of text. By default, words, pairs of words and character n-grams. With "words",
        only the words between spaces, so that ``export`` can write the model.
    embed : bool, str or path, optional
        Also read text through a pretrained sentence model, which needs the ``embed`` extra. True
        downloads a small one of English. Or give a folder, or a name on the Hugging Face hub, as
        ``NAME`` or ``NAME@REVISION``.
    prepare : bool
        False gives the model every column as it is.
    profile : bool or "rows"
        What the model keeps of the training rows, for ``monitor``, reasons and ``coverage``. True
        keeps summaries and synthetic rows, and "rows" up to 5,000 real ones. False keeps nothing,
        so those then need ``reference``.
    scheduler : str or distributed.Client, optional
        A Dask cluster to fit on. The rows of a large table are then spread over its workers.
    random_state, n_jobs : int
        The seed, and the number of threads, which changes no result.
    reading
        The options of ``read_table``, for a file.
    """
    check_run_options(random_state, n_jobs)
    PROFILE.check("profile", profile)
    check_model_output(output, X, *related_sources(related))
    time = main_time(time, related)
    check_by(by, groups)
    wording = ReasonOptions(reason_groups, not_reasons)

    def build(numeric: bool | None) -> Any:
        built = as_model(model, random_state, n_jobs, numeric)
        built = with_auto_options(built, effort=effort, members=members, time_limit=time_limit)
        return with_loss(with_monotone(built, monotone), loss, must_fit=True)

    models = ModelsByKind(build, reading, loss, exposure, (positive, threshold, costs))
    Objective.check_options(threshold, costs)
    preparer = make_preparer(y, drop, as_is, text, prepare, ngrams, embed)
    unread = dropped_in_reading(drop, groups, time, by)
    tables = RelatedTables.of(related, n_jobs, time)
    table = Input(X, y, reading, unread, sample_weight, related=tables)
    with using(scheduler if is_dask_dataframe(X) or not tables else None):
        rows = TrainingRows(
            table, models, sample, preparer, groups, time, drop, gap, random_state, by
        )
    examples = rows.examples
    rows.word_reasons(wording)
    (estimator,), loss = settle_loss([models.built[examples.is_numeric]], loss, examples, exposure)
    estimator = for_examples(estimator, examples, positive, rows.plan)
    options = (positive, threshold, costs, loss)
    objective_for(examples, *options)  # A wrong class is better named before the fit.
    findings = find_unsaid(examples, rows.keys, preparer)
    preparer = preparer or TablePreparer(keep=examples.table.schema.names)
    tell_preparation(as_applied(preparer, examples, getattr(estimator, "monotone", None)), examples)
    findings.tell()
    leaks = find_leaks(findings.applied(examples, rows.keys)[0])
    for leak in leaks:
        notice(f"Warning: {leak}")

    with using(scheduler), waiting("Fitting"):
        whole = with_exposure(behind_preparer(estimator, preparer, n_jobs), exposure, examples)
        fit = fit_and_validate(whole, rows, findings, random_state)
        fitted, splits = fit.model, fit.splits
        objective = fitted.objective_ = objective_for(examples, *options, objective_of(fitted))
        held_out = splits.predictions(fitted)
        other = fit.hopeful and Condition.of(*fit.hopeful, fitted, random_state)
        leading = splits.leading(held_out, objective.lead)
        if objective.needs_threshold:
            fitted.objective_ = choose_and_tell(objective, held_out.take(leading))
        # Intervals, sets and monitoring go by the rows that give the headline.
        fitted._remember_rows(splits.examples, splits.held_out_outputs(leading))
        remarks = rows.complete(fitted, fit.keys, fit.boosted)
    card = splits.scorecard(fitted, held_out, leading, random_state)
    for warning in card.warnings:
        notice(warning)
    fitted._keep_of_rows(profile)
    name, path = display_name(model), None if output is None else str(output)
    subgroups = rows.subgroups and rows.subgroups.take(splits.scored).take(leading)
    training = Training(
        fitted, name, path, card, held_out, leaks, remarks, splits, findings, other, subgroups
    )
    if profile:
        fitted.validation_ = training._recorder()
    if output is not None:
        save(fitted, output)
    return training
