"""Comparing new rows with those that a model is known on, and their labels if they have any."""

import os
from collections.abc import Collection
from copy import copy
from functools import partial
from typing import Any, Unpack

import numpy as np
from narwhals.dependencies import is_dask_dataframe

from secondguess.core.model import TableModel
from secondguess.external.fitted import as_fitted, version_of
from secondguess.external.given import Given
from secondguess.io.databases.addresses import shown_name
from secondguess.io.datasets import Input, Names, ReadOptions, is_file, reading_beside
from secondguess.io.labels import Labels
from secondguess.io.outputs import FilePath, check_writable
from secondguess.io.served import VERSION, LogFields, is_log
from secondguess.io.writing import write_table
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.errors import OptionError, notice
from secondguess.runtime.options import NONE, whole
from secondguess.runtime.parallel import single_threaded_blas, spawn_seeds
from secondguess.runtime.progress import waiting
from secondguess.workflows.label_coverage import tell_of_matches
from secondguess.workflows.monitor.alarms import parse_accept
from secondguess.workflows.monitor.comparison import LEVEL
from secondguess.workflows.monitor.history import Run, check_history
from secondguess.workflows.monitor.periods import judged, period_key
from secondguess.workflows.monitor.reference import read_tables
from secondguess.workflows.monitor.result import Monitoring
from secondguess.workflows.monitor.sampling import DrawnRows
from secondguess.workflows.monitor.times import periods_of, times_of
from secondguess.workflows.monitor.watch import Watch
from secondguess.workflows.options import (
    check_run_options,
    check_scoring_options,
    check_table_output,
    model_or_predictions,
    opened,
    using,
)

# The part of the chance that labels raise a false alarm which the periods share, if there are any.
_SHARE_OF_PERIODS = 0.2


def monitor(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    reference: Any = None,
    related: Any = None,
    labels: Any = None,
    on: Any = None,
    history: FilePath | None = None,
    period: str | None = None,
    accept: Any = None,
    predicted: str | None = None,
    probabilities: Any = None,
    time: Any = None,
    groups: str | None = None,
    to_label: int | None = None,
    output: FilePath | None = None,
    drop: Names = None,
    positive: Any = None,
    costs: Any = None,
    loss: str | float | None = None,
    scheduler: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Monitoring:
    """Find what has changed in new rows, and whether it matters to the model.

    It needs no labels. If the rows have some, their score and base rate are checked too.

    Parameters
    ----------
    model : fitted model, path or None
        As for ``predict``. None for predictions that were made elsewhere.
    X : frame or path
        The new rows. A file may be larger than memory.
    y : column name or array, optional
        The target of ``reference``, from which the score is estimated. A name is that of the new
        rows' target too, if they or their ``labels`` have one.
    reference : frame or path, optional
        Rows to compare with, best ones that the model was tested on. By default, the profile of
        its training rows that a model of ours carries.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
        One that has gone stale raises the alarm.
    labels, on
        As for ``evaluate``. They need not have arrived yet. A ``reference`` that is a server's
        log gets its labels from them too.
    history : path, optional
        An SQLite file that keeps each run's figures, for the trend. It is made if there is none.
    period : str, optional
        What the history calls these rows. A run replaces the last one of the same name and model.
        By default, the same rows are the same period, named for their dates or their file.
    accept : names or dict, optional
        Columns whose change is known; or "score", a metric, or "base_rate". They raise no alarm.
        A ``history`` remembers each at its present size, and the alarm returns if it grows. To
        set the size, give a column's harm or a figure's value: "age=5%" or ``{"age": 0.05}``.
    predicted, probabilities : column names, optional
        As for ``audit``. Both tables must have these columns.
    time : column name or True, optional
        Give the findings for each period too. True takes the rows' order.
    groups : column name, optional
        Rows that belong together, and so count for less as evidence. By default, as in training.
    to_label : int, optional
        Pick this many rows to label, for ``evaluate`` and ``correct``.
    output : path, optional
        Write the picked rows to a CSV, TSV, Excel or Parquet file.
    drop : column names, optional
        Columns of ``reference`` that given predictions, or an outside model, do not depend on.
    positive, costs, loss
        As for ``evaluate``. They say which score to estimate.
    scheduler : str or distributed.Client, optional
        The Dask cluster on which a Dask frame is sampled. A file is sampled on this machine.
    random_state, n_jobs, reading
        As for ``evaluate``.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    _check_options(time, groups, to_label, output)
    check_scoring_options(None, costs)
    given = model_or_predictions(model, predicted, probabilities, X, reading, loss)
    if isinstance(given, Given) and given.has_arrays:
        raise OptionError(
            "Here predicted and probabilities name columns, which both the reference and the new "
            "rows must have."
        )
    check_table_output(
        "--output",
        output,
        *related_sources(related),
        model,
        X,
        reference,
        labels,
        costs,
        query=reading.get("query"),
    )
    if reference is None and (drop or (y is not None and not isinstance(y, str))):
        raise OptionError("--target and --drop are about the reference rows. Add --reference.")
    _check_history(history, period)
    joined = Labels.of(labels, on, may_be_late=True)
    new, old = _tables(X, y, reference, joined, drop, reading)
    if tables := RelatedTables.of(related, n_jobs):
        new, old = new.changed(related=tables), old and old.changed(related=tables.for_reference())
    of_reading, of_comparing = spawn_seeds(random_state, 2)
    fit = partial(
        as_fitted, opened(given, n_jobs, trusted=trusted), loss=loss, spare=[groups, time], later=X
    )
    with using(scheduler):
        if scheduler is not None and not any(map(is_dask_dataframe, [X, reference])):
            notice(
                "The cluster has nothing to do: only a sample is compared, and it is drawn here."
            )
        known, sample = read_tables(fit, old, new, to_label, np.random.default_rng(of_reading))
    tell_of_matches(joined, with_count=False)  # The result has that.

    target = known.model.target_.name
    column, group_column = (
        new.columns(sample.frame, [x])[0] if isinstance(x, str) else None for x in (time, groups)
    )
    parts = periods_of(sample, column, reading.get("date_order")) if time else {}
    with waiting("Comparing"), single_threaded_blas():
        watch = Watch(
            known,
            sample,
            of_comparing,
            time=column,
            groups=group_column,
            positive=positive,
            costs=costs,
            loss=loss,
            labels=joined,
        )
        wanted = parse_accept(accept, known.table.schema.names, watch.figure_names, target)
        of_periods = _SHARE_OF_PERIODS * bool(parts)
        periods = [watch.period("", np.arange(len(sample.X)), LEVEL, 1 - of_periods)]
        periods += [
            watch.period(name, rows, LEVEL / len(parts), of_periods / len(parts))
            for name, rows in parts.items()
        ]
        picked = watch.pick(to_label, periods[0]) if to_label else None
    if picked is not None and output is not None:
        write_table(picked, output)
    clock = column or known.signature.time_column
    times = None if history is None else times_of(sample, clock, reading.get("date_order"))
    key = period_key(period, watch.table, sample.n_rows, X, times)
    run = Run(key, _version(known.model, sample), target if known.model._saw_training else "")
    periods, memory = judged(periods, wanted, history, run)
    path = None if output is None else shown_name(output)
    return Monitoring(
        periods[0],
        periods[1:],
        len(sample.X),
        known.n_rows,
        known.is_profile,
        known.model._is_numeric,
        memory,
        picked,
        path,
        tuple(tables.warnings if tables else ()),
        run.version or None,
    )


def _tables(
    X: Any, y: Any, reference: Any, labels: Labels | None, drop: Names, reading: ReadOptions
) -> tuple[Input, Input | None]:
    """The new rows and the reference. Options for files go to whichever of the tables is one."""
    if reference is None:
        return Input(X, y, reading, labels=labels), None
    of_frame: Any = {k: x for k, x in reading.items() if k in ("missing", "nominal", "numeric")}
    of_new = of_frame if is_file(reference) and not is_file(X) else reading
    new = Input(X, None, of_new, labels=labels)
    if labels and isinstance(y, str) and labels.has(y):
        new = new.changed(y=y)
    of_old = reading_beside(X, reference, reading) if is_file(reference) else of_frame
    is_logged = labels and is_log(reference) and (y is None or new.target is not None)
    return new, Input(reference, y, of_old, drop, labels=copy(labels) if is_logged else None)


def _version(model: TableModel, sample: DrawnRows) -> str:
    """Of predictions made elsewhere, the last that a log names."""
    column = LogFields.among(sample.frame).columns.get(VERSION)
    logged = [] if column is None else sample.frame[column].dropna().tolist()
    return version_of(model) or str(logged[-1] if logged else "")


def _check_history(history: Any, period: Any) -> None:
    """Before the work begins."""
    if not (period is None or (isinstance(period, str) and period.strip())):
        raise OptionError(f"period must be a name, such as '2024-06', not {period!r}.")
    if history is None:
        if period is not None:
            raise OptionError("--period names these rows in a history. Add --history watch.db.")
        return
    if not isinstance(history, str | os.PathLike) or "://" in str(history):
        raise OptionError("--history takes the path of an SQLite file, such as watch.db.")
    check_writable("--history", history)
    check_history(history)


def _check_options(time: Any, groups: Any, to_label: Any, output: Any) -> None:
    (whole(1) | NONE).check("to_label", to_label)
    if not isinstance(time, str | bool | None):
        raise OptionError("time must name a column, or be True for the rows' order.")
    if not isinstance(groups, str | None):
        raise OptionError("groups must name a column of the new rows.")
    if output is not None and to_label is None:
        raise OptionError("--output is for the rows to label. Add --to-label, such as 200.")
