"""A model's answers for new rows, as a table to hand on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.objective import objective_of
from secondguess.core.targets import positive_class
from secondguess.evaluation.new_rows import UnseenValues
from secondguess.io.datasets import Input, Names, ReadOptions, is_file, read_spec
from secondguess.io.outputs import FilePath, check_output, unused_name
from secondguess.io.writing import table_suffix, write_batches
from secondguess.runtime.errors import OptionError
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
    rank: bool = False,
    positive: Any = None,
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
    rank : bool
        Add the positive class's probability, and sort by it from the highest.
    positive : label, optional
        The class to rank by. By default, that of training.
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
        model,
        X,
        keep=keep,
        probabilities=probabilities,
        rank=rank,
        positive=positive,
        n_jobs=n_jobs,
        **reading,
    )
    if output is None:
        return pd.concat(frames, ignore_index=is_file(X) and not rank)
    write_batches(frames, output)
    return None


def predict_batches(
    model: Any,
    X: Any,
    *,
    keep: Names,
    probabilities: bool,
    rank: bool,
    positive: Any,
    n_jobs: int | None,
    **reading: Unpack[ReadOptions],
) -> Iterator[pd.DataFrame]:
    FLAG.check("probabilities", probabilities)
    FLAG.check("rank", rank)
    model = fitted_classifier(model, n_jobs)
    ranked_by = _class_to_rank_by(model, rank, positive)
    frames, keys = [], []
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
        shown = order if probabilities else [] if ranked_by is None else [ranked_by]
        columns |= {f"p({model.target_.values[x]})": chances[:, x] for x in shown}
        frame = kept.assign(
            **{unused_name(name, kept): _tidy(name, x) for name, x in columns.items()}
        )
        if ranked_by is None:
            yield frame
        else:
            frames.append(frame)
            keys.append(chances[:, ranked_by])
    unseen.tell()
    if frames:
        whole = pd.concat(frames, ignore_index=is_file(X))
        yield whole.iloc[np.argsort(-np.concatenate(keys), kind="stable")]


def _class_to_rank_by(model: TableClassifier, rank: bool, label: Any) -> int | None:
    if not rank:
        if label is not None:
            raise OptionError("--positive names the class to rank by. Add --rank.")
        return None
    code = objective_of(model).positive
    if code is None or label is not None:
        # A plain fit keeps no class sizes. Of two classes, scikit-learn too takes the later.
        classes = model.classes_.tolist()
        label = classes[1] if label is None and len(classes) == 2 else label
        code = positive_class(model.target_, model.seen_classes_.astype(float), label)
    if code is None:
        raise OptionError("With over two classes, --rank needs its class. Give --positive.")
    return code


def _tidy(name: str, cells: np.ndarray) -> np.ndarray:
    # The last digits depend on how BLAS groups the rows of a batch.
    return cells if name == "prediction" else cells.round(6)
