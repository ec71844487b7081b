"""Parquet files, and folders of them that make one table. Their columns come with types."""

import os
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from secondguess.io.limits import (
    MAX_CELL_LENGTH,
    allowance,
    check_expansion,
    check_width,
    long_cell,
)
from secondguess.io.sources import PIECE_SIZE, File
from secondguess.runtime.errors import DataError, listing


def flattened(
    names: Sequence[str], columns: Sequence[pa.ChunkedArray], unsplit: Container[str]
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """With a column "a.b" for each field of a struct "a", unless a model takes it ``unsplit``."""
    for name, cells in zip(names, columns, strict=True):
        if pa.types.is_struct(cells.type) and name not in unsplit:
            inner = [f"{name}.{field.name}" for field in cells.type]
            yield from flattened(inner, cells.flatten(), unsplit)
        else:
            yield name, cells


def to_series(cells: pa.ChunkedArray) -> pd.Series:
    """Whole numbers and decimals keep every digit. Lists and bytes become text."""
    kind = cells.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):
            return pd.Series(kind.to_pandas_dtype().__from_arrow__(cells))
        stored = pa.chunked_array([chunk.storage for chunk in cells.chunks], kind.storage_type)
        if kind.extension_name == "arrow.uuid":
            return _texts([x and str(UUID(bytes=x)) for x in stored.to_pylist()])
        return to_series(stored)
    if pa.types.is_dictionary(kind) and _is_binary(kind.value_type):
        return to_series(cells.cast(kind.value_type))
    if _is_binary(kind):  # Older writers do not mark their text as such.
        cells = cells.to_pylist()
        return _texts([x if x is None else x.decode(errors="backslashreplace") for x in cells])
    if pa.types.is_nested(kind):
        return _texts([x if x is None else str(x) for x in cells.to_pylist()])
    if pa.types.is_decimal(kind):
        return pd.Series(pd.arrays.ArrowExtensionArray(cells))
    if pa.types.is_time(kind):
        cells = pc.cast(cells, pa.time64("us"), safe=False)
    elif pa.types.is_float16(kind) or pa.types.is_null(kind):
        return cells.to_pandas().astype(float)
    elif cells.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        filler = pa.scalar(0).cast(kind)
        series = cells.fill_null(filler).to_pandas().convert_dtypes()
        return series.mask(cells.is_null().to_numpy())
    return cells.to_pandas(date_as_object=False)


def decimals_as_numbers(series: pd.Series) -> pd.Series:
    """Floats, or integers. Whole numbers that are too long for those are codes, and so text."""
    cells = pa.chunked_array(series.array.__arrow_array__())
    texts = cells.cast(pa.large_string())
    if cells.type.scale:  # By way of text, as Arrow's own cast can miss the nearest float.
        return to_series(texts.cast(pa.float64()))
    try:
        return to_series(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return to_series(texts)


def _is_binary(kind: pa.DataType) -> bool:
    return kind.id in {
        x.id for x in (pa.binary(), pa.large_binary(), pa.binary(1), pa.binary_view())
    }


def _texts(texts: list[str | None]) -> pd.Series:
    return pa.array(texts, pa.large_string()).to_pandas()


_BYTES_A_LIST_ITEM = 32  # Lists are spelled out by way of Python's objects.
_LONGEST_LABEL = 1000


class Expansion(NamedTuple):
    """In bytes. ``compact_size`` holds if the columns of ``labels`` are read as categories."""

    size: int
    compact_size: int
    labels: list[str]


def measure_expansion(parquet: pq.ParquetFile, source: Any) -> Expansion:
    """With at least a byte for each cell. ``source`` is what ``parquet`` was opened from."""
    about = parquet.metadata
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    counted, pooled = 0, set()
    for position in range(about.num_columns):
        column, chunks = about.schema.column(position), [x.column(position) for x in groups]
        n_values = sum(chunk.num_values for chunk in chunks)
        counted += n_values * (_BYTES_A_LIST_ITEM if column.max_repetition_level else 1)
        if column.physical_type == "FIXED_LEN_BYTE_ARRAY":
            counted += n_values * column.length
        elif column.physical_type == "BYTE_ARRAY" and any(x.has_dictionary_page for x in chunks):
            pooled.add(column.path)
    pooled -= {field.name for field in parquet.schema_arrow if pa.types.is_dictionary(field.type)}
    text_sizes: Counter[str] = Counter()
    if pooled:  # A long text is stored once, however many cells hold it.
        texts = pq.ParquetFile(
            source, metadata=about, read_dictionary=pooled, buffer_size=2**16, pre_buffer=False
        )
        for batch in texts.iter_batches(columns=sorted(pooled), use_threads=False):
            for name, cells in zip(batch.column_names, batch.columns, strict=True):
                text_sizes[name] += _text_size(cells)
    labels = {
        field.name: size
        for field in parquet.schema_arrow
        if field.type in (pa.string(), pa.large_string())
        and 0 < (size := text_sizes[field.name]) <= _LONGEST_LABEL * about.num_rows
    }
    stored, size = sum(group.total_byte_size for group in groups), counted + text_sizes.total()
    return Expansion(max(size, stored), max(size - sum(labels.values()), stored), list(labels))


def _text_size(cells: pa.Array) -> int:
    if pa.types.is_struct(cells.type):
        return sum(map(_text_size, cells.flatten()))
    if pa.types.is_nested(cells.type):
        return _text_size(cells.values)
    if pa.types.is_dictionary(cells.type):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return cells.nbytes


_BYTES_A_CELL = 4
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


def read_parquet(file: File, whole: bool, unsplit: Container[str] = ()) -> Iterator[pd.DataFrame]:
    """The rows, in one frame or in frames of a few megabytes. See ``flattened`` for ``unsplit``."""
    # The layout is at the end, where a pipe or a compressed file cannot go first.
    source = file.stream if file.size and not file.is_compressed else pa.BufferReader(file.data())
    with refusing_damage(file.name):
        parquet = open_parquet(source, file.name)
        expansion = measure_expansion(parquet, source)
        if whole and expansion.size > allowance(file.size):
            remedy = "Split it into smaller files."
            check_expansion(expansion.compact_size, file.size, file.name, remedy)
            parquet = open_parquet(source, file.name, expansion.labels)
        for table in tables(parquet, expansion.size, whole):
            yield to_frame(table, unsplit, file.name)


@contextmanager
def refusing_damage(file: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise DataError(f"{file} is damaged or cut short ({error}). Get a new copy.") from None


def open_parquet(source: Any, file: str, as_categories: list[str] | None = None) -> pq.ParquetFile:
    pa.array(pd.array([], "period[D]"))  # This makes pandas' periods and intervals known to Arrow.
    # Spark's timestamps would wrap around in nanoseconds, outside the years 1677 to 2262.
    parquet = pq.ParquetFile(
        source,
        read_dictionary=as_categories,
        buffer_size=2**16,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
    )
    check_width(parquet.metadata.num_columns, file)
    return parquet


def tables(parquet: pq.ParquetFile, expanded: int, whole: bool) -> Iterator[pa.Table]:
    """One table, or several of a few megabytes, with a named pandas index as the first columns."""
    about, start = parquet.metadata, 0
    if whole:
        parts = iter([parquet.read()])
    else:
        row_size = max(expanded // max(about.num_rows, 1), _BYTES_A_CELL * about.num_columns, 1)
        batches = parquet.iter_batches(max(PIECE_SIZE // row_size, 1), use_threads=False)
        parts = (pa.Table.from_batches([batch]) for batch in batches)
    for table in parts:
        table.validate(full=True)
        yield _with_index(table, start, about.num_rows)
        start += len(table)


def _with_index(table: pa.Table, start: int, n_rows: int) -> pa.Table:
    """An index with a name is a column to its owner; one without is pandas' own numbering.

    pandas' metadata outlives other programs' changes to a table, so it is used only where it fits.
    """
    names, columns = table.column_names, table.columns
    for index in reversed(_from_pandas(table, "index_columns")):
        if isinstance(index, dict):  # A range is stored as its ends.
            numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
            if name is not None and str(name) not in names and len(numbers) == n_rows:
                names.insert(0, str(name))
                columns.insert(0, pa.array(numbers[start : start + len(table)], pa.int64()))
        elif index in names:
            columns.insert(0, columns.pop(names.index(index)))
            names.insert(0, names.pop(names.index(index)))
    kept = [j for j, name in enumerate(names) if not name.startswith(_UNNAMED_INDEX)]
    return pa.table(
        [columns[j] for j in kept], [names[j] for j in kept], metadata=table.schema.metadata
    )


def _from_pandas(table: pa.Table, key: str) -> list[Any]:
    """A list in pandas' metadata, which other programs may leave out or garble."""
    try:
        return list(table.schema.pandas_metadata[key])
    except (ValueError, KeyError, TypeError):
        return []


def to_frame(table: pa.Table, unsplit: Container[str], file: str) -> pd.DataFrame:
    described = _from_pandas(table, "columns")
    # Parquet itself keeps only categories that are text.
    categorical = {x.get("field_name") for x in described if x.get("pandas_type") == "categorical"}
    columns = {}
    for name, cells in flattened(table.column_names, table.columns, unsplit):
        if name in columns:
            raise DataError(f"{file}: more than one column is named {name!r}. Rename them apart.")
        if _longest_text(cells) > MAX_CELL_LENGTH:
            raise long_cell(f"{file}, column {name!r}")
        series = to_series(cells)
        columns[name] = series.astype("category") if name in categorical else series
    return pd.DataFrame(columns, copy=False)


def _longest_text(cells: pa.ChunkedArray) -> int:
    if pa.types.is_dictionary(cells.type):
        cells = pa.chunked_array([x.dictionary for x in cells.chunks], cells.type.value_type)
    is_text = cells.type in (pa.string(), pa.large_string())
    return (pc.max(pc.utf8_length(cells)).as_py() or 0) if is_text else 0


_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PART = re.compile(r"(part|data)[-._]\d|\d+(_\d+)?(\.|$)")
# Their logs say which files are part of the table, and which hold deleted rows.
_LOGGED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class ParquetFolder:
    path: Path
    files: list[Path]

    @property
    def partition_columns(self) -> list[str]:
        """Columns whose values are in the folders' names, as in ``year=2024``, and so are text."""
        return list(self._partition(self.files[0]))

    @property
    def is_written_as_one(self) -> bool:
        """False for a folder in which someone may have collected separate tables."""
        is_named_so = self.path.suffix == ".parquet" or (self.path / "_SUCCESS").exists()
        are_parts = all(_PART.match(file.name) for file in self.files)
        # Such folders side by side, as in "tables/a.parquet/part-0", are a table each.
        folders = {name for file in self.files for name in file.relative_to(self.path).parts[:-1]}
        return is_named_so or (all("=" in x for x in folders) and (are_parts or bool(folders)))

    def frames(self, whole: bool, unsplit: Container[str]) -> Iterator[pd.DataFrame]:
        parts = self._tables(whole)
        if whole:
            try:
                parts = iter([pa.concat_tables(parts, promote_options="permissive")])
            except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
                raise DataError(
                    f"{self.path}: a column's type differs between the files ({error}). "
                    "Write them with one schema."
                ) from None
        with refusing_damage(str(self.path)):
            for table in parts:
                yield to_frame(table, unsplit, str(self.path))

    def _tables(self, whole: bool) -> Iterator[pa.Table]:
        size, total = sum(file.stat().st_size for file in self.files), 0
        names: list[str] = []
        for file in self.files:
            with refusing_damage(str(file)), open_parquet(file, str(file)) as parquet:
                total += (expanded := measure_expansion(parquet, file).size)
                if whole:
                    check_expansion(total, size, str(self.path), "Read fewer of its files.")
                for table in tables(parquet, expanded, whole):
                    for name, value in self._partition(file).items():
                        if name not in table.column_names:
                            cell = pa.scalar(None if value == _NO_VALUE else value, pa.string())
                            table = table.append_column(name, pa.repeat(cell, len(table)))
                    names = names or table.column_names
                    if differing := sorted(set(names) ^ set(table.column_names)):
                        raise DataError(
                            f"{file} and {self.files[0].name} differ in the columns "
                            f"{listing(differing)}, so the folder is not one table. Name one file."
                        )
                    yield table.select(names)

    def _partition(self, file: Path) -> dict[str, str]:
        pairs = (name.partition("=") for name in file.relative_to(self.path).parts[:-1])
        return {unquote(name): unquote(value) for name, sign, value in pairs if sign}


def parquet_folder(source: Any) -> ParquetFolder | None:
    """None unless the source is a folder in which every visible file is Parquet."""
    if not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_dir():
        return None
    path, files = Path(source).expanduser(), []
    for pattern, kind in _LOGGED.items():
        if any(path.glob(pattern)):
            raise DataError(
                f"{path} is a table of {kind}'s, whose files may hold deleted rows. "
                "Export it as plain Parquet."
            )
    seen: dict[Path, str] = {}
    for folder, inner, names in os.walk(path, onerror=_refuse_unread, followlinks=True):
        if (first := seen.setdefault(Path(folder).resolve(), folder)) != folder:
            raise DataError(
                f"{folder} and {first} are one folder, whose rows would repeat. Remove the link."
            )
        inner[:] = [name for name in inner if "=" in name or not name.startswith((".", "_"))]
        for file in (Path(folder, name) for name in names if not name.startswith((".", "_"))):
            if not file.exists():
                raise DataError(f"{file} is a link that leads nowhere. Mend or remove it.")
            if not (file.suffix == ".parquet" or _starts_as_parquet(file)):
                return None
            files.append(file)
    return ParquetFolder(path, sorted(files, key=_natural_order)) if files else None


def _refuse_unread(error: OSError) -> None:
    raise DataError(f"{error.filename} cannot be read: {error.strerror}.")


def _starts_as_parquet(file: Path) -> bool:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _natural_order(file: Path) -> list[Any]:
    """With part.2 before part.10, as the rows were written."""
    pieces = re.split(r"([0-9]+)", file.as_posix())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
