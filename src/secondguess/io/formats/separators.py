"""Detecting the separator of delimited text."""

import re
from collections import Counter

from secondguess.io.formats.layout import NUMBER
from secondguess.io.settings import ReadSpec
from secondguess.table.labels import LabelIndex

USUAL = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_SAMPLE_LINES = 30
_SAMPLE_LENGTH = 2**16
_QUOTED = re.compile(r'"[^"]*+"')
_NUMBER_WITH_COMMA = re.compile(r"\s*([-+]?[\d.]*\d(,\d+)?|[^,\d]*)\s*")


def find_separator(text: str, like: ReadSpec | None) -> str:
    start = text[:_SAMPLE_LENGTH].replace("\0", "")  # CleverCSV refuses a NUL.
    lines = [line for line in start.split("\n") if line.strip()][:_SAMPLE_LINES]
    sample = "\n".join(lines)
    bare = _QUOTED.sub("x", sample)
    present = [mark for mark in USUAL if mark in bare]
    if not lines:
        return NO_SEPARATOR
    if like and _is_split_as_in_training(lines, like):
        return str(like.conventions.separator)
    if _are_aligned(bare.split("\n"), present, has_quotes=lines[-1].startswith('"')):
        return " "
    if _is_one_column(bare.split("\n"), present, like):
        return NO_SEPARATOR
    if not present:
        return " " if like and like.conventions.separator == " " else NO_SEPARATOR
    if len(present) == 1:
        return present[0]
    import clevercsv  # Slow to import, and most files leave no doubt.

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=bare.count)


def _is_split_as_in_training(lines: list[str], like: ReadSpec) -> bool:
    """Whether a separator that the user had to name then gives the same columns again."""
    mark, trained = like.conventions.separator, like.conventions
    if mark is None or mark in (*USUAL, " ", NO_SEPARATOR):
        return False
    if not trained.header:
        return lines[-1].count(mark) + 1 in (len(trained.names), len(like.schema))
    index = LabelIndex(trained.names)
    return any(sum(index.find(x.strip('"')) >= 0 for x in line.split(mark)) > 1 for line in lines)


def _are_aligned(lines: list[str], present: list[str], has_quotes: bool) -> bool:
    """Whether spaces separate the cells, perhaps under a title or a header from R."""
    rows = [line.split() for line in lines]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    full = [position for position, row in enumerate(rows) if len(row) == width]
    if len(full) < 2 or width < 2:
        return False
    first, *others = (sum(bool(NUMBER.fullmatch(cell)) for cell in rows[i]) for i in full)
    is_named, is_even = first == 0 < min(others), len(full) == len(rows)
    if "\t" in present:  # One may stand before a column of text, after aligned numbers.
        n_cells = max(line.count("\t") for line in lines) + 1
        return is_even and min(others) > n_cells and "  " in "".join(lines)
    is_under_short_row = (
        0 < full[0] == len(rows) - len(full) and len(rows[full[0] - 1]) == width - 1
    )
    has_row_names = is_under_short_row and width > 2 and (has_quotes or min(first, *others) > 1)
    if present:  # Only decimal commas, or those of a title.
        cells = (cell for position in full for cell in rows[position])
        are_decimal = all(NUMBER.fullmatch(x) for x in cells if set(x) & set(present))
        return are_decimal and (is_named or has_row_names)
    return (is_even and width > 2) or has_row_names or (is_named and (is_even or width > 2))


def _is_one_column(lines: list[str], present: list[str], like: ReadSpec | None) -> bool:
    """Whether one name heads cells that hold marks of their own, such as decimal commas."""
    if any(mark in lines[0] for mark in present):
        return False
    if like and len(like.schema) == 1 and LabelIndex(like.schema.names).find(lines[0]) == 0:
        return True
    return present == [","] and all(map(_NUMBER_WITH_COMMA.fullmatch, lines[1:]))
