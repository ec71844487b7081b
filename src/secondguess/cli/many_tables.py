"""Reading several files, or a folder of them. This module loads pandas, so import it late."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from secondguess.cli.flags import ColumnFlags, ReadFlags, split_commas
from secondguess.cli.tables import read_labelled, read_settings
from secondguess.io.reading import read_file
from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.runtime.notice_prefix import notices_about
from secondguess.table.labels import LabelIndex

_TABLES = (".arff", ".csv", ".tsv", ".tab", ".parquet", ".xlsx", ".xls", ".ods")
_PACKINGS = (".gz", ".bz2", ".xz", ".zip")


def are_many(names: list[str]) -> bool:
    return len(names) > 1 or Path(names[0]).is_dir()


def read_many(names: list[str], columns: ColumnFlags, reading: ReadFlags) -> dict[str, Any]:
    """Each table's ``(X, y, weights)`` by a short name. ``--drop`` applies where it can."""
    paths = list({path.resolve(): path for name in names for path in _files(Path(name))}.values())
    drop = split_commas(columns.drop)
    dropping = {path: _present(drop, path, reading) if drop else [] for path in paths}
    if absent := [name for name in drop if not any(name in some for some in dropping.values())]:
        raise OptionError(f"No table has a column {listing(absent)} to drop. Check the spelling.")
    stems = Counter(_unpacked(path).stem for path in paths)
    tables = {}
    for path in paths:
        quoted = ['"' + name.replace('"', '""') + '"' for name in dropping[path]]
        with notices_about(str(path)):
            table = read_labelled(str(path), replace(columns, drop=quoted), reading)
        stem = _unpacked(path).stem
        tables[stem if stems[stem] == 1 else str(path)] = table.X, table.y, table.weights
    return tables


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.iterdir()
        # Hidden files and a spreadsheet's locks end as tables do.
        if _unpacked(file).suffix.lower() in _TABLES and not file.name.startswith((".", "~$"))
    )
    if not found:
        raise DataError(f"The folder {path} has no file that ends in {listing(_TABLES)}.")
    return found


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _PACKINGS else path


def _present(names: tuple[str, ...], path: Path, reading: ReadFlags) -> list[str]:
    index = LabelIndex(list(read_file(str(path), read_settings(reading, names)).frame))
    return [name for name in names if index.find(name) >= 0]
