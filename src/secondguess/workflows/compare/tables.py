"""The many tables of a comparison: from a folder, a list of files or a dict."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from secondguess.evaluation.experiments.problem import (
    Problem,
)
from secondguess.io.databases.addresses import find_database, shown_name
from secondguess.io.datasets import Input, ReadOptions
from secondguess.io.formats.parquet_folders import parquet_folder
from secondguess.io.outputs import FilePath, is_named_as_table, uncompressed
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings
from secondguess.runtime.errors import DataError, OptionError, listing, notices_about
from secondguess.table.schema import LabelIndex


def table_files(X: Any) -> list[FilePath]:
    """The files of a folder, or of a list of paths and addresses. Anything else has none."""
    names = X if isinstance(X, list | tuple) else [X]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        return []
    if names is not X and (find_database(X) or not _holds_tables(Path(X).expanduser())):
        return []
    found: dict[FilePath, FilePath] = {}
    for name in names:
        if find_database(name):
            found[name] = name
        else:
            found |= {file.resolve(): file for file in _files(Path(name).expanduser())}
    return list(found.values())


def read_many(
    paths: list[FilePath], y: Any, drop: tuple[str, ...], reading: ReadOptions
) -> dict[str, Any]:
    """Each table's ``(X, y, weights)`` by a short name. ``drop`` applies where it can."""
    dropping = {path: _present(drop, path, reading) if drop else [] for path in paths}
    if absent := [name for name in drop if not any(name in some for some in dropping.values())]:
        raise OptionError(f"No table has a column {listing(absent)} to drop. Check the spelling.")
    stems = Counter(map(_short_name, paths))
    tables = {}
    for path in paths:
        with notices_about(shown_name(path)):
            data = Input(path, y, reading, dropping[path]).read()
        stem = _short_name(path)
        tables[stem if stems[stem] == 1 else shown_name(path)] = data.X, data.y, data.weights
    return tables


def named_tables(tables: Mapping[Any, Any]) -> dict[str | None, Any]:
    if not tables or not all(isinstance(t, tuple) and len(t) in (2, 3) for t in tables.values()):
        raise OptionError("Many tables are a dict from names to (X, y) or (X, y, sample_weight).")
    return {str(name): table for name, table in tables.items()}


def are_numeric(problems: dict[str | None, Problem]) -> bool:
    """Whether the targets are numbers."""
    tables = {problem.examples.is_numeric: name for name, problem in problems.items()}
    if len(tables) > 1:
        raise DataError(
            f"The target of {tables[True]} is a number, but that of {tables[False]} has classes, "
            "and no metric ranks both. Compare each kind apart. If all are numbers, give "
            "--loss squared."
        )
    return True in tables


def _short_name(path: FilePath) -> str:
    name = shown_name(path)
    if (database := find_database(path)) and database.table:
        return database.table.removesuffix(".sql") if name.endswith(database.table) else name
    return name if database and not database.path else uncompressed(Path(name)).stem


def _holds_tables(path: Path) -> bool:
    folder = parquet_folder(path)
    return path.is_dir() and not (folder and folder.is_written_as_one)


def _files(path: Path) -> list[Path]:
    if not _holds_tables(path):
        return [path]
    # Hidden files and a spreadsheet's locks end as tables do.
    visible = (file for file in path.iterdir() if not file.name.startswith((".", "~$")))
    if not (found := sorted(filter(is_named_as_table, visible))):
        raise DataError(f"The folder {path} has no file that ends as a table does, such as .csv.")
    return found


def _present(names: tuple[str, ...], path: FilePath, reading: ReadOptions) -> list[str]:
    index = LabelIndex(list(read_file(path, ReadSettings.of(**reading, ignored=names)).frame))
    return [name for name in names if index.find(name) >= 0]
