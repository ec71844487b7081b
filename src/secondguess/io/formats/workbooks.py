"""Excel and OpenDocument workbooks, with their merged cells."""

import io
import re
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol

from secondguess.io.cells.numbers import LARGEST_EXACT
from secondguess.io.cells.text_column import shown, spelled
from secondguess.io.formats.layout import (
    HEAD_LENGTH,
    NUMBER,
    Row,
    TextGrid,
    find_notes,
    find_start,
    span,
)
from secondguess.io.limits import check_expansion
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import ZIP, File
from secondguess.runtime.errors import DataError, counted, listing, notice, suggestion
from secondguess.table.schema import LabelIndex

Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


def unmerge(rows: list[Row], merged: Sequence[Range], header: bool, where: str) -> list[Row]:
    """A sheet's filled rows, changed in place: one header row, and a value in each merged row."""
    by_line = dict(rows)
    merged = [
        ((top, left), end)
        for (top, left), end in merged
        if any(cell.strip() for cell in by_line.get(top + 1, [])[left : left + 1])
    ]
    if header and merged:
        rows = _with_one_header(rows, merged, where)
    lines = [line for line, _ in rows]
    first: dict[str, str] = {}
    for (top, left), (bottom, right) in sorted(merged):
        start, end = bisect_left(lines, top + 1), bisect_left(lines, bottom + 2)
        # A title or a note is alone in its row.
        if start == end or lines[start] != top + 1 or _count_filled(rows[start][1]) < 2:
            continue
        value = rows[start][1][left]
        for _, cells in rows[start + 1 : end]:
            cells[left] = value
        how = "in its first column only" if right > left else "in each of its rows"
        first.setdefault(how, f"{where} {top + 1}: {shown(value)} is in a merged cell")
    for how, cell in first.items():
        notice(f"{cell}. Each such value is read {how}.")
    return rows


def _with_one_header(rows: list[Row], merged: Sequence[Range], where: str) -> list[Row]:
    """Where groups stand above names that do not suffice alone, a name is made of both."""
    head = enumerate(rows[: min(HEAD_LENGTH, len(rows) - 2)])
    position = next((i for i, (_, cells) in head if _count_filled(cells) > 1), None)
    if position is None:
        return rows
    (line, upper), (lower_line, lower) = rows[position : position + 2]
    ranges = [(left, right, bottom) for (top, left), (bottom, right) in merged if top + 1 == line]
    joins_rows = any(
        bottom + 1 >= lower_line or any(lower[left + 1 : right + 1])
        for left, right, bottom in ranges
    )
    if not joins_rows or any(map(NUMBER.fullmatch, lower)):
        return rows
    groups = upper.copy()
    for left, right, _ in ranges:
        groups[left : right + 1] = [upper[left]] * len(groups[left : right + 1])
    names = [name.strip() for group, name in zip(groups, lower, strict=True) if group or name]
    if "" in names or len(set(names)) < len(names):
        lower[:] = [f"{group} {name}".strip() for group, name in zip(groups, lower, strict=True)]
        notice(f"{where} {line}: the header has two rows, so each name is made of both.")
    else:
        notice(f"{where} {line}: the header has two rows, and the names are those of the lower.")
    return rows[:position] + rows[position + 1 :]


def _count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*+(?<!/)>')
# calamine gives these cells as empty.
_WITHOUT_VALUE = {
    re.compile(rb' t="e"[ >]'): "an error such as #N/A or #DIV/0!",
    re.compile(rb'<c r="\w++"(?: s="\d++")?(?: t="n")?><f[^<]*+</f>(?:<v ?/>|<v></v>)?</c>'): (
        "a formula that was never calculated (open and save the workbook for that)"
    ),
}
_BYTES_A_CELL = 32


def read_workbook(file: File, settings: ReadSettings, like: Signature | None) -> TextGrid:
    data = file.data()
    try:
        if data.startswith(ZIP):
            _check_sheets(data, file.name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _choose_sheet(book, settings.sheet, file.name)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges or []
        except MergedCellsNotSupported:  # OpenDocument.
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        cells = sheet.to_python(skip_empty_area=False)
    except (CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise DataError(
            f"{file.name} cannot be read as a workbook ({error}). If it is an archive, unpack it; "
            "otherwise save it again, with no password."
        ) from None
    rows = [(line, [_spell(cell) for cell in row]) for line, row in enumerate(cells, 1)]
    filled = [row for row in rows[settings.skip_rows :] if span(row[1])]
    notes: tuple[str, ...] = ()
    if settings.skip_footer or (like and like.conventions.notes):
        notes = find_notes(["\t".join(row).strip() for _, row in filled], settings, like)
    if notes:
        rows, filled = rows[: filled[-len(notes)][0] - 1], filled[: -len(notes)]
    if not filled:
        raise DataError(f"{file.name}: sheet {name!r} is empty. Choose another with --sheet.")
    where = f"{file.name}, sheet {name!r}, row"
    filled = unmerge(filled, merged, settings.header, where)
    # A table may start to the right of column A.
    margin = next(j for j in range(len(cells[0])) if any(row[j].strip() for _, row in filled))
    rows = [(line, row[margin:]) for line, row in rows]
    filled = [rows[line - 1] for line, _ in filled]
    (line, first), has_header = find_start(filled[:HEAD_LENGTH], settings.header, like, where)
    kept = rows if like and len(first) == 1 else filled
    body = [row for row in kept if row[0] >= line + has_header]
    texts = ([row[j] for _, row in body] for j in range(len(first)))
    columns = [pa.chunked_array([column], pa.large_string()) for column in texts]
    lines = np.array([line for line, _ in body], np.intp)
    return TextGrid(first if has_header else None, columns, lines, where, notes=notes)


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None, file: str) -> str:
    names = book.sheet_names
    if wanted is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        name = next((sheet.name for sheet in sheets if sheet.height), None)
        if name is None:
            raise DataError(f"{file} is empty. Give a workbook with a table in it.")
        if len(visible) > 1:
            notice(f"{file}: read sheet {name!r} of {listing(visible)}. --sheet chooses another.")
        return name
    position = LabelIndex(names).find(str(wanted))
    if position < 0 and str(wanted).isdecimal():
        position = int(wanted) - 1
    if not 0 <= position < len(names):
        raise DataError(
            f"{file} has no sheet {wanted!r}.{suggestion(wanted, names)} "
            f"Give --sheet one of {listing(names)}, or its number, counting from 1."
        )
    return names[position]


def _check_sheets(data: bytes, file: str) -> None:
    with ZipFile(io.BytesIO(data)) as archive:
        expanded = sum(member.file_size for member in archive.infolist())
        check_expansion(expanded, len(data), file, "Save the sheet as CSV.")
        counts: Counter[str] = Counter()
        for member in archive.namelist():
            if "worksheets/" in member:
                sheet = archive.read(member)
                _check_reach(sheet, expanded, file)
                counts.update({what: len(x.findall(sheet)) for x, what in _WITHOUT_VALUE.items()})
    for what, count in (+counts).items():
        notice(
            f"{file} has {counted(count, 'cell')} with {what}. "
            "In the table, such cells are read as missing values."
        )


def _check_reach(sheet: bytes, expanded: int, file: str) -> None:
    """A sheet is loaded as a rectangle, so one far-off cell can ask for any amount of memory."""
    if cells := _FILLED_CELL.findall(sheet):
        names = {letters for letters, _ in cells}
        width = 1 + max(xl_cell_to_rowcol(f"{name.decode()}1")[1] for name in names)
        height = int(cells[-1][1])
        remedy = f"Clear stray cells: a sheet reaches row {height:,} and column {width:,}."
        check_expansion(width * height * _BYTES_A_CELL, expanded, file, remedy)


def _spell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= LARGEST_EXACT:
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else spelled(cell)
