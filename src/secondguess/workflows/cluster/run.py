"""Clustering a table as it comes, and what came of it."""

from typing import Any, Unpack

import pandas as pd

from secondguess.io.datasets import Input, Names, ReadOptions
from secondguess.io.outputs import FilePath, unused_name
from secondguess.io.writing import write_table
from secondguess.learners.som.estimator import SelfOrganizingMap
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.table.encoding import as_pandas
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.workflows.cluster.result import Clustering
from secondguess.workflows.options import check_table_output


def cluster(
    X: Any,
    y: Any = None,
    *,
    clusters: int | None = None,
    shape: tuple[int, int] | None = None,
    drop: Names = None,
    output: FilePath | None = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    **reading: Unpack[ReadOptions],
) -> Clustering:
    """Group similar rows on a self-organising map, and describe the groups.

    Parameters
    ----------
    X, drop, random_state, n_jobs, reading
        As for ``train``. Identifiers and constant columns are left out.
    y : column name or array, optional
        Known groups, to hide from the map and compare the clusters with.
    clusters : int, optional
        How many. By default, the clearest number from 2 to 8.
    shape : (int, int), optional
        The map's rows and columns. By default, by the table's size.
    output : path, optional
        Write the table here, with each row's cluster.
    """
    model = SelfOrganizingMap(
        "auto" if clusters is None else clusters,
        shape=shape or "auto",
        random_state=random_state,
        n_jobs=n_jobs,
    )
    model._check_options()
    check_table_output("--output", output, X)
    data = Input(X, y, reading, drop).read(needs_target=False)
    table = as_pandas(data.X)
    if not table.shape[1]:
        raise OptionError("No column is left to cluster by. Drop fewer.")
    known = data.y if data.y is None else pd.Series(data.y, name=getattr(data.y, "name", "y"))
    if known is not None and len(known) != len(table):
        raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(known):,}.")
    preparer = TablePreparer().fit(table)
    used = table.iloc[:, preparer._used_positions()]
    for name, decision in preparer._decisions().items():
        if name not in used:
            notice(decision)
    model.fit(used, sample_weight=data.weights)
    if output is not None:
        frame = as_pandas(data.frame)
        name = unused_name("cluster", frame)
        write_table(frame.assign(**{name: model.labels_}), output)
        notice(f"The table is in {output}, with a last column named {name!r}.")
    return Clustering(model, used, known)
