"""The features that a model takes from related tables, for rows or as SQL."""

from collections.abc import Collection
from typing import Any, Unpack

import pandas as pd

from secondguess.io.datasets import Input, ReadOptions, is_file
from secondguess.io.feature_plan import FeaturePlan
from secondguess.io.outputs import FilePath, check_output
from secondguess.io.signature import Signature
from secondguess.io.writing import write_batches
from secondguess.related.script import script
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import OptionError, listing
from secondguess.runtime.options import FLAG
from secondguess.workflows.options import check_run_options, check_table_output, fitted_model


def features(
    model: Any,
    X: Any = None,
    *,
    related: Any = None,
    sql: bool = False,
    output: FilePath | None = None,
    n_jobs: int | None = -1,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Any:
    """Add to rows the features that a model takes from related tables, or give their SQL.

    Such rows need no related table, so they suit the server, ONNX and the model's own ``predict``.

    Parameters
    ----------
    model : fitted model or path
    X : frame, path, dict or list of dicts
        Rows with their keys, and the time of each prediction.
    related : dict or path
        The related tables of training, as they are now. See ``Related``.
    sql : bool
        Give one statement for DuckDB, which needs no ``X`` or ``related`` here. It reads the main
        table as ``rows``, and each related table by its name.
    output : path, optional
        Write the table as ``predict`` does, or the statement, and return nothing.
    n_jobs : int, optional
        The number of threads, which changes no result.
    reading
        The options of ``read_table``, for a file.
    trusted : list of str
        As for ``load``, if ``model`` is a path.

    Returns
    -------
    pandas.DataFrame, or str
        The columns of ``X`` and then the features, under the same index if it has one.
    """
    FLAG.check("sql", sql)
    check_run_options(n_jobs=n_jobs)
    if sql == (X is not None) or (sql and related):
        raise OptionError("Give either rows and their --related tables, or --sql.")
    if not sql:
        inputs = [model, X, *related_sources(related)]
        check_table_output("--output", output, *inputs, query=reading.get("query"))
    elif output is not None:
        check_output("--output", output, model)
    signature = fitted_model(model, trusted=trusted)._signature
    plan = _plan_of(signature)
    if sql:
        if output is None:
            return script(plan)
        with replacing(output) as file:
            file.write(script(plan).encode())
        return None
    if (tables := RelatedTables.of(related, n_jobs)) is None:
        names = dict.fromkeys(link.route[-1] for link in plan.links)
        raise OptionError(f"The features come from {listing(names)}. Give each with --related.")
    rows = Input(X, None, reading, related=tables)
    frames = (x.frame for x in rows.batches_like(signature.for_predicting(), needs_target=False))
    if output is None:
        return pd.concat(frames, ignore_index=is_file(X))
    write_batches(frames, output)
    return None


def _plan_of(signature: Signature) -> FeaturePlan:
    plan = signature.related and signature.related.only(signature.schema.names)
    if not (plan and plan.features):
        raise OptionError("The model takes no feature from related tables. Train with --related.")
    return plan
