"""Comparing new rows with those that a model is known on, without their labels."""

from collections.abc import Collection
from functools import partial
from typing import Any, Unpack

import numpy as np

from secondguess.external.fitted import as_fitted
from secondguess.external.given import Given
from secondguess.io.datasets import Input, Names, ReadOptions, is_file
from secondguess.io.outputs import FilePath
from secondguess.io.writing import write_table
from secondguess.runtime.errors import OptionError, notice
from secondguess.runtime.options import NONE, whole
from secondguess.runtime.parallel import single_threaded_blas, spawn_seeds
from secondguess.runtime.progress import waiting
from secondguess.table.schema import LabelIndex
from secondguess.workflows.monitor.comparison import LEVEL
from secondguess.workflows.monitor.reference import DrawnRows, read_tables
from secondguess.workflows.monitor.result import Monitoring
from secondguess.workflows.monitor.watch import Watch, periods_of
from secondguess.workflows.options import (
    check_run_options,
    check_scoring_options,
    check_table_output,
    kind_of_predictions,
    model_or_predictions,
    opened,
)


def monitor(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    reference: Any = None,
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
    random_state: int = 0,
    n_jobs: int | None = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Monitoring:
    """Find what has changed in new rows, and whether it matters to the model. It needs no labels.

    Parameters
    ----------
    model : fitted model, path or None
        As for ``predict``. None for predictions that were made elsewhere.
    X : frame or path
        The new rows. A file may be larger than memory.
    y : column name or array, optional
        The target of ``reference``, from which the score is estimated.
    reference : frame or path, optional
        Rows to compare with, best ones that the model was tested on. By default, the profile of
        its training rows that a model of ours carries.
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
    random_state, n_jobs, reading
        As for ``evaluate``.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    _check_options(time, groups, to_label, output)
    check_scoring_options(None, costs, loss)
    kind = partial(kind_of_predictions, reading=reading, loss=loss, class_options=())
    given = model_or_predictions(model, predicted, probabilities, kind)
    if Given(predicted, probabilities, kind).has_arrays:
        raise OptionError(
            "Here predicted and probabilities name columns, which both the reference and the new "
            "rows must have."
        )
    check_table_output("--output", output, model, X, reference, costs)
    if reference is None and (y is not None or drop):
        raise OptionError("--target and --drop are about the reference rows. Add --reference.")
    # Options for files go to whichever of the tables is one.
    of_frame: Any = {
        key: x for key, x in reading.items() if key in ("missing", "nominal", "numeric")
    }
    new = Input(X, None, of_frame if is_file(reference) and not is_file(X) else reading)
    old = None
    if reference is not None:
        old = Input(reference, y, reading if is_file(reference) else of_frame, drop)
    of_reading, of_comparing = spawn_seeds(random_state, 2)
    fit = partial(
        as_fitted, opened(given, n_jobs, trusted=trusted), loss=loss, spare=[groups, time], later=X
    )
    known, sample = read_tables(fit, old, new, to_label, np.random.default_rng(of_reading))
    _mention_labels(sample, known.model.target_.name)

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
        )
        overall = watch.period("", np.arange(len(sample.X)), LEVEL)
        periods = [watch.period(name, rows, LEVEL / len(parts)) for name, rows in parts.items()]
        picked = watch.pick(to_label, overall) if to_label else None
    if picked is not None and output is not None:
        write_table(picked, output)
    path = None if output is None else str(output)
    return Monitoring(
        overall,
        periods,
        len(sample.X),
        known.n_rows,
        known.is_profile,
        known.model._is_numeric,
        picked,
        path,
    )


def _mention_labels(sample: DrawnRows, target: str) -> None:
    at = LabelIndex(list(sample.frame)).find(target)
    if at >= 0 and sample.frame.iloc[:, at].replace("", None).notna().any():
        notice(
            f"The new rows have labels in {target!r}, which monitor does not use. "
            "evaluate gives the true score on them."
        )


def _check_options(time: Any, groups: Any, to_label: Any, output: Any) -> None:
    (whole(1) | NONE).check("to_label", to_label)
    if not isinstance(time, str | bool | None):
        raise OptionError("time must name a column, or be True for the rows' order.")
    if not isinstance(groups, str | None):
        raise OptionError("groups must name a column of the new rows.")
    if output is not None and to_label is None:
        raise OptionError("--output is for the rows to label. Add --to-label, such as 200.")
