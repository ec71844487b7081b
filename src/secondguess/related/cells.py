"""A table's cells as the features need them: numbers, instants and keys, in Arrow's arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_datetime64_dtype

from secondguess.io.batches import Reading
from secondguess.io.cells.dates import moves_times
from secondguess.io.feature_plan import SECOND
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.io.typed_cells import conform_given_frame
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import DataError, without_notices
from secondguess.table.encoding import encode
from secondguess.table.join_keys import spell_keys
from secondguess.table.schema import Column, Kind, Schema, find_columns
from secondguess.table.temporal import zone_name

Zone = Literal["none", "UTC", "other"]
# Ticks stay this far inside 64 bits, so that a difference of two does too.
_MOST_TICKS = 4e18
_TIMES_TRIED = 100
_MONTH = r"\s*\w{1,9}\W+\w{1,9}\s*"  # As in 2024-03, or March 2024.
_WITH_ZONE = r":\d\d.*(?:[Zz]\b|[A-Z]{3}|[+-]\d\d)"


class Labels(NamedTuple):
    """A column as categories. The code of a missing value is -1."""

    codes: Codes
    values: pa.Array

    def to_arrow(self) -> pa.Array:
        return pa.DictionaryArray.from_arrays(self.codes, self.values, mask=self.codes < 0)


@dataclass(frozen=True, eq=False)
class Cells:
    """``name`` is for messages. ``zones`` says which kind of zone each column of dates had.

    ``months`` names the times that were given without their days.
    """

    name: str
    table: pa.Table
    conventions: Conventions
    zones: dict[str, Zone]
    months: frozenset[str] = frozenset()
    _labels: dict[str, Labels] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, readings: Iterable[Reading]) -> Self:
        """Dates that are among a reading's ``kept`` columns become their exact instants."""
        parts, zones, conventions = [], dict[str, Zone](), Conventions()
        months = set()
        for read in readings:
            arrays, conventions = {}, read.conventions
            for label, cells in read.frame.items():
                clock = conventions.clocks.get(column := str(label))
                given = read.kept.get(label)
                if given is not None and is_datetime64_dtype(given):
                    cells, clock = given, None  # It has no zone, whatever training had.
                elif given is not None and moves_times(clock):
                    cells = _in_utc(given, conventions)
                arrays[column], zone = _as_arrow(cells)
                if zone is not None:
                    zones[column] = "other" if moves_times(clock) else _kind_of(zone or clock)
                if zone is not None and given is not None:
                    spelled = given.dropna().iloc[:_TIMES_TRIED].astype(str)
                    spelled = spelled[spelled.str.contains(r"\d")]
                    if len(spelled) and spelled.str.fullmatch(_MONTH).all():
                        months.add(column)
                    # The reader has one clock for times in UTC and for those with no zone.
                    if zones[column] == "UTC" and not spelled.str.contains(_WITH_ZONE).any():
                        zones[column] = "none"
            parts.append(pa.table(arrays))
        table = pa.concat_tables(_with_text_alike(parts), promote_options="permissive")
        return cls(name, table, conventions, zones, frozenset(months))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    def find(self, wanted: Sequence[Any]) -> tuple[str, ...]:
        """The table's own spelling of each name."""
        try:
            return tuple(self.names[at] for at in find_columns(list(map(str, wanted)), self.names))
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None

    def cells(self, name: str) -> pa.ChunkedArray:
        return self.table[self.find([name])[0]]

    def kind(self, name: str) -> Kind | None:
        """None for a column without values."""
        cells = self.cells(name)
        if cells.null_count == len(cells):
            return None
        if pa.types.is_timestamp(cells.type):
            return "date"
        return "nominal" if pa.types.is_large_string(cells.type) else "numeric"

    def schema(self) -> Schema:
        return Schema(tuple(Column(x, kind) for x in self.names if (kind := self.kind(x))))

    def numbers(self, name: str) -> pa.ChunkedArray:
        return self.cells(name).cast(pa.float64(), safe=False)

    def times(self, name: str, is_dated: bool, ticks: int = SECOND) -> pa.ChunkedArray:
        """In ticks. A column of the other kind is refused."""
        cells, kind = self.cells(name), self.kind(name)
        if kind is None or (kind == "date" and is_dated):
            return cells.cast(pa.int64())
        if kind != "numeric" or is_dated:
            held = {"date": "dates", "numeric": "numbers", "nominal": "text"}[kind]
            raise DataError(
                f"{self.name}: the time {name!r} holds {held}, but the main table's times are "
                f"{'dates' if is_dated else 'numbers'}. Give both in one form, such as 2024-12-31."
            )
        scaled = pc.round(pc.multiply(self.numbers(name), float(ticks)))
        if pc.max(pc.abs(scaled)).as_py() > _MOST_TICKS:
            raise DataError(f"{self.name}: the time {name!r} holds numbers too large to be times.")
        is_whole = pa.types.is_integer(cells.type)
        return pc.multiply(cells.cast(pa.int64()), ticks) if is_whole else scaled.cast(pa.int64())

    def labels(self, name: str) -> Labels:
        """Spelled as keys are, so that 7 and "7" are one."""
        if name not in self._labels:
            cells = self.cells(name)
            cells = cells if self.kind(name) else cells.cast(pa.large_string())
            distinct = pc.unique(cells).drop_null()
            spelled = spell_keys(distinct.to_pandas().rename(name)).dictionary_encode()
            codes = spelled.indices.take(pc.index_in(cells, distinct)).fill_null(-1)
            self._labels[name] = Labels(codes.to_numpy(), spelled.dictionary)
        return self._labels[name]

    def spell(self, names: Sequence[str], row: int) -> str:
        """A row's key, for a message."""
        parts = [x.values[x.codes[row]].as_py() for x in map(self.labels, names)]
        return repr(parts[0] if len(parts) == 1 else tuple(parts))


def shared_codes(
    parent: Cells, on: Sequence[str], child: Cells, keys: Sequence[str]
) -> tuple[Codes, Codes]:
    """A code for the key of each row of the two tables, or -1 if any part of it is missing."""
    codes = np.zeros(0, np.int32)
    for left, right in zip(map(parent.labels, on), map(child.labels, keys), strict=True):
        # Keys that only the parent has come after the child's.
        known = pc.index_in(left.values, right.values).fill_null(-1).to_numpy()
        n_values = len(right.values) + len(known)
        known = np.where(known < 0, np.arange(len(right.values), n_values), known)
        part = np.concatenate([np.append(known, -1).astype(np.int32)[left.codes], right.codes])
        if len(codes):
            is_whole = (codes >= 0) & (part >= 0)
            part[is_whole] = pd.factorize((codes.astype(np.int64) * n_values + part)[is_whole])[0]
            part[~is_whole] = -1
        codes = part
    return codes[: len(parent)], codes[len(parent) :]


def _with_text_alike(parts: list[pa.Table]) -> list[pa.Table]:
    """A column is text throughout if it is in any batch, as when later keys have letters."""
    texts = {x.name for part in parts for x in part.schema if x.type == pa.large_string()}

    def schema(part: pa.Table) -> pa.Schema:
        return pa.schema(
            x.with_type(pa.large_string()) if x.name in texts else x for x in part.schema
        )

    return [part.cast(schema(part)) for part in parts]


def _kind_of(zone: str | None) -> Zone:
    return "none" if not zone else "UTC" if zone in ("UTC", "Etc/UTC") else "other"


def _in_utc(spelled: pd.Series, found: Conventions) -> pd.Series:
    """The reader keeps what each clock showed, which is right for an hour but not for an order."""
    name = str(spelled.name)
    like = Signature(Schema((Column(name, "date"),)), replace(found, clocks={name: "UTC"}))
    with without_notices():
        return conform_given_frame(spelled.to_frame(name), None, like)[0][name]


def _as_arrow(cells: pd.Series) -> tuple[Any, str | None]:
    """The array and, if it has dates, their zone."""
    kind = cells.dtype.kind
    if cells.isna().all():
        return pa.nulls(len(cells)), None
    if kind in "iu":
        return pa.array(cells), None
    if isinstance(cells.dtype, pd.StringDtype):
        return pa.array(cells).cast(pa.large_string()), None
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.dtype.kind == "M":
        return _as_arrow(cells.astype(cells.cat.categories.dtype))
    if str(cells.dtype).startswith("datetime64[ns"):  # Rounded as text is, so that ties stay.
        cells = cells.dt.as_unit("us") + (cells.dt.nanosecond >= 500).to_numpy().astype("m8[us]")
    held = infer_dtype(cells)
    if kind in "fmM" or held in ("date", "datetime", "period", "timedelta", "floating"):
        table = encode(cells.to_frame("cells")) if kind != "f" else None
        numbers = cells.to_numpy(float, na_value=np.nan) if table is None else table.cells[:, 0]
        is_missing = ~np.isfinite(numbers)
        if table is None or table.schema[0].kind != "date":
            return pa.array(numbers, mask=is_missing), None
        ticks = np.rint(np.nan_to_num(numbers * SECOND).clip(-_MOST_TICKS, _MOST_TICKS))
        moments = pa.array(ticks.astype(np.int64), pa.timestamp("us"), mask=is_missing)
        return moments, zone_name(table.schema[0].time_zone or None)
    if held in ("integer", "decimal", "mixed-integer-float"):
        numbers = pd.to_numeric(cells, dtype_backend="numpy_nullable")
        if numbers.dtype.kind in "iuf":
            return _as_arrow(numbers)
    return spell_keys(cells), None
