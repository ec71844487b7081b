"""Auditing a fitted model, or predictions made elsewhere."""

import copy
import os
import warnings
from collections.abc import Collection
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import loss_of
from secondguess.evaluation.experiments.models import as_model
from secondguess.evaluation.segments.features import searchable
from secondguess.evaluation.segments.phrases import Symptom
from secondguess.external.fitted import as_fitted
from secondguess.io.datasets import Dataset, Input, Names, ReadOptions, as_names
from secondguess.io.labels import Labels
from secondguess.io.outputs import FilePath, check_output
from secondguess.io.writing import write_table
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.storage import files
from secondguess.table.split_keys import SplitKeys, is_among
from secondguess.workflows.audit.audited import AuditedNumbers, AuditedRows, audited_rows
from secondguess.workflows.audit.biases import find_number_segments
from secondguess.workflows.audit.confirming import thirds
from secondguess.workflows.audit.correcting import Corrector, weights_to_correct
from secondguess.workflows.audit.label_noise import (
    SuspectLabels,
    second_opinion,
    suspect_labels,
    training_warning,
)
from secondguess.workflows.audit.result import Audit, Findings
from secondguess.workflows.audit.saved import SavedSegment, read_segments, remeasure
from secondguess.workflows.audit.segments import find_segments
from secondguess.workflows.label_coverage import tell_of_labels
from secondguess.workflows.labelled import read_keys, read_rows
from secondguess.workflows.losses import require_loss
from secondguess.workflows.options import (
    check_run_options,
    check_scoring_options,
    check_table_output,
    dropped_in_reading,
    model_or_predictions,
    opened,
    refuse_class_options,
)

MIN_ROWS = 10


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    related: Any = None,
    labels: Any = None,
    on: Any = None,
    predicted: Any = None,
    probabilities: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    positive: Any = None,
    threshold: float | str | None = None,
    costs: Any = None,
    loss: str | float | None = None,
    sample_weight: Any = None,
    segments: Audit | FilePath | None = None,
    rectifier: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    drop: Names = None,
    save: FilePath | None = None,
    profile: ProfileOption = True,
    save_segments: FilePath | None = None,
    mislabelled: FilePath | None = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Find a model's blind spots, what a correction would fix, and which labels may be wrong.

    Parameters
    ----------
    model : fitted model, Booster, path or None
        As for ``predict``. None for predictions that were made elsewhere.
    X, y, drop, reading
        As for ``train``, but rows that the model was not trained on. A file's are numbered from 1.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
    labels, on
        As for ``evaluate``.
    predicted : column name or array, optional
        Each row's predicted class or number.
    probabilities : list of column names, dict, frame or array, optional
        A column for each class; for one class it may be left out. Columns are named for their
        classes, as in ``p(yes)`` or ``prob_yes``, or a dict maps classes to names in ``X``.
        A plain array has the classes in sorted order, as ``predict_proba`` gives them.
    groups, time, gap
        As for ``train``. Segments are then confirmed on other groups, or on the latest rows.
        By default, the group column of training, if these rows have it.
    positive, threshold, costs, loss, sample_weight
        As for ``evaluate``, and by default as the model was trained.
    segments : Audit or path, optional
        An earlier audit, or its saved segments, to measure again on these rows.
    rectifier : model text or classifier, optional
        One more candidate for the correction, which learns the true class's rank.
    random_state : int
        The seed of the held-out rows and the folds.
    n_jobs : int, optional
        The number of threads; -1 for all cores. It changes no result.
    profile : bool or "rows"
        As for ``train``, of the corrected model.
    save, save_segments, mislabelled : path, optional
        Where to write the corrected model, the segments as JSON, and the table of suspect rows.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    check_scoring_options(threshold, costs)
    given = model_or_predictions(
        model, predicted, probabilities, X, reading, loss, None, (positive, threshold, costs)
    )
    PROFILE.check("profile", profile)
    rectifier = None if rectifier is None else as_model(rectifier, random_state)
    inputs = [model, X, labels, segments, costs, *related_sources(related)]
    for flag, path in {"--save": save, "--save-segments": save_segments}.items():
        if path is not None:
            check_output(flag, path, *inputs)
    check_table_output("--mislabelled", mislabelled, *inputs, query=reading.get("query"))
    earlier = _earlier_segments(segments)
    joined, tables = Labels.of(labels, on), RelatedTables.of(related, n_jobs)
    unread = dropped_in_reading(drop, groups, time, sample_weight)
    source = Input(X, y, reading, unread, sample_weight, labels=joined, related=tables)
    spare = [*as_names(drop), groups, sample_weight, joined and joined.identifier]
    model, table = as_fitted(
        opened(given, n_jobs, trusted=trusted),
        source,
        needs_target=True,
        loss=loss,
        spare=spare,
        has_new_columns=True,
    )
    require_loss(model, loss)
    data = _read(model, table)
    tell_of_labels(joined, model)
    keys = _keys(model, data, groups, time, gap)
    audited = audited_rows(model, data, [*spare, keys.group_column, data.signature.weight_column])
    if (n_rows := len(audited.rows)) < MIN_ROWS:
        raise DataError(f"An audit needs {MIN_ROWS} rows or more, not {counted(n_rows, 'row')}.")
    audited = audited.with_keys(keys).with_options(positive, threshold, costs, loss)
    is_numeric = audited.examples.is_numeric
    refuse_class_options(model, rectifier=rectifier, mislabelled=mislabelled)
    remeasured = remeasure(earlier, audited, data.frame)
    findings = _findings(audited, remeasured, keys.time_column, random_state, n_jobs)
    if findings.warning:
        warnings.warn(findings.warning, stacklevel=2)

    # Copies, since the user may change these before the correction is asked for.
    arguments = {name: copy.copy(x) for name, x in _rows_to_correct(data, keys).items()} | {
        "drop": [
            name for name in as_names(drop) if is_among(name, list(getattr(data.X, "columns", ())))
        ],
        "model": model,
        "sample_weight": weights_to_correct(audited, len(data.y), not save, random_state),
        "positive": positive,
        "threshold": threshold,
        "costs": costs if threshold is None else None,
        "loss": loss_of(audited.objective).option if is_numeric else None,
        "rectifier": rectifier,
        "profile": profile,
        "effort": "normal" if save else "quick",
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    names = audited.examples.table.schema.names
    used = {
        *(feature.column for feature in findings.features),
        *(names[at] for at in audited.hidden),
    }
    index = X.index if isinstance(X, pd.DataFrame) else None
    result = Audit(
        Corrector(audited, arguments, data.signature),
        findings,
        pd.RangeIndex(1, len(data.y) + 1) if source.is_file else index,
        _identifier(model, data, used),
    )
    _write(result, save, save_segments, mislabelled)
    return result


def _read(model: TableModel, table: Input) -> Dataset:
    """Segments may use other columns only where it is not known what the model was offered."""
    if model._saw_training and model.schema_.named:
        return table.changed(drop=None).read_like(model._signature, others=model.schema_.names)
    return read_rows(model, table)


def _keys(model: TableModel, data: Dataset, groups: Any, time: Any, gap: Any) -> SplitKeys:
    """By default, rows are grouped by the column that the model's were, if they have several."""
    column = model._signature.group_column
    is_given = groups is not None or gap is not None or (time is not None and time is not False)
    if is_given or not is_among(column, list(getattr(data.frame, "columns", ()))):
        return read_keys(data, groups, time, model._signature.gap_for(time, gap))
    keys = read_keys(data, column, None)
    return keys if keys.groups is not None and keys.groups.any() else SplitKeys()


def _rows_to_correct(data: Dataset, keys: SplitKeys) -> dict[str, Any]:
    """As ``correct`` takes them."""
    has_column = is_among(keys.group_column, list(getattr(data.X, "columns", ())))
    groups = keys.group_column if has_column else keys.groups
    return {"X": data.X, "y": data.y, "groups": groups, "time": keys.times, "gap": keys.gap}


def _identifier(model: TableModel, data: Dataset, used: set[str]) -> pd.Series | None:
    """The first column that played no part, and has another text or whole number in each row."""
    if not isinstance(frame := data.frame, pd.DataFrame):
        return None
    names = {*data.X, *model.schema_.names} - used
    unused = (x for name, x in frame.items() if isinstance(name, str) and name in names)
    found = (x for x in unused if x.is_unique and (x.dtype.kind != "f" or (x % 1 == 0).all()))
    return next(found, None)


def _findings(
    audited: AuditedRows,
    remeasured: pd.DataFrame,
    time_column: str | None,
    seed: int,
    n_jobs: int | None,
) -> Findings:
    folds = thirds(audited, seed)
    held_out, opinion, suspects = folds.holdout(1), None, SuspectLabels.none()
    table, features = searchable(
        audited.features, _symptoms(audited), ~held_out, audited.examples.groups, time_column
    )
    if isinstance(audited, AuditedNumbers):
        found = find_number_segments(audited, table, held_out)
    else:
        opinion = second_opinion(audited.examples.with_table(table), folds, seed, n_jobs)
        found = find_segments(audited, table, held_out, opinion)
        suspects = suspect_labels(audited, opinion, ~found.blind_rows, seed)
    return Findings(found, features, suspects, remeasured, training_warning(audited, opinion))


def _symptoms(audited: AuditedRows) -> list[Symptom]:
    """What a text's words may go with: mistakes, unexpected ones, or numbers too high or low."""
    even = np.ones(len(audited.wrong))
    if isinstance(audited, AuditedNumbers):
        return [(made, even) for made in (audited.wrong, audited.errors > 0, audited.errors < 0)]
    kinds = audited.mistakes.values() if audited.has_probabilities else ()
    return [(audited.wrong, even), *((own.observed, own.expected) for own in kinds)]


def _earlier_segments(segments: Audit | FilePath | None) -> list[SavedSegment]:
    if isinstance(segments, Audit):
        return list(map(SavedSegment.from_record, segments._segment_records()))
    if isinstance(segments, str | os.PathLike):
        return read_segments(segments)
    if segments is not None:
        raise OptionError(
            f"segments takes an earlier audit or its saved file, not a {type(segments).__name__}."
        )
    return []


def _write(
    result: Audit, model: FilePath | None, segments: FilePath | None, labels: FilePath | None
) -> None:
    if segments is not None:
        result.save_segments(segments)
        notice(f"{segments} holds {counted(len(result.segments), 'segment')}.")
    if labels is not None:
        write_table(result.mislabelled, labels)
        notice(f"{labels} lists {counted(len(result.mislabelled), 'suspect row')}.")
    if model is not None:
        files.save(result.corrected_model, model)
        unchanged = " It changes no prediction." * result._corrector.changes_nothing
        notice(f"The corrected model is in {model}.{unchanged}")
