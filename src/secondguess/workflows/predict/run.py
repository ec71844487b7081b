"""A model's predictions for new rows, batch by batch."""

import copy
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.evaluation.new_rows import GrossChanges, UnseenValues
from secondguess.external.fitted import as_fitted
from secondguess.external.layout import is_records
from secondguess.io.datasets import Input, Names, ReadOptions, as_names, is_file
from secondguess.io.outputs import FilePath, unused_name
from secondguess.io.writing import write_batches
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.arrays import Floats, Targets, batch_slices
from secondguess.runtime.dask_cluster import current_client, over_batches
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import FLAG
from secondguess.table.frames import is_one_row
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import (
    class_of_interest,
    reference_input,
)
from secondguess.workflows.explain.reasons import (
    ReasonGroups,
    ReasonOptions,
)
from secondguess.workflows.options import (
    check_table_output,
    opened,
    refuse_class_options,
    using,
)
from secondguess.workflows.predict.extras import Extra, make_extras

# Of a Dask partition.
_ROWS_AT_ONCE = 50_000


class EncodedRows(NamedTuple):
    table: Table
    index: pd.Index
    kept: pd.DataFrame | None = None

    def frame(self, columns: dict[str, Any]) -> pd.DataFrame:
        """The kept columns, and then these."""
        if self.kept is None:
            return pd.DataFrame(columns, self.index, copy=False)
        return self.kept.assign(**{unused_name(name, self.kept): x for name, x in columns.items()})


def encoded_batches(
    model: TableModel,
    X: Any,
    keep: Names,
    reading: ReadOptions,
    related: RelatedTables | None = None,
) -> Iterator[EncodedRows]:
    is_in_memory = isinstance(X, pd.DataFrame) or is_one_row(X) or is_records(X)
    if is_in_memory and model.schema_.named and keep is None and not (reading or related):
        table = model._encode(X)
        yield EncodedRows(
            table, X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(table))
        )
        return
    # Classes are not read as dates even if they are, since a placeholder for one is no fault.
    spec = model._signature.for_predicting()
    source = Input(X, None, reading, related=related).streamed()
    for batch in source.batches_like(spec, needs_target=False, keep=keep):
        yield EncodedRows(model._encode(batch.X), batch.kept.index, batch.kept)


def predict(
    model: Any,
    X: Any,
    *,
    related: Any = None,
    keep: Names = None,
    probabilities: bool = False,
    rank: bool = False,
    positive: Any = None,
    reasons: int | None = None,
    reason_groups: ReasonGroups = None,
    not_reasons: Names = None,
    coverage: float | str | None = None,
    abstain: float | str | None = None,
    reference: Any = None,
    samples: int | None = None,
    output: FilePath | None = None,
    scheduler: Any = None,
    n_jobs: int | None = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Any:
    """Give each row its ``prediction``, and for a class its probability as ``confidence``.

    Parameters
    ----------
    model : fitted model or path
        Ours, or another library's estimator, pipeline, search or booster.
    X : frame, path, dict or list of dicts
        Columns are matched by name. A dict is one row. A file is read as the training file was.
        A Dask frame is predicted where its partitions lie.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
    keep : column names, optional
        Columns to copy, such as an ID.
    probabilities : bool
        Add a column ``p(CLASS)`` for each class.
    rank : bool
        Add the positive class's probability, and sort by it from the highest. Numbers are sorted
        by the prediction.
    positive : label, optional
        The class to rank by, and to give reasons for. By default, ``rank`` takes that of training.
    reasons : int, optional
        Add ``reason 1`` and so on: the cells that did most for the prediction, such as
        "contract is Month-to-month". With ``rank`` or ``positive``, those that did most for the
        positive class, or for a higher number, whatever was predicted.
    reason_groups, not_reasons : optional
        As for ``train``. Groups replace the model's own, and ``not_reasons`` add to its own.
    coverage : float, optional
        Add a ``set`` of classes, and its ``set size``. It holds the true class for this share of
        each class's rows. For a number, add ``low`` and ``high``, which hold this share of rows.
    abstain : float, optional
        Add ``abstain``, which marks the rows to pass to a person so that at most this share of
        the rest are wrong.
    reference : frame or path, optional
        Rows to use in place of those that the model keeps. For ``coverage`` and ``abstain`` they
        need their true targets, and must be new to the model.
    samples : int, optional
        As for ``explain``.
    output : path, optional
        Write a CSV, TSV, Excel or Parquet file batch by batch, and return nothing. Or write a
        database's table, as in "shop.db#scores".
    scheduler : str or distributed.Client, optional
        A Dask cluster to predict on: the partitions of a Dask frame, or the batches of a file.
    n_jobs : int, optional
        The number of threads. By default, the model's own.
    reading
        The options of ``read_table``, for a file.
    trusted : list of str
        As for ``load``, if ``model`` is a path.

    Returns
    -------
    pandas.DataFrame
        A row for each row of ``X``, under the same index if it has one.
    """
    FLAG.check("probabilities", probabilities)
    FLAG.check("rank", rank)
    if not callable(output):  # The command gives a function that prints the batches.
        inputs = [model, X, reference, *related_sources(related)]
        check_table_output("--output", output, *inputs, query=reading.get("query"))
    with using(scheduler):
        model, source = as_fitted(
            opened(model, n_jobs, trusted=trusted), Input(X, None, reading), spare=as_names(keep)
        )
        refuse_class_options(model, probabilities=probabilities, positive=positive, abstain=abstain)
        if not model._has_probabilities and (probabilities or rank or coverage or abstain):
            raise OptionError(
                "--probabilities, --rank, --coverage and --abstain need probabilities, and "
                f"{model._name} gives none."
            )
        about = output_of_interest(model, rank, positive, reasons)
        wording = ReasonOptions(reason_groups, not_reasons)
        tables = RelatedTables.of(related, n_jobs)
        given = reference_input(reference, reading, X, tables)
        extras = make_extras(
            model, reasons, coverage, abstain, given, samples, n_jobs, wording, about
        )
        predicting = _Predicting(model, extras, probabilities, about)
        with closing(predicting.frames(source, keep, tables, rank)) as frames:
            if output is not None:
                return output(frames) if callable(output) else write_batches(frames, output)
            if is_file(X) or is_dask_dataframe(X):
                return pd.concat(frames, ignore_index=is_file(X) and not rank)
            (frame,) = frames
            return frame


class _Predicting:
    """Gives each batch's predictions and outputs, and keeps what is to be told at the end."""

    def __init__(
        self, model: TableModel, extras: list[Extra], probabilities: bool, about: int | None
    ) -> None:
        self._model, self._extras, self._shown = model, extras, (probabilities, about)
        self._unseen, self._changes = UnseenValues(model), GrossChanges(model)

    def frames(
        self, source: Input, keep: Names, tables: RelatedTables | None, rank: bool
    ) -> Generator[pd.DataFrame, None, None]:
        if source.is_partitioned and not tables:
            results = self.of_partitions(source, keep)
        else:
            reading = source.arguments["reading"]
            batches = encoded_batches(self._model, source.source, keep, reading, tables)
            results = self.of_batches(batches)
        yield from [_ranked(results, source.is_file)] if rank else (frame for frame, _ in results)
        self.tell()

    def of_batch(self, batch: EncodedRows) -> tuple[pd.DataFrame, Floats]:
        model, table = self._model, batch.table
        self._unseen.add(table)
        self._changes.add(table)
        predictions, outputs = model._predict_with_outputs(table)
        columns = prediction_columns(model, outputs, predictions, *self._shown)
        for extra in self._extras:
            columns |= extra.columns(table, outputs, predictions)
        return batch.frame(columns), outputs[:, self._shown[1] or 0]

    def of_partitions(self, source: Input, keep: Names) -> Iterator[tuple[pd.DataFrame, Floats]]:
        def work(_: int, rows: Input) -> tuple[Any, ...]:
            frame, reading = rows.source, rows.arguments["reading"]
            slices = (frame.iloc[x] for x in batch_slices(len(frame), _ROWS_AT_ONCE))
            return self._apart(
                x for some in slices for x in encoded_batches(self._model, some, keep, reading)
            )

        return self._merged(source.over_partitions(work))

    def of_batches(self, batches: Iterable[EncodedRows]) -> Iterator[tuple[pd.DataFrame, Floats]]:
        if current_client.get() is None:
            return map(self.of_batch, batches)
        return self._merged(over_batches(lambda batch: self._apart([batch]), batches))

    def _apart(self, batches: Iterable[EncodedRows]) -> tuple[Any, ...]:
        """The results, and what there is to tell of these batches alone."""
        extras = list(map(copy.copy, self._extras))
        for extra in extras:
            extra.tally = dict.fromkeys(extra.tally, 0)
        own = _Predicting(self._model, extras, *self._shown)
        results, changes = list(map(own.of_batch, batches)), own._changes
        found = changes.n_rows, changes.stride, changes.cells
        return results, own._unseen.found, found, [extra.tally for extra in extras]

    def _merged(self, parts: Iterable[tuple[Any, ...]]) -> Iterator[tuple[pd.DataFrame, Floats]]:
        for results, unseen, changes, tallies in parts:
            self._unseen.merge(*unseen)
            self._changes.merge(*changes)
            for extra, tally in zip(self._extras, tallies, strict=True):
                extra.tally = {name: x + tally[name] for name, x in extra.tally.items()}
            yield from results

    def tell(self) -> None:
        if self._model._saw_training:
            self._unseen.tell()
        self._changes.tell()
        for extra in self._extras:
            extra.tell()


def _ranked(results: Iterable[tuple[pd.DataFrame, Floats]], renumber: bool) -> pd.DataFrame:
    frames, keys = zip(*results, strict=True)
    whole = pd.concat(frames, ignore_index=renumber)
    return whole.iloc[np.argsort(-np.concatenate(keys), kind="stable")]


def output_of_interest(
    model: TableModel, rank: bool, label: Any, reasons: int | None
) -> int | None:
    """The one that rows are ranked by, and that reasons speak for."""
    if not rank and label is None:
        return None
    if not (rank or reasons):
        raise OptionError(
            "--positive names the class to rank by, or give reasons for. Add --rank or --reasons."
        )
    code = class_of_interest(model, label) if isinstance(model, TableClassifier) else 0
    if code is None:
        raise OptionError("With over two classes, --rank needs its class. Give --positive.")
    return code


def prediction_columns(
    model: TableModel,
    outputs: Floats,
    predictions: Targets,
    probabilities: bool,
    about: int | None,
) -> dict[str, Any]:
    """Rounded, since the last digits depend on how BLAS groups the rows of a batch."""
    if not isinstance(model, TableClassifier):
        return {"prediction": model._rounded(predictions)}
    if not model._has_probabilities:
        return {"prediction": model._labels(predictions)}
    shown = model._class_order() if probabilities else [] if about is None else [about]
    chances = {"confidence": outputs[np.arange(len(predictions)), predictions]}
    chances |= {f"p({model.target_.values[x]})": outputs[:, x] for x in shown}
    return {"prediction": model._labels(predictions)} | {k: x.round(6) for k, x in chances.items()}
