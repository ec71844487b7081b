"""Folders of Parquet files that make one table, as Spark and Dask write them."""

import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from secondguess.io.formats.arrow import to_frame
from secondguess.io.formats.parquet import measure_expansion, open_parquet, refusing_damage, tables
from secondguess.io.limits import check_expansion
from secondguess.runtime.errors import DataError, listing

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
