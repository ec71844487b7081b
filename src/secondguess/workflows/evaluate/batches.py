"""Predicting the rows that can be scored, batch by batch, with their keys."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from secondguess.core.estimators.exposure import exposures_in, find_exposure
from secondguess.core.estimators.profile import Hashes
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.targets import read_target
from secondguess.evaluation.new_rows import TrainedRows, UnseenValues
from secondguess.io.datasets import Dataset, Input
from secondguess.runtime.arrays import Floats, Indices, Targets
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_weights
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import check_key_length, is_among, is_given, is_name
from secondguess.workflows.labelled import predicted_rows, tell_of_unpredicted


@dataclass
class RowCounts:
    """Of the rows that were scored, and of those that could not be."""

    scored: int = 0
    unlabelled: int = 0
    unpredicted: int = 0
    target: str = "the target"

    def merge(self, other: "RowCounts") -> None:
        self.scored += other.scored
        self.unlabelled += other.unlabelled
        self.unpredicted += other.unpredicted
        self.target = other.target

    def tell(self) -> None:
        if self.unpredicted:
            tell_of_unpredicted(self.unpredicted, self.unpredicted + self.scored)
        if not self.scored:
            raise DataError(f"No row has a value for {self.target!r}, so none can be scored.")
        if self.unlabelled:
            notice(f"Left out {counted(self.unlabelled, 'row')} with no value for {self.target!r}.")


class PredictedRows(NamedTuple):
    """Those of a batch that can be scored, and their ``positions`` among all that were read.

    The ``examples`` have no columns. ``keys`` has the values of ``by``, ``groups``, ``time`` and
    ``exposure``, where there are any.
    """

    positions: Indices
    examples: Examples
    predictions: Targets
    outputs: Floats
    keys: dict[str, np.ndarray]


class _Outcome(NamedTuple):
    """All that leaves a worker."""

    n_read: int
    counts: RowCounts
    rows: PredictedRows | None = None
    unseen: tuple[Any, ...] = ()
    hashes: Sequence[Hashes] = ()


class BatchPredictor:
    """``keys`` are the options ``by``, ``groups``, ``time`` and ``exposure``, or some of them.
    Where groups or time are None, the model's own column serves, if the rows have it.

    With ``coverage``, a regressor's outputs are followed by its low and high bounds.
    """

    def __init__(
        self, model: TableModel, keys: dict[str, Any], coverage: float | None = None
    ) -> None:
        self.model, self._coverage, self.trained = model, coverage, TrainedRows(model)
        self._exposure = _other_exposure(model, keys.get("exposure"))
        own = {"groups": model._signature.group_column, "time": model._signature.time_column}
        self._usual = {name: x for name, x in own.items() if x and keys.get(name, False) is None}
        self._given = {name: x for name, x in keys.items() if is_given(x) and name != "exposure"}

    def of_table(self, table: Input) -> Iterator[PredictedRows]:
        names = {option: x for option, x in self._given.items() if is_name(x)}
        read = partial(
            Input.batches_like,
            signature=self.model._signature,
            keep=list(dict.fromkeys(x for option, x in names.items() if option != "time")),
            others=[x for x in (names.get("time"), self._exposure) if x is not None],
        )
        # Values that come apart from the file belong to all its rows at once.
        whole = len(names) < len(self._given)
        # The workers get a copy, without the hashes that this one gathers.
        return self._gathered(table.map_batches(read, copy.copy(self)._of_batch, whole))

    def of_batches(self, batches: Iterable[Dataset]) -> Iterator[PredictedRows]:
        return self._gathered(map(self._of_batch, batches))

    def _of_batch(self, data: Dataset) -> _Outcome:
        model = self.model
        examples, rows, counts = _scorable_rows(model, data)
        if not len(table := examples.table):
            return _Outcome(len(data.y), counts)
        (unseen := UnseenValues(model)).add(table)
        predictions, outputs = model._predict_with_outputs(table)
        if self._coverage and isinstance(model, TableRegressor):
            bounds = model._bounds(model._intervals(), table, predictions, self._coverage)
            outputs = np.column_stack([outputs, bounds])
        keys = self._keys(data, rows)
        if (exposures := self._exposures(data, examples, rows)) is not None:
            keys["exposure"] = exposures
        bare = examples.with_table(table.select([]))
        found = PredictedRows(rows, bare, predictions, outputs, keys)
        return _Outcome(len(data.y), counts, found, unseen.found, model._row_hashes(table))

    def _keys(self, data: Dataset, rows: Indices) -> dict[str, np.ndarray]:
        usual = {name: x for name, x in self._usual.items() if is_among(x, list(data.frame))}
        found = {}
        for option, key in (usual | self._given).items():
            if is_name(key):
                frame = data.frame if option in (*usual, "time") else data.kept
                key = frame.iloc[:, find_columns([key], list(frame))[0]]
            check_key_length(key, len(data.y), option)
            found[option] = np.asarray(key, dtype=object)[rows]
        return found

    def _exposures(self, data: Dataset, examples: Examples, rows: Indices) -> Floats | None:
        if self._exposure is None:
            return exposures_in(examples.table, self.model._exposure_column)
        table = encode(data.frame.iloc[rows, find_columns([self._exposure], list(data.frame))])
        return table.cells[:, find_exposure(examples.with_table(table), table.schema[0].name)]

    def _gathered(self, outcomes: Iterable[_Outcome]) -> Iterator[PredictedRows]:
        """After the last batch, it tells of the rows that were left out, and of unseen values."""
        unseen, counts, start = UnseenValues(self.model), RowCounts(), 0
        self.trained = TrainedRows(self.model)
        for outcome in outcomes:
            counts.merge(outcome.counts)
            if rows := outcome.rows:
                unseen.merge(*outcome.unseen)
                self.trained.hashes.append(list(outcome.hashes))
                yield rows._replace(positions=start + rows.positions)
            start += outcome.n_read
        counts.tell()
        if self.model._saw_training:
            unseen.tell()


def _other_exposure(model: TableModel, exposure: Any) -> Any:
    """The option, unless it names the model's own column."""
    if exposure is None or is_among(exposure, [model._exposure_column]):
        return None
    if not model._is_numeric:
        raise OptionError("--exposure is for a numeric target, but the model predicts classes.")
    if model._exposure_column is not None:
        raise OptionError(f"The model's exposure is {model._exposure_column!r}. Leave it out.")
    return exposure


def _scorable_rows(model: TableModel, data: Dataset) -> tuple[Examples, Indices, RowCounts]:
    """A batch's rows that have a target, a weight and a prediction, and their positions."""
    table = model._encode(data.X)
    labels, codes, is_known = read_target(data.y, model._is_numeric)
    weights = data.weights
    if len(codes) != len(table):
        raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(codes):,}.")
    is_weightless = weights is not None and not np.any(weights)
    weights = np.zeros(len(codes)) if is_weightless else encode_weights(weights, len(codes))
    is_wanted, is_predicted = is_known & (weights > 0), predicted_rows(model, table)
    rows = np.flatnonzero(is_wanted & is_predicted)
    n_unlabelled = 0 if data.is_joined else int((~is_known).sum())
    counts = RowCounts(len(rows), n_unlabelled, int((is_wanted & ~is_predicted).sum()), labels.name)
    return Examples(table, labels, codes, weights).take(rows), rows, counts
