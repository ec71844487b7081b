"""A model's answers for new rows, as a table to hand on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.evaluation.new_rows import UnseenValues
from secondguess.io.datasets import Input, Names, ReadOptions, is_file, read_spec
from secondguess.io.outputs import FilePath, check_output, unused_name
from secondguess.io.writing import table_suffix, write_batches
from secondguess.runtime.options import FLAG
from secondguess.workflows.options import (
    fitted_classifier,
)


def predict(
    model: Any,
    X: Any,
    *,
    keep: Names = None,
    probabilities: bool = False,
    output: FilePath | None = None,
    n_jobs: int | None = None,
    **reading: Unpack[ReadOptions],
) -> Any:
    """Give each row its ``prediction``, and that class's probability as ``confidence``.

    Parameters
    ----------
    model : fitted classifier or path
    X : frame or path
        Columns are matched by name. A file is read as the training file was.
    keep : column names, optional
        Columns to copy, such as an ID.
    probabilities : bool
        Add a column ``p(CLASS)`` for each class.
    output : path, optional
        Write a CSV, TSV, Excel or Parquet file batch by batch, and return nothing.
    n_jobs : int, optional
        The number of threads. By default, the model's own.
    reading
        The options of ``read_table``, for a file.

    Returns
    -------
    pandas.DataFrame
        A row for each row of ``X``, under the same index if it has one.
    """
    if output is not None:
        check_output("--output", output, model, X)
        table_suffix(output)
    frames = predict_batches(
        model, X, keep=keep, probabilities=probabilities, n_jobs=n_jobs, **reading
    )
    if output is None:
        return pd.concat(frames, ignore_index=is_file(X))
    write_batches(frames, output)
    return None


def predict_batches(
    model: Any,
    X: Any,
    *,
    keep: Names,
    probabilities: bool,
    n_jobs: int | None,
    **reading: Unpack[ReadOptions],
) -> Iterator[pd.DataFrame]:
    FLAG.check("probabilities", probabilities)
    model = fitted_classifier(model, n_jobs)
    unseen, order = UnseenValues(model), model._class_order()
    # Classes are not read as dates even if they are, since a placeholder for one is no fault.
    spec = replace(read_spec(model), target=model.target_)
    for batch in Input(X, None, reading).batches_like(spec, needs_target=False, keep=keep):
        kept = batch.kept
        table = model._encode(batch.X)
        unseen.add(table)
        chances = model._proba_encoded(table)
        answers = model._decide(chances)
        columns = {
            "prediction": model._labels(answers),
            "confidence": chances[np.arange(len(answers)), answers],
        }
        if probabilities:
            columns |= {f"p({model.target_.values[x]})": chances[:, x] for x in order}
        yield kept.assign(
            **{unused_name(name, kept): _tidy(name, x) for name, x in columns.items()}
        )
    unseen.tell()


def _tidy(name: str, cells: np.ndarray) -> np.ndarray:
    # The last digits depend on how BLAS groups the rows of a batch.
    return cells if name == "prediction" else cells.round(6)
