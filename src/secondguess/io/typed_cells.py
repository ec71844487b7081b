"""Reading cells that come with types: those of a frame, a dict, a request or a Parquet file.

Text among them is read by the converter that reads a CSV file. A cell that has a type keeps it.
"""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from secondguess.io.cells.categories import TRUTHS
from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.cells.dates import MANY_ZONES, moves_times, on_clock
from secondguess.io.cells.numbers import are_plain_numbers
from secondguess.io.cells.text_column import SPREADSHEET_ERRORS, Place, TextColumn, shown, spelled
from secondguess.io.column_specs import ColumnSpec, column_specs, trained_spec
from secondguess.io.formats.arrow import decimals_as_numbers
from secondguess.io.settings import Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError
from secondguess.table import temporal
from secondguess.table.columns import BLANKS, MISSING_MARKERS, Factorized, factorize
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import target_array
from secondguess.table.frames import is_frame, series_array
from secondguess.table.schema import Column, LabelIndex, loose_spelling
from secondguess.table.table import Table

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
# Numbers, dates and durations have a digit near their start, and are short.
_MAY_HAVE_TYPE = re.compile(r".{0,24}\d.{0,40}", re.DOTALL)
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d)?)?")
_CELLS_TRIED = 100
_FEW_CLASSES = 20
_WITH_TEXT = ("string", "mixed", "mixed-integer")
# In ``DataFrame.attrs``: what a model of that frame must know to read files like its own.
_SPELLING = "secondguess"
_OF_KIND = {"numeric": "iufm", "date": "M", "duration": "m"}


class CellReader:
    """Reads columns of known kinds, under the user's settings and the conventions of training.

    Rows that are ``unrelated``, as a server's are, never settle how each other are read.
    """

    def __init__(
        self,
        trained: Conventions | None,
        settings: ReadSettings | None = None,
        *,
        unrelated: bool = False,
        verbatim: bool = False,
    ) -> None:
        self._trained, self._settings = trained, settings or ReadSettings()
        self._verbatim = verbatim
        self._unrelated, known = unrelated, trained or Conventions()
        markers = (*known.missing, *self._settings.missing)
        self._markers = frozenset(map(loose_spelling, markers))
        self.marked_numbers, self._dates = _marked_numbers(markers), _marked_dates(markers)
        others = (*known.found_markers, *MISSING_MARKERS, *SPREADSHEET_ERRORS, *TRUTHS)
        self._special = self._markers | set(map(loose_spelling, others))
        self._specs: dict[str, ColumnSpec] = {}
        marks, self._clocks, self._units = known.decimal_marks, known.clocks, known.units
        self._not_plain = {*known.percentages, *(name for name in marks if marks[name] == ",")}

    @classmethod
    def of(cls, signature: Signature, *, unrelated: bool = False) -> Self:
        return cls(signature.conventions, unrelated=unrelated, verbatim=signature.verbatim)

    def __call__(self, columns: Sequence[Column], cells: Sequence[Any]) -> list[Any]:
        """For a model's own columns, each given as an array or as a list of cells."""
        for column in columns:
            if column.name not in self._specs:
                known = trained_spec(column, self._trained or Conventions())
                is_verbatim = self._verbatim and column.holds_text
                self._specs[column.name] = known._replace(kind="verbatim") if is_verbatim else known
        place = (lambda row: "") if self._unrelated else (lambda row: f"X, row {row + 1}")
        return self.read([self._specs[x.name] for x in columns], cells, place)

    def read(
        self,
        expected: Sequence[ColumnSpec],
        cells: Sequence[Any],
        place: Place,
        converter: ColumnConverter | None = None,
    ) -> list[Any]:
        """A list stays a list. An array stays one, or becomes ``Factorized``."""
        read, doubtful = list(cells), {}
        for position, (known, given) in enumerate(zip(expected, cells, strict=True)):
            if known.kind == "verbatim":
                continue
            if isinstance(given, list):
                codes, labels = None, given
                if known.kind == "date" and not (self._dates or self._had_zones(known)):
                    read[position] = labels = list(map(_iso_as_moment, given))
            elif given.dtype.kind in _OF_KIND.get(str(known.kind), ""):
                read[position] = self.typed(given, known.name)
                continue
            else:
                codes, labels = factorize(given)
                read[position] = Factorized(codes, labels)
            if places := [at for at, x in enumerate(labels) if self._needs_reading(x, known)]:
                doubtful[position] = places, list(labels), codes
        if not doubtful:
            return read

        converter = converter or ColumnConverter(
            self._settings, self._trained, None, unrelated=self._unrelated, has_options=False
        )

        def texts(
            known: ColumnSpec, places: list[int], labels: list[Any], codes: Any
        ) -> TextColumn:
            def row_of(at: int) -> str:
                return place(places[at] if codes is None else int((codes == places[at]).argmax()))

            raw = pa.array([_spelled(labels[at]) for at in places], pa.large_string())
            return converter.text(known.name, raw, row_of)

        specs = [expected[position] for position in doubtful]
        columns = [texts(x, *parts) for x, parts in zip(specs, doubtful.values(), strict=True)]
        for position, array in zip(doubtful, converter.read(columns, specs), strict=True):
            places, labels, codes = doubtful[position]
            # pandas 2's tolist crashes on a time with a zone that falls before the year 1.
            is_zoned = isinstance(array.dtype, pd.DatetimeTZDtype)
            found = [array[at] for at in range(len(array))] if is_zoned else array.tolist()
            for at, cell, is_missing in zip(places, found, pd.isna(array), strict=True):
                labels[at] = None if is_missing else cell
            read[position] = labels if codes is None else Factorized.of(codes, labels)
        return read

    def typed(self, array: Any, name: str) -> Any:
        """An array of numbers, dates or durations, without markers and on the clock of training."""
        array = self._without_markers(array)
        if not (getattr(array.dtype, "tz", None) and moves_times(self._clocks.get(name))):
            return array
        local, utc = (np.asarray(x) for x in (array.tz_localize(None), array.tz_convert(None)))
        return on_clock(local, temporal.span_seconds(local - utc), self._clocks[name])

    def _had_zones(self, known: ColumnSpec) -> bool:
        return bool(known.time_zone) or self._clocks.get(known.name, "UTC") != "UTC"

    def _without_markers(self, array: Any) -> Any:
        if array.dtype.kind in "iuf" and self.marked_numbers:
            marked = np.isin(pd.Series(array).to_numpy(float, na_value=np.nan), self.marked_numbers)
        elif array.dtype.kind == "M" and self._dates:
            marked = pd.DatetimeIndex(array).tz_localize(None).isin(self._dates)
        else:
            return array
        return series_array(pd.Series(array).mask(marked)) if marked.any() else array

    def _needs_reading(self, cell: Any, known: ColumnSpec) -> bool:
        """False where the converter could change nothing, as it takes longer than a prediction."""
        if type(cell) is str:
            if known.kind == "nominal":
                if cell in known.codes and not self._settings.missing:
                    return False
                is_spelled = cell[:1] == "'" or known.name in self._units
                return is_spelled or loose_spelling(cell) in self._special
            is_plain = known.kind == "numeric" and known.name not in self._not_plain
            if not (is_plain and not self._settings.decimal and _PLAIN_NUMBER.fullmatch(cell)):
                return True
        elif (
            cell is None
            or cell is pd.NA
            or cell is pd.NaT
            or (type(cell) is float and cell != cell)
        ):
            return False
        elif known.kind == "empty":
            return True
        elif isinstance(cell, Real):
            is_marker = (
                bool(self.marked_numbers)
                and not isinstance(cell, bool)
                and cell in self.marked_numbers
            )
            return cell == cell and (is_marker or known.kind == "date")
        elif isinstance(cell, temporal.MOMENTS):
            if getattr(cell, "tzinfo", None) and moves_times(self._clocks.get(known.name)):
                return True
            return bool(self._dates) and str(cell).removesuffix(" 00:00:00") in self._markers
        return bool(self._markers) and loose_spelling(cell) in self._markers


def conform(
    frame: pd.DataFrame,
    expected: list[ColumnSpec],
    converter: ColumnConverter,
    place: Place,
    untyped: Container[str] = (),
) -> pd.DataFrame:
    """Apply the missing-value markers, and give each column the kind that is expected of it.

    Where none is, text that spells dates or amounts is read as those, as all of an ``untyped``
    column is. The given frame stays as it is.
    """
    reader = CellReader(converter.remembered, converter.settings)
    changed, by_text, by_cell = {}, {}, {}
    for position, ((label, series), known) in enumerate(zip(frame.items(), expected, strict=True)):
        if known.kind == "verbatim":
            continue
        if pa.types.is_decimal(getattr(series.dtype, "pyarrow_dtype", pa.null())):
            changed[position] = series = decimals_as_numbers(series)
        name, kind = str(label), series.dtype.kind
        if kind == "m" or (not known.kind and infer_dtype(series) in ("time", "timedelta")):
            converter.kinds[known.name] = "duration"
        if (
            name in untyped
            or _mixes_zones(series, known)
            or _is_of_other_kind(series, known, converter.is_file)
        ):
            by_text[position] = converter.text(name, _spell(series), place), known
        elif known.kind is None and (cells := _typed_text(series, place, converter)):
            by_text[position] = cells, known._replace(may_stay_text=name not in converter.kinds)
        elif kind in "iufmM":
            given = series_array(series)
            if not known.is_trained and (
                zone := temporal.zone_name(getattr(given.dtype, "tz", None))
            ):
                converter.dates.clocks.setdefault(known.name, zone)
            if (array := reader.typed(given, known.name)) is not given:
                changed[position] = series = pd.Series(array)
            if converter.is_file and kind == "f" and (infinite := np.isinf(series)).any():
                raise DataError(
                    f"{place(infinite.argmax())}: column {shown(name)} holds an infinite number. "
                    "Correct it, or list it in --missing."
                )
        elif known.kind or converter.missing:
            by_cell[position] = known if known.kind else known._replace(kind="nominal")
    if by_text:
        arrays = converter.read(*zip(*by_text.values(), strict=True))
        for position, array in zip(by_text, arrays, strict=True):
            if array is not None:
                changed[position] = pd.Series(array)
            elif converter.missing:
                by_cell[position] = expected[position]._replace(kind="nominal")
    given = [series_array(frame.iloc[:, position]) for position in by_cell]
    read = reader.read(list(by_cell.values()), given, place, converter)
    for position, before, after in zip(by_cell, given, read, strict=True):
        is_text = by_cell[position].kind == "nominal"
        if isinstance(after, Factorized) and (after.is_new or not is_text):
            changed[position] = _as_series(after, before, by_cell[position])
    if changed:
        frame = frame.copy(deep=False)
    for position, series in changed.items():
        frame.isetitem(position, series.array)
    return frame


def conform_given_frame(
    frame: pd.DataFrame, settings: ReadSettings | None, like: Signature | None, target: Any = None
) -> tuple[pd.DataFrame, Conventions]:
    """A user's frame under the read options, or under the conventions of training.

    Text in the ``target`` stays text, so that a model predicts the user's own labels.
    """
    names = [str(name) for name in frame.columns]
    trained, has_options = like.conventions if like else None, settings is not None
    settings = settings or ReadSettings()
    converter = ColumnConverter(settings, trained, None, is_file=False, has_options=has_options)
    position = -1 if target is None else LabelIndex(names).find(str(target))
    if position >= 0:
        converter.kinds[names[position]] = "nominal"
    noted = {} if like else frame.attrs.get(_SPELLING, {})
    if noted:
        _recall_spelling(converter, frame, noted)
    expected = column_specs(names, settings, like, "X")
    frame = conform(frame, expected, converter, lambda row: f"X, row {row + 1}")
    if position >= 0 and expected[position].kind is None:
        frame = _with_decimal_commas(frame, position, converter)
    # One that the user has since put into the frame, as with fillna(-1), is now a value.
    converter.missing += tuple(x for x in noted.get("missing", ()) if not _holds(frame, x))
    return frame, converter.conventions(names, header=True)


def note_spelling(frame: pd.DataFrame, found: Conventions, settings: ReadSettings) -> None:
    """For a model that is fitted on this frame, so that it reads new rows as its file was read."""
    noted = {
        "units": found.units,
        "local times": [name for name, clock in found.clocks.items() if clock == MANY_ZONES],
        "missing": list(found.missing),
        "decimal": settings.decimal,
        "date order": settings.date_order,
    }
    if any(noted.values()):
        frame.attrs[_SPELLING] = noted


def _recall_spelling(converter: ColumnConverter, frame: pd.DataFrame, noted: Any) -> None:
    numbers, dates = (
        {str(name) for name, dtype in frame.dtypes.items() if dtype.kind in kinds}
        for kinds in ("iuf", "M")
    )
    converter.units = {name: x for name, x in noted.get("units", {}).items() if name in numbers}
    converter.dates.clocks |= dict.fromkeys(noted.get("local times", ()), MANY_ZONES)
    if mark := noted.get("decimal"):
        converter.numbers.marks.settled |= dict.fromkeys(sorted(numbers), mark)
    if order := noted.get("date order"):
        converter.dates.orders.settled |= dict.fromkeys(sorted(dates), order)


def _holds(frame: pd.DataFrame, marker: str) -> bool:
    converter = ColumnConverter(ReadSettings(missing=(marker,)), None, None, is_file=False)
    converter.kinds = dict.fromkeys(map(str, frame), "nominal")
    marked = conform(frame, [ColumnSpec(str(name)) for name in frame], converter, str)
    return bool(marked.count().sum() < frame.count().sum())


def conform_target(
    y: Any, spelled: Conventions, target: Column | None, settings: ReadSettings | None = None
) -> Any:
    """True values that came apart from their table, under its markers and decimal marks.

    A marker may well be a class, such as -1, unless training's own table had this ``target``.
    """
    settings = settings or ReadSettings()
    marks = (settings.decimal, *spelled.decimal_marks.values())
    if y is None or not (spelled.missing or settings.missing or spelled.percentages or any(marks)):
        return y
    name, raw = target_array(y, "")
    frame = pd.DataFrame({name or "y": raw})
    converter = ColumnConverter(settings, spelled, None, is_file=False, has_options=False)
    if target and (not target.is_nominal or target.name in spelled.names):
        known = trained_spec(target, spelled)._replace(is_target=True)
        frame = conform(frame, [known], converter, _in_y)
    elif not target and frame.nunique().item() > _FEW_CLASSES:
        converter.kinds[name or "y"] = "nominal"
        frame = conform(frame, [ColumnSpec(name or "y")], converter, _in_y)
        frame = _with_decimal_commas(frame, 0, converter)
    else:
        return y
    return frame.iloc[:, 0].rename(name or None)


def _in_y(row: int) -> str:
    return f"y, row {row + 1}"


def _with_decimal_commas(frame: pd.DataFrame, at: int, converter: ColumnConverter) -> pd.DataFrame:
    """In a table that has them, a target's "2,125" is a number, and no label or thousands."""
    series, remembered = frame.iloc[:, at], converter.remembered or Conventions()
    marks = {*converter.numbers.marks.settled.values(), *remembered.decimal_marks.values()}
    has_commas = (converter.settings.decimal or ("," in marks and ",")) == ","
    if has_commas and infer_dtype(series) == "string" and series.str.contains(r"\d[.,]\d").any():
        known = ColumnSpec(str(series.name), "numeric", is_target=True)
        with suppress(DataError):
            (numbers,) = converter.read(
                [converter.text(known.name, _spell(series), _in_y)], [known]
            )
            frame = frame.copy(deep=False)
            frame.isetitem(at, numbers)
    return frame


def encode_for_training(X: Any, verbatim: bool = False) -> tuple[Table, Signature]:
    """The rows that ``fit`` is given, with a frame's text read as a file's would be."""
    if verbatim or not is_frame(X):
        return encode(X, verbatim=verbatim), Signature(verbatim=verbatim)
    frame, conventions = conform_given_frame(as_pandas(X), None, None)
    return encode(frame), Signature(conventions=conventions)


def _is_of_other_kind(series: pd.Series, known: ColumnSpec, is_file: bool) -> bool:
    """Whether the whole column is to be spelled out and read. A model's encoder takes any type."""
    if known.kind is None or (known.is_trained and not is_file):
        return False
    if isinstance(series.dtype, pd.PeriodDtype) or infer_dtype(series) == "time":
        return known.kind == "nominal" and not known.is_trained
    kind = series.dtype.kind
    if known.kind == "nominal":
        return kind in "iufmM"
    return kind in "biufmM" and kind not in _OF_KIND.get(known.kind, "")


def _mixes_zones(series: pd.Series, known: ColumnSpec) -> bool:
    if known.kind or series.dtype != object or infer_dtype(series) != "datetime":
        return False
    return len(temporal.zones_of(series.dropna()) - {""}) > 1


def _typed_text(series: pd.Series, place: Place, converter: ColumnConverter) -> TextColumn | None:
    """The column's cells, if they are text that may spell values of another kind."""
    name, before = str(series.name), converter.kinds.get(str(series.name))
    if (
        before == "nominal"
        or series.dtype.kind not in "OU"
        or infer_dtype(series) not in _WITH_TEXT
    ):
        return None
    absent = {*BLANKS, *MISSING_MARKERS, *(x.lower() for x in converter.missing)}
    texts = map(str, series.dropna())
    first = islice((x for x in texts if x.strip().lower() not in absent), _CELLS_TRIED)
    verdicts = [bool(_MAY_HAVE_TYPE.fullmatch(text)) for text in first]
    if before or sum(verdicts) > len(verdicts) / 2:
        cells = converter.text(name, _spell(series), place)
        # Any reader would have made numbers of these, so they are text on purpose.
        is_full = cells.counts[cells.is_missing_number].sum() == series.isna().sum()
        if before or not (is_full and are_plain_numbers(cells)):
            return cells
    if verdicts:
        converter.kinds[name] = "nominal"
    return None


def _as_series(cells: Factorized, given: Any, known: ColumnSpec) -> pd.Series:
    if known.kind == "nominal" and isinstance(given.dtype, pd.CategoricalDtype):
        return pd.Series(pd.Categorical.from_codes(cells.codes, cells.labels))
    labels = cells.labels
    if known.kind == "numeric":
        labels = [float(x) if isinstance(x, str) else x for x in labels]
    if known.kind == "nominal":  # Arrow's strings would reserve their mean length for every row.
        return pd.Series(np.array([*labels, np.nan], object)[cells.codes]).infer_objects()
    # A label is given its type once, and not for each row.
    labels = pd.Series(labels, dtype=object if labels else float).infer_objects()
    return labels.reindex(cells.codes)


def _iso_as_moment(cell: Any) -> Any:
    """The usual spelling in a request, which would take the converter a millisecond."""
    if type(cell) is str and _ISO_MOMENT.fullmatch(cell):
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
    return cell


def _marked_numbers(markers: Sequence[str]) -> list[float]:
    """Each also as single precision holds it."""
    numbers = []
    for marker in markers:
        with suppress(ValueError), np.errstate(over="ignore"):
            numbers += [number := float(marker.replace(",", ".")), float(np.float32(number))]
    return numbers


def _marked_dates(markers: Sequence[str]) -> list[datetime]:
    dates = []
    for marker in markers:
        with suppress(ValueError):
            dates.append(datetime.fromisoformat(marker).replace(tzinfo=None))
    return dates


def _spelled(cell: Any) -> str:
    text = str(cell).encode(errors="replace").decode()
    return text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text


def _spell(series: pd.Series) -> pa.Array:
    if series.dtype == object:
        series = series.map(spelled, na_action="ignore")
    texts = series.astype("string").fillna("")
    if series.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    return pa.array(texts.to_numpy(object), pa.large_string())
