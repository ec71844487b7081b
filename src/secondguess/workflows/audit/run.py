"""Auditing a fitted model, or predictions made elsewhere."""

import warnings
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.evaluation.models import as_model
from secondguess.io.datasets import Dataset, Input, Names, ReadOptions, is_file, read_spec
from secondguess.io.outputs import FilePath, check_output
from secondguess.io.settings import Conventions
from secondguess.io.writing import table_suffix, write_table
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.storage import files
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, Drop, GroupRare
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.audit.correcting import correct, usual_rectifier
from secondguess.workflows.audit.doubts import doubted_rows, is_too_good, second_opinion
from secondguess.workflows.audit.result import Audit, Findings
from secondguess.workflows.audit.segments import find_segments, hold_out
from secondguess.workflows.audit.subject import Subject, given_subject, model_subject
from secondguess.workflows.options import (
    check_run_options,
    fitted_classifier,
)

MIN_ROWS = 10


def audit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    predicted: Any = None,
    probabilities: Any = None,
    rectifier: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    drop: Names = None,
    save: FilePath | None = None,
    mislabelled: FilePath | None = None,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Find where a model is wrong, what a rectifier would fix, and which labels to doubt.

    Parameters
    ----------
    model : fitted classifier, path or None
        Ours or any scikit-learn classifier. None for predictions that were made elsewhere.
    X, y, drop, reading
        As for ``train``, but rows that the model was not trained on. A file's are numbered from 1.
    predicted : column name or array, optional
        Each row's predicted class.
    probabilities : list of column names, dict, frame or array, optional
        A column for each class; for one class it may be left out. Columns are named for their
        classes, as in ``p(yes)`` or ``prob_yes``, or a dict maps classes to names in ``X``.
        A plain array has the classes in sorted order, as ``predict_proba`` gives them.
    rectifier : model text or classifier, optional
        By default, a C4.5 tree of limited size.
    random_state : int
        The seed of the held-out rows and the folds.
    n_jobs : int, optional
        The number of threads; -1 for all cores. It changes no result.
    save, mislabelled : path, optional
        Where to write the corrected model, and the table of doubted rows.
    """
    check_run_options(random_state, n_jobs)
    if (model is None) == (predicted is None and probabilities is None):
        raise OptionError("Audit either a model, or predictions: predicted, probabilities or both.")
    rectifier = None if rectifier is None else as_model(rectifier, random_state)
    for flag, path in {"--save": save, "--mislabelled": mislabelled}.items():
        if path is not None:
            check_output(flag, path, model, X)
    if mislabelled is not None:
        table_suffix(mislabelled)
    model = fitted_classifier(model, n_jobs) if is_file(model) else model
    data = _read(model, Input(X, y, reading, drop))
    X = data.X
    if model is None:
        subject = given_subject(X, data.y, predicted, probabilities)
    else:
        subject = model_subject(model, X, data.y)
    n_rows = len(subject.rows)
    if n_rows < MIN_ROWS:
        raise DataError(f"An audit needs {MIN_ROWS} rows or more, not {counted(n_rows, 'row')}.")

    wrong = subject.answers != subject.examples.y
    held_out = hold_out(wrong, random_state)
    table, dropped = _searchable(subject.table, wrong, ~held_out)
    segments = find_segments(table, wrong, held_out)
    opinion = second_opinion(subject.examples.with_table(table), random_state, n_jobs)
    warning = _training_warning(subject, opinion) if model is not None else None
    if warning:
        warnings.warn(warning, stacklevel=2)
    rectifier = usual_rectifier(n_rows) if rectifier is None else rectifier
    corrected = correct(subject, rectifier, random_state, n_jobs)

    index = X.index[subject.rows] if isinstance(X, pd.DataFrame) else pd.Index(subject.rows)
    findings = Findings(segments, *doubted_rows(subject, opinion), warning)
    found = Audit(subject, findings, corrected, index, _identifier(X, subject, dropped))
    corrected.conventions_ = data.conventions
    if getattr(model, "conventions_", Conventions()) != Conventions():
        corrected.conventions_ = model.conventions_
    if save is not None:
        files.save(corrected, save)
        unchanged = " It changes no answer." if corrected.rectifier_ is None else ""
        notice(f"The corrected model is in {save}.{unchanged}")
    if mislabelled is not None:
        write_table(found.mislabelled, mislabelled)
        notice(f"{mislabelled} lists {counted(len(found.mislabelled), 'doubted row')}.")
    return found


def _read(model: Any, table: Input) -> Dataset:
    if not isinstance(model, TableClassifier) or not hasattr(model, "target_"):
        data = table.read()
    elif table.is_file:
        data = table.read_like(read_spec(model))
        if model.schema_.named:  # With the identifiers of training, which name the doubted rows.
            names = [name for name in data.frame if name in data.X or name in model.schema_.names]
            data = replace(data, X=data.frame[names])
    else:
        data = table.read() if table.has_target else table.read_like(read_spec(model))
    if data.weights is not None:
        notice("An audit counts each row once, so the file's row weights are not used.")
    if table.is_file:
        data = replace(data, X=data.X.set_axis(pd.RangeIndex(1, len(data.X) + 1)))
    return data


def _searchable(table: Table, wrong: Mask, searched: Mask) -> tuple[Table, list[str]]:
    """Without identifiers, and with the parts of dates and the words of text; and the dropped.

    Words are chosen by the errors, so by those of the searched rows alone.
    """
    verdict = Column("verdict", "nominal", ("right", "wrong"))
    verdicts = Examples(table, verdict, wrong.astype(np.int32), np.ones(len(table)))
    steps = TablePreparer(max_words=20)._fit_encoded(verdicts.take(searched)).steps_
    derived = [
        pair
        for column, step, cells in zip(table.schema, steps, table.cells.T, strict=True)
        # A segment has to name its values: nobody else knows which of them count as rare.
        for pair in (KEEP if isinstance(step, GroupRare) else step).apply(column, cells)
    ]
    columns, cells = zip(*derived, strict=True)
    dropped = [table.schema[at].name for at, step in enumerate(steps) if isinstance(step, Drop)]
    return Table(replace(table.schema, columns=columns), np.column_stack(cells)), dropped


def _identifier(X: Any, subject: Subject, dropped: list[str]) -> pd.Series | None:
    """The first column that played no part, and has another word or whole number in each row."""
    if not isinstance(X, pd.DataFrame) or not subject.table.schema.named:
        return None
    used = set(subject.examples.table.schema.names) - set(dropped)
    unused = (column for name, column in X.items() if str(name) not in used)
    found = (c for c in unused if c.is_unique and (c.dtype.kind != "f" or (c % 1 == 0).all()))
    return next((column.iloc[subject.rows] for column in found), None)


def _training_warning(subject: Subject, opinion: Floats) -> str | None:
    remedy = "Audit it on rows that it has not seen, or its errors stay hidden."
    if subject.trained_share:
        return f"The model was trained on about {subject.trained_share:.0%} of these rows. {remedy}"
    if subject.trained_share is None and is_too_good(subject, opinion):
        return (
            "The model may have been trained on these rows: it makes far fewer errors than a "
            f"forest does out of fold. {remedy}"
        )
    return None
