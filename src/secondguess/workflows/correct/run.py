"""Correcting a fitted model, or predictions made elsewhere, from labelled rows."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from secondguess.core.estimators.exposure import find_exposure
from secondguess.core.estimators.members import with_profile
from secondguess.core.estimators.monotone import constrained
from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.core.splitting.folds import count_periods
from secondguess.core.targets import as_numbers, check_target
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.regressor import CorrectedRegressor
from secondguess.evaluation.experiments.models import as_model
from secondguess.evaluation.leaks import find_leaks
from secondguess.evaluation.new_rows import trained_share
from secondguess.external.fitted import as_fitted, version_of
from secondguess.io.datasets import Dataset, Input, Names, ReadOptions, as_names
from secondguess.io.labels import Labels
from secondguess.io.outputs import FilePath
from secondguess.io.served import LogFields, is_id
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.runtime.options import FLAG, one_of
from secondguess.runtime.progress import waiting
from secondguess.storage.files import save
from secondguess.table.encoding import as_pandas
from secondguess.table.examples import Examples, encode_weights, label_table
from secondguess.table.monotone import MONOTONE, Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column
from secondguess.table.split_keys import SplitKeys, is_among
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Embed
from secondguess.workflows.correct.again import MIN_ROWS, Start, choose_start, first_model
from secondguess.workflows.correct.constraints import constraints_to_keep, require_obeyed
from secondguess.workflows.correct.fitting import fit_correction
from secondguess.workflows.correct.order import find_arrival, with_order_checked
from secondguess.workflows.correct.result import Correction
from secondguess.workflows.correct.seasons import first_profile
from secondguess.workflows.correct.training_rows import second_table, with_training_rows
from secondguess.workflows.label_coverage import tell_of_labels
from secondguess.workflows.labelled import LabelledRows, labelled_rows, read_keys, read_rows
from secondguess.workflows.losses import judged_by, require_loss, settle_loss
from secondguess.workflows.options import (
    check_model_output,
    check_run_options,
    dropped_in_reading,
    model_or_predictions,
    opened,
    refuse_class_options,
    with_text_options,
)

# One to fit the candidates on, one to weigh them on, and one to test those weights.
MIN_GROUPS = 3


def correct(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    related: Any = None,
    labels: Any = None,
    on: Any = None,
    predicted: Any = None,
    probabilities: Any = None,
    trained_on: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    sample_weight: Any = None,
    assume_fair: bool = False,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    exposure: str | None = None,
    monotone: Monotone = None,
    max_changes: float | str | None = None,
    rectifier: Any = None,
    effort: str = "normal",
    ngrams: str | None = None,
    embed: Embed = None,
    output: FilePath | None = None,
    drop: Names = None,
    profile: ProfileOption = True,
    random_state: int = 0,
    n_jobs: int | None = -1,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Correction:
    """Repair a model from rows that it has not seen, or keep it if they show no gain.

    To keep a model up to date, give it each period with all the labels so far.

    The rows must be a fair sample. If they seem picked for the model's mistakes, they are refused.

    Parameters
    ----------
    model : fitted model, Booster, path or None
        As for ``predict``. None for predictions that were made elsewhere.
    X, y, groups, time, gap, drop, profile, ngrams, embed, reading
        As for ``train``. ``X`` may have columns and classes that the model never had. By default,
        the groups, time and gap of training, where these rows have enough of them. Failing a
        time, the rows' order serves if they drift along it, unless ``time`` is False.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
    labels, on
        As for ``evaluate``.
    sample_weight : column name or array, optional
        How much each row counts, as when rows were picked for labelling with unequal chances.
    assume_fair : bool
        True if the rows are known to be a fair sample, though they seem picked for mistakes.
    predicted, probabilities
        As for ``audit``. The corrected model then takes these columns too.
    trained_on : table or (X, y), optional
        The rows that the first model was trained on. Training again on those and the new rows
        together is then one more candidate.
    positive, threshold, costs, loss, exposure
        As for ``train``. By default, the old model's own.
    monotone : dict, optional
        As for ``train``. The old model's own constraints stay, but for those that are given as 0.
        It must obey any that are added.
    max_changes : float or str, optional
        The largest share of predictions that may change, such as 0.02 or "2%".
    rectifier : model text or classifier, optional
        One more candidate, which learns the true class's rank.
    effort : {"normal", "quick"}
        "quick" only recalibrates and grows a few trees, as ``audit`` does. It gains a little less.
    output : path, optional
        Where to save the corrected model.
    random_state, n_jobs : int
        The seed, and the number of threads, which changes no result.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    Objective.check_options(threshold, costs)
    PROFILE.check("profile", profile)
    FLAG.check("assume_fair", assume_fair)
    one_of("quick", "normal").check("effort", effort)
    MONOTONE.check("monotone", monotone)
    embed = with_text_options(TablePreparer(), ngrams=ngrams, embed=embed).embed
    given = model_or_predictions(
        model, predicted, probabilities, X, reading, loss, exposure, (positive, threshold, costs)
    )
    share = None if max_changes is None else _parse_share(max_changes)
    rectifier = None if rectifier is None else as_model(rectifier, random_state)
    check_model_output(output, *related_sources(related), model, X, labels, trained_on)
    unread = dropped_in_reading(drop, groups, time, sample_weight)
    joined, tables = Labels.of(labels, on), RelatedTables.of(related, n_jobs)
    not_features = [*as_names(drop), groups, sample_weight, joined and joined.identifier]
    as_opened = opened(given, trusted=trusted)
    model, table = as_fitted(
        as_opened,
        Input(X, y, reading, unread, sample_weight, labels=joined, related=tables),
        needs_target=True,
        loss=loss,
        spare=not_features,
        has_new_columns=True,
    )
    exposure = _exposure(model, exposure)
    require_loss(model, loss)
    as_given = model
    if model._saw_training:  # An old file's rare values would pass into the new columns.
        model = with_profile(model, True)
    data = read_rows(model, table)
    tell_of_labels(joined, model)
    keys = _keys(model, data, groups, time, gap)
    # No request will bring a log's time and predictions, so the corrected model must not need them.
    of_log = _log_fields(model, data)
    if of_log:
        notice(f"Left out {listing(of_log)}, which serve adds to its log.")
    not_features += [keys.group_column, data.signature.weight_column, exposure, *of_log]
    if keys.clock is not None and keys.clock.kind != "date":  # It has no part that recurs.
        not_features.append(keys.time_column)
    wanted = [*as_names(exposure), *(monotone or ())]
    inputs = labelled_rows(model, data, not_features, _with_old_classes_first, wanted)
    _tell_of_old_model(inputs)
    examples = _checked_examples(inputs, data, keys)
    if time is True:
        examples = with_order_checked(examples)
    refuse_class_options(model, rectifier=rectifier)

    if exposure is not None:
        loss = _loss_of_rates(model, examples, loss, exposure)
    own = _objective_in_use(inputs)
    objective = judged_by(own, examples, positive, threshold, costs, loss)
    if objective.positive == own.positive:  # One period's base rate must not change the lead.
        objective = replace(objective, is_rare=own.is_rare)
    is_same = (objective.costs, objective.matrix) == (own.costs, own.matrix)
    if threshold is None and is_same and objective.positive == own.positive:
        objective = replace(objective, threshold=own.threshold, aim=own.aim, level=own.level)
    # A new threshold or new costs would apply to the old model too, so it is judged by them.
    in_use = Start(inputs.old, inputs.hidden, own_predictions=threshold is None and is_same)
    is_limited = share is not None and share < 1
    flags = ["--max-changes"] * is_limited + ["--rectifier"] * (rectifier is not None)
    constraints = constraints_to_keep(
        inputs.old, as_opened, examples, monotone, objective.positive, flags
    )
    examples, earlier = constrained(examples, constraints), None
    if trained_on is not None:
        source = second_table(X, trained_on, reading).changed(related=tables)
        examples, earlier = with_training_rows(examples, source, in_use, data.signature, exposure)
    with waiting("Correcting"):
        start = choose_start(as_given, in_use, examples, is_limited)
        require_obeyed(start.old, examples)
        arrival = find_arrival(examples, start, may_guess=time is None)
        first = start.old.model
        unfitted = corrected_kind(examples)(
            start.old,
            objective,
            tuple(examples.table.schema.names),
            examples.target,
            own_predictions=start.own_predictions
            or (bool(first._prediction_columns) and first._decides),
            hidden=start.hidden,
            exposure=None if exposure is None else find_exposure(examples, exposure),
            max_changes=share,
            rectifier=rectifier,
            quick=effort == "quick",
            ngrams=ngrams or _usual_ngrams(as_given, embed),
            embed=embed,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        fitted = fit_correction(unfitted, in_use, start, examples, arrival, earlier, assume_fair)
    corrected = fitted.model
    corrected._record_lineage(len(examples), version_of(model))
    signature, has_keys = data.signature, keys.group_column or keys.time_column
    names = tuple(name for name in signature.conventions.names if name not in of_log)
    signature = replace(signature, conventions=replace(signature.conventions, names=names))
    corrected._remember_signature(signature, keys if has_keys else None)
    corrected.first_profile_ = first_profile(model, corrected)
    corrected._keep_of_rows(profile)
    corrected._mark_as_seen(fitted.seen, fitted.n_earlier)
    if output is not None:
        save(corrected, output)
    return Correction(fitted, len(examples), None if output is None else str(output))


def corrected_kind(examples: Examples) -> type[CorrectedModel]:
    return CorrectedRegressor if examples.is_numeric else CorrectedClassifier


def _log_fields(model: TableModel, data: Dataset) -> list[str]:
    """The columns that a server of our own model added to these rows, with clients' identifiers."""
    names = list(map(str, getattr(data.X, "columns", ())))
    if not (model._saw_training and (fields := LogFields.among(names).names)):
        return []
    trained = {*model.schema_.names, *model.signature_.conventions.names}
    return [name for name in names if name not in trained and (name in fields or is_id(name))]


def _usual_ngrams(model: TableModel, embed: Embed) -> str:
    """A model of words alone is meant for export, and so is its correction."""
    is_words = not embed and any(preparer.ngrams == "words" for preparer in model._preparers())
    return "words" if is_words else "all"


def _exposure(model: TableModel, given: str | None) -> str | None:
    own = model._exposure_column
    if given is None or is_among(given, [own]):
        return own
    if own is not None:
        raise OptionError(f"The model's predictions scale with {own!r}. Leave out --exposure.")
    if not (model._is_numeric and model._prediction_columns):
        raise OptionError(
            f"The old model was not made to scale with {given!r}, so its correction cannot. Train "
            "it with --exposure. Or put its predicted totals in a column, and give --predicted."
        )
    return given


def _loss_of_rates(model: TableModel, examples: Examples, loss: Any, exposure: str) -> Any:
    """One that is given, or else the model's own, or else one that suits the rows."""
    if not model._prediction_columns:
        own = loss_of(model._objective)
        loss = (own if loss is None else Loss.parse(loss).like(own)).option
    return settle_loss([], loss, examples, exposure)[1]


def _keys(model: TableModel, data: Dataset, groups: Any, time: Any, gap: Any) -> SplitKeys:
    """With neither ``groups`` nor ``time``, those of training, if these rows have enough."""
    trained, frame = model._signature, as_pandas(data.frame)
    if groups is None and time is None:
        groups, time = (
            x if x in frame and frame[x].nunique() >= MIN_GROUPS else None
            for x in (trained.group_column, trained.time_column)
        )
        if names := [x for x in (groups, time) if x is not None]:
            notice(f"As in training, rows are held out by {listing(names)}.")
    return read_keys(data, groups, time, trained.gap_for(time, gap))


def _with_old_classes_first(known: Column, table: Table, y: Any) -> Examples:
    numeric = not known.is_nominal
    examples = label_table(table, as_numbers(y) if numeric else y, numeric=numeric)
    check_target(examples)
    if numeric:
        return examples
    target = examples.target
    codes = known.codes_of(target.values)
    is_new = (codes < 0) & (examples.class_totals > 0)
    new, n_new = [target.values[x] for x in np.flatnonzero(is_new)], is_new[examples.y].sum()
    if n_new == len(examples):
        raise DataError(
            f"The rows' classes are {listing(new)}, but the model's are {listing(known.values)}. "
            "Spell them alike, or check the target column."
        )
    if new:
        notice(
            f"The old model has no class {listing(new)}, which is learned from "
            f"{counted(n_new, 'row')}.{suggestion(new[0], known.values)}"
        )
    codes[is_new] = len(known.values) + np.arange(len(new))
    return examples.with_target(replace(target, values=(*known.values, *new)), codes[examples.y])


def _tell_of_old_model(inputs: LabelledRows) -> None:
    model, names = inputs.old.model, inputs.examples.table.schema.names
    new = [name for at, name in enumerate(names) if at not in inputs.old.columns]
    if new and not model._prediction_columns:
        notice(
            f"The old model does not use {listing(new)}, but the corrected one will. "
            "Use --drop for any column that is not known when a prediction is made."
        )
    # The rows of an earlier correction are expected, and are allowed for.
    first = first_model(inputs.old)
    if share := trained_share(first.model, first._own_table(inputs.examples.table)):
        notice(
            f"Warning: the model was trained on about {share:.0%} of these rows. Correct it "
            "on rows that it has not seen, or its errors stay hidden."
        )


def _objective_in_use(inputs: LabelledRows) -> Objective:
    """With any threshold that the old predictions follow, as those of another library may."""
    examples, objective = inputs.examples, inputs.old.model._objective
    if objective.sets_predictions or examples.n_classes != 2:
        return objective
    predictions, given = inputs.old.predict(examples.table, examples.target)
    positive = objective.with_options(examples.target, examples.class_totals).positive
    if predictions is None or given is None or positive is None:
        return objective
    chances, is_flagged = given[:, positive], predictions == positive
    low, high = chances[~is_flagged].max(initial=0), chances[is_flagged].min(initial=1)
    if low >= high or low <= 0.5 <= high:
        return objective
    rounded = (round(float(low + high) / 2, digits) for digits in range(1, 18))
    return Objective(positive, next((x for x in rounded if low < x <= high and x < 1), float(high)))


def _checked_examples(inputs: LabelledRows, data: Dataset, keys: SplitKeys) -> Examples:
    """With their weights, groups and times."""
    rows = inputs.rows
    weights = encode_weights(data.weights, len(inputs.own))[rows]
    examples = replace(inputs.examples, weights=weights, **keys.of_rows(rows)).take(weights > 0)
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
    if examples.gap and not count_periods(examples):
        notice(
            f"Warning: these rows span less than the gap of {keys.gap_text}, so the gain is "
            "measured across half of their span. If an entity's labels overlap, give --group alone."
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
