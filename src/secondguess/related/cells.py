"""A table's cells as the features need them: numbers, instants and keys, in Arrow's arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_datetime64_dtype

from secondguess.io.batches import Reading
from secondguess.io.cells.dates import MANY_ZONES, moves_times
from secondguess.io.feature_plan import SECOND
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.io.typed_cells import conform_given_frame
from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import DataError, without_notices
from secondguess.table.encoding import encode
from secondguess.table.join_keys import key_text, spell_keys
from secondguess.table.schema import Column, Kind, Schema, find_columns
from secondguess.table.split_keys import is_among
from secondguess.table.temporal import zone_name

# Ticks stay this far inside 64 bits, so that a difference of two does too.
_MOST_TICKS = 4e18
_TIMES_TRIED = 100
_MONTH = r"\s*\w{1,9}\W+\w{1,9}\s*"  # As in 2024-03, or March 2024.
# One group, since pandas 2 anchors only the ends of a pattern for Arrow.
_FORMATTED_NUMBER = r"-?(?:[\d.,'’ \xa0\x{202f}]+(?:[eE][-+]\d+)?|\d\.\d+[eE]\d+)"
_WITH_ZONE = r":\d\d.*(?:[Zz]\b|[A-Z]{3}|[+-]\d\d)"


class Labels(NamedTuple):
    """A column as categories. The code of a missing value is -1."""

    codes: Codes
    values: pa.Array

    def to_arrow(self) -> pa.Array:
        return pa.DictionaryArray.from_arrays(self.codes, self.values, mask=self.codes < 0)


class Clock(NamedTuple):
    """How a column's dates were written. ``zone`` is empty if they had none.

    With ``has_many_midnights``, each is a midnight, but not all of one zone.
    """

    zone: str = ""
    has_months: bool = False
    has_many_midnights: bool = False


@dataclass(frozen=True, eq=False)
class Cells:
    """``name`` is for messages. ``written`` names the keys that came as text, of numbers or not."""

    name: str
    table: pa.Table
    conventions: Conventions
    clocks: dict[str, Clock]
    written: frozenset[str]
    _labels: dict[str, Labels] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, readings: Iterable[Reading], keys: Sequence[Any] = ()) -> Self:
        """A reading's ``kept`` columns give dates their exact instants, and keys their spelling."""
        parts, clocks, written, conventions = [], dict[str, Clock](), set(), Conventions()
        for read in readings:
            arrays, conventions = {}, read.conventions
            for label, cells in read.frame.items():
                column, given = str(label), read.kept.get(label)
                if given is not None and cells.dtype.kind == "M":
                    arrays[column], clocks[column] = _as_instants(cells, given, conventions)
                    continue
                if given is not None and is_among(column, keys) and infer_dtype(given) == "string":
                    cells = _with_codes(cells, given)
                    written.add(column)
                arrays[column], zone = _as_arrow(cells)
                if zone is not None:
                    clocks[column] = Clock(zone)
            parts.append(pa.table(arrays))
        table = pa.concat_tables(_with_text_alike(parts), promote_options="permissive")
        return cls(name, table, conventions, clocks, frozenset(written))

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

    def clock(self, name: str) -> Clock:
        return self.clocks.get(self.find([name])[0], Clock())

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

    def has_typed_numbers(self, name: str) -> bool:
        """Whether a key came as numbers, which have lost any plus sign or final zeros."""
        return self.kind(name) == "numeric" and self.find([name])[0] not in self.written

    def spell(self, names: Sequence[str], row: int) -> str:
        """A row's key, for a message."""
        return key_text(self.table.select(self.find(names)).slice(row, 1).to_pandas(), 0)


def _with_text_alike(parts: list[pa.Table]) -> list[pa.Table]:
    """A column is text throughout if it is in any batch, as when later keys have letters."""
    texts = {x.name for part in parts for x in part.schema if x.type == pa.large_string()}

    def schema(part: pa.Table) -> pa.Schema:
        return pa.schema(
            x.with_type(pa.large_string()) if x.name in texts else x for x in part.schema
        )

    return [part.cast(schema(part)) for part in parts]


def _with_codes(cells: pd.Series, texts: pd.Series) -> pd.Series:
    """Keys such as 1E1, +44 and 4.10 as they were written, where the reader made numbers of them.

    Its numbers stand where only a format differs, as in 1,234, 7.0 and 1e+05.
    """
    if cells.dtype.kind not in "iufm":  # Even text may have lost a unit that training found.
        return cells if cells.dtype.kind == "b" else texts.where(cells.notna())
    texts = texts.astype("string[pyarrow]").str.strip()
    is_code = ~texts.str.fullmatch(_FORMATTED_NUMBER).to_numpy(bool, na_value=True)
    if cells.dtype.kind == "f":
        has_lost = (texts.str.endswith("0") & (cells % 1 > 0)) | (cells.abs() >= 2**53)
        is_code |= has_lost.to_numpy(bool, na_value=False)
    if not (is_code := is_code & cells.notna().to_numpy()).any():
        return cells
    numbers = spell_keys(cells.mask(is_code)).to_numpy(zero_copy_only=False)
    return texts.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True).where(is_code, numbers)


def _as_instants(cells: pd.Series, given: pd.Series, found: Conventions) -> tuple[Any, Clock]:
    """``cells`` are the dates that the reader made of those ``given``."""
    clock = found.clocks.get(str(cells.name), "")
    if is_datetime64_dtype(given):  # It has no zone, whatever training had.
        return _as_arrow(given)[0], Clock()
    texts = given.dropna().iloc[:_TIMES_TRIED].astype(str)
    texts = texts[texts.str.contains(r"\d")]
    has_months = bool(len(texts) and texts.str.fullmatch(_MONTH).all())
    if moves_times(clock):
        are_midnights = clock == MANY_ZONES and cells.equals(cells.dt.normalize())
        return _as_arrow(_in_utc(given, found))[0], Clock(clock, has_months, are_midnights)
    array, zone = _as_arrow(cells)
    zone = zone_name(zone or clock or "UTC")
    # The reader has one clock for times in UTC and for those with no zone.
    is_bare = zone == "UTC" and not texts.str.contains(_WITH_ZONE).any()
    return array, Clock("" if is_bare else zone, has_months)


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
