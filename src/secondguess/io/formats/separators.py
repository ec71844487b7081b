"""Which character separates a file's cells."""

import re

from secondguess.io.settings import ReadSpec
from secondguess.table.labels import LabelIndex

USUAL = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_SAMPLE_LINES = 30
_SAMPLE_LENGTH = 2**16
_QUOTED = re.compile(r'"[^"]*+"')
_NUMBER_WITH_COMMA = re.compile(r"\s*([-+]?[\d.]*\d(,\d+)?|[^,\d]*)\s*")


def find_separator(text: str, like: ReadSpec | None) -> str:
    lines = [line for line in text[:_SAMPLE_LENGTH].split("\n") if line.strip()][:_SAMPLE_LINES]
    sample = "\n".join(lines)
    bare = _QUOTED.sub("x", sample)
    present = [mark for mark in USUAL if mark in bare]
    if not lines or _is_one_column(bare.split("\n"), present, like):
        return NO_SEPARATOR
    if not present:
        widths = {len(line.split()) for line in bare.split("\n")}
        aligned = len(widths) == 1 and min(widths) > 2 and len(lines) > 1
        return " " if aligned or (like and like.conventions.separator == " ") else NO_SEPARATOR
    if len(present) == 1:
        return present[0]
    import clevercsv  # Slow to import, and most files leave no doubt.

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    return (dialect and dialect.delimiter) or max(present, key=bare.count)


def _is_one_column(lines: list[str], present: list[str], like: ReadSpec | None) -> bool:
    """Whether one name heads cells that hold marks of their own, such as decimal commas."""
    if any(mark in lines[0] for mark in present):
        return False
    if like and len(like.schema) == 1 and LabelIndex(like.schema.names).find(lines[0]) == 0:
        return True
    return present == [","] and all(map(_NUMBER_WITH_COMMA.fullmatch, lines[1:]))
