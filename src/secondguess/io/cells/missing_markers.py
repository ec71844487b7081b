"""Deciding whether words such as NA are missing values in categorical columns too."""

from secondguess.io.cells.inference import Parsed
from secondguess.io.cells.text_column import (
    MISSING_MARKERS,
    TextColumn,
)
from secondguess.runtime.errors import listing, notice


def find_markers(parsed: list[Parsed]) -> tuple[str, ...]:
    """The missing-value markers in numeric columns, with notices for the categorical ones."""
    used: dict[str, str] = {}
    for cells in (column.cells for column in parsed if column.kind == "numeric"):
        for word in cells.distinct(cells.is_missing_number & ~cells.is_missing):
            used.setdefault(word.lower(), word)
    found: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
    for cells in (column.cells for column in parsed if column.kind == "nominal"):
        for word in cells.distinct(cells.among([*MISSING_MARKERS, *used]) & ~cells.is_missing):
            found[word.lower() in used].setdefault(word, []).append(cells.name)
    for word, names in found[True].items():
        notice(
            f"{word!r} is a missing value in the numeric columns, "
            f"so it is one in {listing(names, 5)} too. "
            "Where it is a value, name the column with --nominal."
        )
    for word, names in found[False].items():
        notice(
            f"{word!r} is a value in {listing(names, 5)}, as no numeric column has it. "
            f"To read it as a missing value, give --missing {word!r}."
        )
    return tuple(used.values())


def is_mostly_text(cells: TextColumn) -> bool:
    """Whether most cells have no digits. Among numeric codes, NA is still missing."""
    filled = ~cells.is_missing_number
    return bool(
        cells.counts[filled & ~cells.matching(r"\d")].sum() > cells.counts[filled].sum() / 2
    )
