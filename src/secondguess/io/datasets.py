"""A workflow's table, from a frame or a file, with the target and the weights split off."""

import inspect
import io
import os
import sys
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, cast

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from secondguess.io.batches import Reading, batch_shapes, kept_positions, read_batches
from secondguess.io.cells.numbers import narrowed
from secondguess.io.databases.addresses import find_database
from secondguess.io.labels import Labels
from secondguess.io.served import is_log
from secondguess.io.settings import SAMPLING_WEIGHT, Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import source_name
from secondguess.io.typed_cells import conform_given_frame, conform_target
from secondguess.runtime.arrays import Floats
from secondguess.runtime.dask_cluster import computed, over_batches, over_partitions
from secondguess.runtime.errors import (
    DataError,
    OptionError,
    argument_for,
    counted,
    notice,
    suggestion,
)
from secondguess.table.encoding import as_pandas
from secondguess.table.frames import is_frame
from secondguess.table.schema import LabelIndex, find_columns
from secondguess.table.split_keys import is_among

Result = TypeVar("Result")
Names: TypeAlias = str | Iterable[str] | None
_CHOOSE_ANOTHER = "Choose another with --target."
_ALSO_FOR_FRAMES = ("missing", "nominal", "numeric", "decimal", "date_order")


class ReadOptions(TypedDict, total=False):
    """The options of ``read_table``, which every workflow takes."""

    query: str | os.PathLike[str] | None
    sheet: str | int | None
    encoding: str
    header: bool
    separator: str | None
    missing: Names
    nominal: Names
    numeric: Names
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy"] | None
    quotes: bool | None
    skip_rows: int
    skip_footer: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """``frame`` has every column that was read; ``kept``, those asked for as they were spelled.

    ``signature`` is for a model that learns from these rows, which adds its columns.
    """

    X: Any
    y: Any
    weights: Any = None
    signature: Signature = field(default_factory=Signature)
    frame: Any = None
    kept: Any = None
    # Whether ``y`` came by key, so that the user is told how many rows have one so far.
    is_joined: bool = False


class Joiner(Protocol):
    """Gives rows their features from related tables, as ``RelatedTables`` does."""

    def names_feature(self, name: Any) -> bool: ...

    def joined(
        self,
        read: Callable[[ReadSettings, Signature | None], Iterable[Reading]],
        settings: ReadSettings,
        like: Signature | None,
        name: str,
    ) -> Iterator[Reading]: ...


class Input:
    """``X`` is a frame, an array or a file. ``y`` and ``weights`` are names, values or None.

    A frame's text is read as a file's would be, unless it is wanted ``verbatim``. With ``labels``,
    the target is one of their columns, and has no value in a row that has no label yet. With
    ``related``, rows that are read for a model gain the features that it takes from other tables.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        reading: ReadOptions,
        drop: Names = None,
        weights: Any = None,
        *,
        verbatim: bool = False,
        labels: Labels | None = None,
        related: Joiner | None = None,
    ) -> None:
        for option in reading.keys() - ReadOptions.__annotations__.keys():
            raise _unknown_option(option)
        if is_dask_dataframe(X):
            X, y = _with_series(X, y, "target")
        self.arguments = {"X": X, "y": y, "reading": reading, "drop": drop, "weights": weights}
        self.labels, self.related = labels, related
        if labels is not None:
            if not (y is None or np.isscalar(y)):
                raise OptionError("With labels, y can only name their column of true values.")
            reading = _shared_with_labels(X, labels, reading)
        weight, weights = (weights, None) if isinstance(weights, str) else (None, weights)
        self.source, self.is_file = X, is_file(X)
        self.drop = tuple(name for name in as_names(drop) if not is_among(weight, [name]))
        self.target: Any = y if np.isscalar(y) else None
        self._y: Any = None if np.isscalar(y) else y
        self.has_target, self._weights = y is not None or labels is not None, weights
        self._settings = ReadSettings.of(
            **reading, ignored=self.drop, weight=weight, target=self.target
        )
        self.name, self._verbatim, self._by_partition = "X", verbatim, False
        # Known once rows have been read.
        self.has_sampling_weights = False
        self._weight_column: str | None = None
        if self.is_file:
            self.name = source_name(X)
        elif for_files := [option for option in reading if option not in _ALSO_FOR_FRAMES]:
            source = "database" if for_files[0] == "query" else "file"
            raise OptionError(f"{for_files[0]} is for reading a {source}, but X is not one.")
        self.converts_frame = not self.is_file and any(
            getattr(self._settings, option) for option in _ALSO_FOR_FRAMES
        )

    def changed(self, **arguments: Any) -> "Input":
        """A new one, with these arguments in place of its own."""
        own: dict[str, Any] = {"verbatim": self._verbatim, "labels": self.labels}
        own["related"] = self.related
        return Input(**self.arguments | own | arguments)

    @property
    def is_partitioned(self) -> bool:
        """Whether it is a Dask frame, each of whose partitions is a table like the whole."""
        is_apart = self._y is not None or self._weights is not None
        return is_dask_dataframe(self.source) and not (is_apart or self.labels or self.related)

    def over_partitions(self, work: Callable[[int, "Input"], Result]) -> Iterator[Result]:
        """The work on each partition, with its position, where it lies. In order."""
        bare = self.changed(X=self.source._meta)  # The frame would bring its whole graph.
        return over_partitions(lambda at, rows: work(at, bare.changed(X=rows)), self.source)

    def map_batches(
        self, read: Callable[..., Iterable[Dataset]], work: Callable[[Dataset], Result], whole: bool
    ) -> Iterator[Result]:
        """The work on each batch that ``read`` makes of a table, in order, and on any cluster."""
        if whole or not self.is_partitioned:
            yield from over_batches(work, read(self.streamed(), whole=whole))
            return

        def of_partition(_: int, rows: Input) -> tuple[list[Result], bool]:
            return list(map(work, read(rows))), rows.has_sampling_weights

        for results, is_picked in self.over_partitions(of_partition):
            self.has_sampling_weights = is_picked
            yield from results

    def streamed(self) -> "Input":
        """Itself, from now on with a batch for each partition, if it is a Dask frame."""
        is_apart = self._y is not None or self._weights is not None
        self._by_partition = is_dask_dataframe(self.source) and not is_apart
        return self

    def batch_shapes(self) -> Iterator[tuple[int, int]]:
        """Of a file, with every column that it has."""
        return batch_shapes(self.source, self._settings)

    def read(self, *, needs_target: bool = True, keep_all: bool = False) -> Dataset:
        """All rows. If a target is needed and none was given, it is the last column."""
        (dataset,) = self.batches(whole=True, needs_target=needs_target, keep_all=keep_all)
        return dataset

    def batches(
        self, *, whole: bool = False, needs_target: bool = True, keep_all: bool = False
    ) -> Iterator[Dataset]:
        source, settings = self.source, replace(self._settings, keep_all=keep_all)
        is_plain = not (self.is_file or is_frame(source) or self.converts_frame or self.drop)
        if is_plain and self._y is not None and settings.weight is None and not self.related:
            yield Dataset(source, self._y, self._weights, frame=source)
            return
        if takes_last := needs_target and not self.has_target:
            settings = replace(settings, target=-1)
        for read in self._readings(settings, None, whole, takes_last):
            frame, y = read.frame, conform_target(self._y, read.conventions, None, settings)
            own = [x for x in self.drop if not (self.related and self.related.names_feature(x))]
            dropped = self.columns(frame, own)
            target = self.labels.column(self.target) if self.labels else self.target
            named = [] if target is None else self.columns(frame, [target])
            if named and named[0] in dropped:
                raise OptionError(f"{named[0]!r} is the target, so it cannot be dropped.")
            X = frame.drop(columns=dropped)
            if needs_target and y is None:
                if X.shape[1] < 2:
                    raise DataError(
                        f"{self.name} needs a target and at least one other column, but has "
                        f"{list(X)}. "
                        + ("Drop fewer." if dropped else "If that is misread, give --separator.")
                    )
                if not named:
                    named = list(X)[-1:]
                    notice(f"The target is the last column, {named[0]!r}. {_CHOOSE_ANOTHER}")
            y = _whole_if_possible(frame[named[0]]) if named else y
            X = X.drop(columns=named)
            signature = Signature(
                conventions=read.conventions,
                left_out=tuple(map(str, dropped)),
                weight_column=self._weight_column,
                verbatim=self._verbatim,
            )
            yield Dataset(X, y, read.weights, signature, frame, read.kept, bool(self.labels))

    def read_like(
        self, signature: Signature, *, needs_target: bool = True, others: Names | bool = False
    ) -> Dataset:
        """All rows, read as the training file was, with only the columns that the model takes.

        The model's column of weights gives the weights, if the table has it and none were given.
        Its time column, and any ``others``, are read afresh into ``frame``. True adds to ``X`` all
        further columns but those that are left out, and their spelling to the signature.
        """
        (dataset,) = self.batches_like(
            signature, whole=True, needs_target=needs_target, others=others
        )
        return dataset

    def batches_like(
        self,
        signature: Signature,
        *,
        whole: bool = False,
        needs_target: bool = True,
        keep: Names = None,
        others: Names | bool = False,
    ) -> Iterator[Dataset]:
        assert signature.target is not None
        if self.drop and others is not True:
            raise OptionError("A model takes the columns that it was trained on. Leave out --drop.")
        name = signature.target.name if self.target is None else self.target
        truths = "values" if signature.target.kind == "numeric" else "classes"
        like = replace(signature, target=replace(signature.target, name=str(name)))
        schema, settings = like.schema, replace(self._settings, keep=as_names(keep))
        if others is True:
            settings = replace(settings, others=True, ignored=(*settings.ignored, *like.left_out))
        else:
            wanted = tuple(map(str, as_names(others or None)))
            settings = replace(settings, nominal=(), numeric=(), others=wanted)
        for read in self._readings(settings, like, whole):
            frame, y = read.frame, conform_target(self._y, like.conventions, like.target, settings)
            if like.related:
                like.related.require_features(schema.names, list(frame))
            by_name = schema.matches_by_name(list(frame))
            # A series' number may be that of a column too, which is then no target.
            is_taken = name in schema.names if by_name else frame.shape[1] == len(schema)
            is_number = not self.is_file and not any(isinstance(column, str) for column in frame)
            has_target = LabelIndex(list(frame)).find(name) >= 0 and not (is_number and is_taken)
            if y is None and (has_target or needs_target or self.target is not None):
                hint = f" Name the column of true {truths} with --target."
                if is_number and is_taken and self.target is None:
                    raise DataError(f"{self.name} has no column for the target {name!r}.{hint}")
                y = frame[self.columns(frame, [name], hint)[0]]
            X = rest = frame.drop(columns=self.columns(frame, [name])) if has_target else frame
            has_names = schema.named or (by_name and not schema.labelled)
            if has_names and any(isinstance(column, str) for column in frame):
                X = frame[self.columns(frame, schema.names)]
            elif self.is_file and not by_name and X.shape[1] != len(schema):
                raise DataError(
                    f"{self.name} has {counted(X.shape[1], 'column')} besides the target, but the "
                    f"model takes {len(schema)}. It was trained without names, so give those, "
                    "in order."
                )
            found = replace(signature, weight_column=self._weight_column or like.weight_column)
            if others is True:
                dropped = map(str, self.columns(frame, self.drop))
                found = replace(found, left_out=tuple(dict.fromkeys([*like.left_out, *dropped])))
                unused = LabelIndex([*found.left_out, like.group_column, like.weight_column])
                new = [x for x in rest if x not in X and unused.find(x) < 0]
                X = pd.concat([X, rest[new]], axis=1) if new else X
                found = found.extended(list(map(str, new)), read.conventions)
            yield Dataset(X, y, read.weights, found, frame, read.kept, bool(self.labels))

    def columns(self, frame: pd.DataFrame, wanted: Sequence[Hashable], hint: str = "") -> list[Any]:
        """The table's own spelling of each wanted name."""
        names = list(frame.columns)
        try:
            return [names[position] for position in find_columns(wanted, names)]
        except DataError as error:
            if any(str(name).split(",")[0].strip() in wanted for name in names if "," in str(name)):
                hint += """ In a list, a name with a comma needs double quotes, as in '"a, b"'."""
            raise DataError(f"{self.name}: {error}{hint}") from None

    def _readings(
        self, settings: ReadSettings, like: Signature | None, whole: bool, takes_last: bool = False
    ) -> Iterator[Reading]:
        is_given = settings.weight is not None or self._weights is not None
        if like and not is_given:
            settings = replace(settings, weight=like.weight_column)
        for read in self._labelled(settings, like, whole, takes_last):
            self.has_sampling_weights = SAMPLING_WEIGHT in read.frame
            is_automatic = self.has_sampling_weights and settings.weight == SAMPLING_WEIGHT
            is_there = is_given or is_among(settings.weight, list(read.frame))
            if settings.weight is not None and is_there and not is_automatic:
                (name,) = self.columns(read.frame, [settings.weight])
                if not (is_given or self._weight_column):
                    notice(f"As in training, rows are weighted by {name!r}.")
                read, self._weight_column = self._with_weights(read, name, like), str(name)
            yield _with_sampling_weights(read) if self.has_sampling_weights else read

    def _with_weights(self, read: Reading, name: Hashable, like: Signature | None) -> Reading:
        """The column becomes the weights, and stays only if a fitted model takes it."""
        if is_among(like.target.name if like and like.target else self.target, [name]):
            raise OptionError(f"{name!r} is the target, so it cannot be --weight too.")
        is_taken = like is not None and is_among(name, like.schema.names)
        return _with_weight_column(read, name, self.name, stays=is_taken)

    def _labelled(
        self, settings: ReadSettings, like: Signature | None, whole: bool, takes_last: bool
    ) -> Iterable[Reading]:
        if (labels := self.labels) is None:
            return self._as_given(settings, like, whole, takes_last)
        column = labels.column(self.target, like.target.name if like and like.target else None)
        readings = self._as_given(replace(settings, keys=tuple(labels.on)), like, whole, False)
        return labels.joined(readings, column, like, self.name)

    def _as_given(
        self, settings: ReadSettings, like: Signature | None, whole: bool, takes_last: bool
    ) -> Iterable[Reading]:
        def read(settings: ReadSettings, like: Signature | None) -> Iterable[Reading]:
            return self._own_rows(settings, like, whole, takes_last)

        if self.related is None:
            return read(settings, like)
        return self.related.joined(read, settings, like, self.name)

    def _own_rows(
        self, settings: ReadSettings, like: Signature | None, whole: bool, takes_last: bool
    ) -> Iterable[Reading]:
        if self.is_file:
            # Classes or weights that come apart from the file belong to all its rows at once.
            whole = whole or self._y is not None or self._weights is not None
            readings = read_batches(self.source, settings, like, whole=whole)
            if self._weights is None:
                return readings
            return (replace(reading, weights=self._weights) for reading in readings)
        if self._by_partition and not whole:
            frames = (computed(rows) for rows in self.source.to_delayed())
            return (self._of_frame(x, settings, like, takes_last) for x in frames if len(x))
        return [self._of_frame(self.source, settings, like, takes_last)]

    def _of_frame(
        self, X: Any, settings: ReadSettings, like: Signature | None, takes_last: bool
    ) -> Reading:
        frame, conventions = as_pandas(X), Conventions()
        self.columns(frame, settings.keep)  # Its error names the table.
        kept = frame.iloc[:, kept_positions(list(frame), settings)]
        if self.converts_frame or not (like.verbatim if like else self._verbatim):
            unused = [*self.drop, settings.weight, SAMPLING_WEIGHT]
            last = [x for x in frame if takes_last and not is_among(x, unused)][-1:]
            frame, conventions = conform_given_frame(frame, settings, like, *last or [self.target])
        return Reading(frame, self._weights, conventions, kept)


def _unknown_option(option: str) -> TypeError:
    """A hint names only what the workflow takes: the nearest caller that has ``**reading``."""
    callers = (inspect.getargs(frame.f_code) for frame, _ in traceback.walk_stack(None))
    own = next((x.args for x in callers if x.varkw == "reading"), [])
    known = [*ReadOptions.__annotations__, *own]
    argument = argument_for(option.replace("_", "-")).removesuffix("=")
    hint = f" Write {argument}." if argument.partition("=")[0] in known else ""
    return TypeError(f"There is no option {option!r}.{hint or suggestion(option, known)}")


def _with_series(X: Any, y: Any, unnamed: str) -> tuple[Any, Any]:
    """A Dask series that lines up with the Dask frame becomes its column, and is then a name."""
    if getattr(y, "ndim", 0) != 1 or getattr(y, "divisions", None) != X.divisions:
        return X, y
    if not isinstance(name := y.name or unnamed, str) or name in X.columns:
        return X, y
    return X.assign(**{name: y}), name


def is_file(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or callable(getattr(type(X), "read", None))


def reading_beside(X: Any, second: Any, reading: ReadOptions) -> ReadOptions:
    """The options for a second table's file. ``X``'s query is also that of another database."""
    first, database = find_database(X), find_database(second)
    if reading.get("query") is None or not first:
        return reading
    if not database or database.table:
        return {**reading, "query": None}
    if first.is_same(database):
        raise OptionError(
            "--query would give the same rows twice. Put the second table's name, or its .sql "
            f"file, after its address, as in {database.name}#may."
        )
    return reading


def _shared_with_labels(X: Any, labels: Labels, reading: ReadOptions) -> ReadOptions:
    """Gives the labels their options, and returns those of the rows.

    The layout of a file is that of the labels only if the rows need none, as a frame or a log.
    """
    options: dict[str, Any] = dict(reading)
    own = {key: x for key, x in options.items() if key in _ALSO_FOR_FRAMES}
    if labels.is_file and (not is_file(X) or is_log(X)):
        labels.reading = options
    else:
        labels.reading = own | {"encoding": options.get("encoding", "utf-8")}
        is_theirs = find_database(labels.source) and not find_database(X)
        if is_theirs and options.get("query") is not None:
            labels.reading["query"] = options.pop("query")
        own = options
    for kind in {"nominal", "numeric"} & own.keys():
        labels.reading = labels.reading | {kind: as_names(own[kind])}
        own = own | {kind: [name for name in as_names(own[kind]) if not labels.has(name)]}
    return cast(ReadOptions, own)


def as_names(names: Any) -> tuple[Any, ...]:
    """From None, one name or several."""
    return () if names is None else (names,) if np.isscalar(names) else tuple(names)


def _whole_if_possible(classes: pd.Series) -> pd.Series:
    """A missing value among whole numbers makes floats of them, but the class is 1, not 1.0."""
    if classes.dtype.kind == "f" and narrowed(classes.dropna().to_numpy(float)).dtype.kind == "i":
        return classes.astype("Int64")
    return classes


class _Piped(io.BytesIO):
    """What a pipe or an open file held, since that can be read only once."""


def kept_in_memory(table: Input) -> Input:
    """Each call gives a copy that starts from the first row."""
    source = table.source
    if isinstance(source, _Piped):
        content = source.getvalue()
    elif not table.is_file:
        return table
    elif hasattr(source, "read") or source == "-":
        content = (sys.stdin.buffer if source == "-" else source).read()
    elif Path(source).is_fifo():
        content = Path(source).read_bytes()
    else:
        return table
    copy = _Piped(content.encode() if isinstance(content, str) else content)
    copy.name = table.name
    return table.changed(X=copy)


def _with_weight_column(read: Reading, name: Hashable, file: str, *, stays: bool) -> Reading:
    """The column becomes the rows' weights, times any that they had."""
    weights = _numbers(read.frame[name])
    if not (weights >= 0).all():
        raise DataError(
            f"{file}: {name!r} holds the row weights, so every row needs a number there "
            "that is not negative."
        )
    return _weighted(read, weights, [] if stays else [name])


def _with_sampling_weights(read: Reading) -> Reading:
    """As ``_with_weight_column``. This column is never a feature."""
    cells = read.frame[SAMPLING_WEIGHT]
    # A spreadsheet may have saved them again with decimal commas.
    weights = _numbers(cells.astype(str).str.replace(",", "."))
    if not (weights > 0).all():
        raise DataError(
            f"{SAMPLING_WEIGHT!r} must hold a positive number in every row, as monitor wrote it. "
            "Restore it, or leave out the rows that were not picked."
        )
    return _weighted(read, weights, [SAMPLING_WEIGHT])


def _numbers(cells: pd.Series) -> Floats:
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)


def _weighted(read: Reading, weights: Floats, dropped: list[Hashable]) -> Reading:
    if read.weights is not None:
        weights = weights * np.asarray(read.weights)
    return replace(read, frame=read.frame.drop(columns=dropped), weights=weights)
