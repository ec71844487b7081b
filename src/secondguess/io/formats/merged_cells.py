"""A workbook's merged cells, of which only the first holds the value."""

from bisect import bisect_left
from collections.abc import Sequence

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.layout import HEAD_LENGTH, NUMBER, Row
from secondguess.runtime.errors import notice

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
