"""A workflow's table, from a frame or a file, with the target split off."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
import pandas as pd

from secondguess.io.batches import Reading, read_batches
from secondguess.io.cells.numbers import narrowed
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import source_name
from secondguess.io.typed_frames import conform_given_frame
from secondguess.io.weight_columns import SAMPLING_WEIGHT, with_sampling_weights, with_weight_column
from secondguess.runtime.errors import DataError, OptionError, counted, notice, suggestion
from secondguess.runtime.python_names import argument_for
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.labels import LabelIndex
from secondguess.table.schema import Column, find_columns
from secondguess.table.split_keys import is_among

Names: TypeAlias = str | Iterable[str] | None
_CHOOSE_ANOTHER = "Choose another with --target."
_ALSO_FOR_FRAMES = ("missing", "nominal", "numeric")


class ReadOptions(TypedDict, total=False):
    """The options of ``read_table``, which every workflow takes."""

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
    """``frame`` has every column that was read; ``kept``, those asked for as they were spelled."""

    X: Any
    y: Any
    weights: Any = None
    conventions: Conventions = field(default_factory=Conventions)
    frame: Any = None
    kept: Any = None

    def spec(self, target: Column) -> Signature:
        """How to read another file of the same table, given its encoded target."""
        return Signature.of(encode(self.X).schema, self.conventions, target)


class Input:
    """``X`` is a frame, an array or a file. ``y`` and ``weights`` are names, values or None."""

    def __init__(
        self, X: Any, y: Any, reading: ReadOptions, drop: Names = None, weights: Any = None
    ) -> None:
        for option in reading.keys() - ReadOptions.__annotations__.keys():
            argument = argument_for(option.replace("_", "-")).removesuffix("=")
            hint = "" if argument == option else f" Write {argument}."
            hint = hint or suggestion(option, [*ReadOptions.__annotations__, "random_state"])
            raise TypeError(f"There is no option {option!r}.{hint}")
        weight, weights = (weights, None) if isinstance(weights, str) else (None, weights)
        self.source, self.is_file = X, is_file(X)
        self.drop = tuple(name for name in as_names(drop) if not is_among(weight, [name]))
        self.target: Any = y if np.isscalar(y) else None
        self._y: Any = None if np.isscalar(y) else y
        self.has_target, self._weights = y is not None, weights
        self._settings = ReadSettings.of(**reading, ignored=self.drop, weight=weight)
        self.name = "X"
        # Known once rows have been read.
        self.has_sampling_weights = False
        if self.is_file:
            self.name = source_name(X)
        elif for_files := [option for option in reading if option not in _ALSO_FOR_FRAMES]:
            raise OptionError(f"{for_files[0]} is for reading a file, but X is not one.")
        self._converts_frame = not self.is_file and any(
            getattr(self._settings, option) for option in _ALSO_FOR_FRAMES
        )

    def read(self, *, needs_target: bool = True) -> Dataset:
        """All rows. If a target is needed and none was given, it is the last column."""
        (dataset,) = self.batches(whole=True, needs_target=needs_target)
        return dataset

    def batches(self, *, whole: bool = False, needs_target: bool = True) -> Iterator[Dataset]:
        is_picked = SAMPLING_WEIGHT in map(str, getattr(self.source, "columns", ()))
        weighs = is_picked or self._settings.weight is not None
        if not (self.is_file or self._converts_frame or self.drop or self._y is None or weighs):
            yield Dataset(self.source, self._y, self._weights, frame=self.source)
            return
        for read in self._readings(self._settings, None, whole):
            frame, y = read.frame, self._y
            dropped = self.columns(frame, self.drop)
            named = [] if self.target is None else self.columns(frame, [self.target])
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
            for name in set(read.conventions.utc_offsets).intersection(X):
                X[name] = pd.to_datetime(X[name], utc=True)  # So that new rows may have any zone.
            yield Dataset(X, y, read.weights, read.conventions, frame)

    def read_like(self, spec: Signature, *, needs_target: bool = True) -> Dataset:
        """All rows, read as the training file was, with only the columns that the model takes."""
        (dataset,) = self.batches_like(spec, whole=True, needs_target=needs_target)
        return dataset

    def batches_like(
        self, spec: Signature, *, whole: bool = False, needs_target: bool = True, keep: Names = None
    ) -> Iterator[Dataset]:
        assert spec.target is not None
        if self.drop:
            raise OptionError("A model takes the columns that it was trained on. Leave out --drop.")
        name = spec.target.name if self.target is None else self.target
        truths = "values" if spec.target.kind == "numeric" else "classes"
        spec = replace(spec, target=replace(spec.target, name=str(name)))
        settings = replace(self._settings, nominal=(), numeric=(), keep=as_names(keep))
        for read in self._readings(settings, spec, whole):
            frame, y = read.frame, self._y
            by_name = spec.schema.matches_by_name(list(frame))
            # A series' number may be that of a column too, which is then no target.
            is_taken = name in spec.schema.names if by_name else frame.shape[1] == len(spec.schema)
            is_number = not self.is_file and not any(isinstance(column, str) for column in frame)
            has_target = LabelIndex(list(frame)).find(name) >= 0 and not (is_number and is_taken)
            if y is None and (has_target or needs_target or self.target is not None):
                hint = f" Name the column of true {truths} with --target."
                if is_number and is_taken and self.target is None:
                    raise DataError(f"{self.name} has no column for the target {name!r}.{hint}")
                y = frame[self.columns(frame, [name], hint)[0]]
            X = frame.drop(columns=self.columns(frame, [name])) if has_target else frame
            has_names = spec.schema.named or (by_name and not spec.schema.labelled)
            if has_names and any(isinstance(column, str) for column in frame):
                X = frame[self.columns(frame, spec.schema.names)]
            elif self.is_file and not by_name and X.shape[1] != len(spec.schema):
                raise DataError(
                    f"{self.name} has {counted(X.shape[1], 'column')} besides the target, but the "
                    f"model takes {len(spec.schema)}. It was trained without names, so give those, "
                    "in order."
                )
            yield Dataset(X, y, read.weights, read.conventions, frame, read.kept)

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
        self, settings: ReadSettings, spec: Signature | None, whole: bool
    ) -> Iterator[Reading]:
        for read in self._as_given(settings, spec, whole):
            self.has_sampling_weights = SAMPLING_WEIGHT in read.frame
            is_automatic = self.has_sampling_weights and settings.weight == SAMPLING_WEIGHT
            if settings.weight is not None and not is_automatic:
                read = self._with_weights(read, spec)
            yield with_sampling_weights(read) if self.has_sampling_weights else read

    def _with_weights(self, read: Reading, spec: Signature | None) -> Reading:
        """The column becomes the weights, and stays only if a fitted model takes it."""
        (name,) = self.columns(read.frame, [self._settings.weight])
        if is_among(spec.target.name if spec and spec.target else self.target, [name]):
            raise OptionError(f"{name!r} is the target, so it cannot be --weight too.")
        is_taken = spec is not None and is_among(name, spec.schema.names)
        return with_weight_column(read, name, self.name, stays=is_taken)

    def _as_given(
        self, settings: ReadSettings, spec: Signature | None, whole: bool
    ) -> Iterable[Reading]:
        if self.is_file:
            # Classes or weights that come apart from the file belong to all its rows at once.
            whole = whole or self._y is not None or self._weights is not None
            readings = read_batches(self.source, settings, spec, whole=whole)
            if self._weights is None:
                return readings
            return (replace(reading, weights=self._weights) for reading in readings)
        frame = as_pandas(self.source)
        kept = frame[self.columns(frame, settings.keep)]
        trained = spec.conventions if spec else Conventions()
        if not (
            self._converts_frame or trained.missing or trained.decimal_marks or trained.percentages
        ):
            return [Reading(frame, self._weights, Conventions(), kept)]
        frame, conventions = conform_given_frame(frame, settings, spec)
        return [Reading(frame, self._weights, conventions, kept)]


def is_file(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or callable(getattr(type(X), "read", None))


def as_names(names: Any) -> tuple[Any, ...]:
    """From None, one name or several."""
    return () if names is None else (names,) if np.isscalar(names) else tuple(names)


def _whole_if_possible(classes: pd.Series) -> pd.Series:
    """A missing value among whole numbers makes floats of them, but the class is 1, not 1.0."""
    if classes.dtype.kind == "f" and narrowed(classes.dropna().to_numpy(float)).dtype.kind == "i":
        return classes.astype("Int64")
    return classes
