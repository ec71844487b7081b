"""Type inference: whether a column is numeric, a date, a duration, boolean or categorical."""

from typing import Literal, NamedTuple

import numpy as np

from secondguess.io.cells.ambiguity import Candidates
from secondguess.io.cells.categories import are_booleans
from secondguess.io.cells.dates import (
    DATE_HINT,
    DURATION_HINT,
    SURE_DURATION,
    read_dates,
    read_durations,
)
from secondguess.io.cells.numbers import are_codes, are_plain_numbers, read_numbers
from secondguess.io.cells.text_column import SAMPLE_SIZE, TextColumn, shown
from secondguess.runtime.errors import notice

# "verbatim" is text that no model will see, in which only a blank is missing.
Kind = Literal["numeric", "date", "duration", "nominal", "boolean", "empty", "verbatim"]

STRAY_SHARE = 0.1
FEW_STRAY_WORDS = 3
# With no more distinct whole numbers than this, a column may be categories: 1, 2, 3+.
FEW_NUMBERS = 12
# In ASCII, as a pattern with every letter of Unicode takes a millisecond a column to compile.
_NUMBER_HINT = r"^[^a-zA-Z]*$|\d[eE][-+]?\d|\p{Sc}|(?i)^[-+]?inf"
_WITH_UNIT = r"^[-+]?\d[\d.,]* ?[a-zA-Zµ°][a-zA-Z²³/.]{0,7}$"
_CODE_WITH_LETTER = r"^([a-zA-Z]{1,3}-?\d[\d.]*[a-zA-Z]{0,3}|\d{4,}[a-zA-Z])$"  # V57, 85123A


class Parsed(NamedTuple):
    cells: TextColumn
    kind: Kind
    readings: Candidates | None = None


def parse_as(
    cells: TextColumn, kind: Kind, reason: str, century_start: str, *, may_be_nominal: bool = False
) -> Parsed:
    """Read a column whose kind is known, for a reason that a message can give."""
    if kind == "boolean":
        cells.refuse(
            ~cells.among(["true", "false"]) & ~cells.is_missing_number,
            f"which is not true or false {reason}. Correct it",
            _nominal_remedy(cells),
        )
    if kind == "duration":
        cells.refuse(
            np.isnat(read_durations(cells)) & ~cells.is_missing_number,
            f"which is not a duration {reason}. Write it as 36:00:00",
            ", or list it in --missing",
        )
    if kind not in ("numeric", "date"):
        return Parsed(cells, kind)
    readings = read_numbers(cells) if kind == "numeric" else read_dates(cells, century_start)
    _refuse_strays(readings, kind, reason, _nominal_remedy(cells) if may_be_nominal else "")
    return Parsed(cells, kind, readings)


def infer(cells: TextColumn, century_start: str) -> Parsed:
    """Infer a column's kind and parse it. Stray text among numbers or dates is refused."""
    if cells.is_missing.all():
        return Parsed(cells, "empty")
    sample = cells.sample() if len(cells.texts) > SAMPLE_SIZE else cells
    keep = _nominal_remedy(cells)
    # Plain numbers are spared the patterns, which are slow to compile.
    if not are_plain_numbers(sample):
        if are_booleans(sample) and are_booleans(cells):
            return Parsed(cells, "boolean")
        if _share(sample, sample.matching(DATE_HINT)) > 0.5:
            dates = read_dates(cells, century_start)
            if _few_strays(dates):
                _refuse_strays(dates, "date", "like the rest of the column", keep)
                return Parsed(cells, "date", dates)
        if _share(sample, sample.matching(DURATION_HINT)) > 0.5 and _are_durations(cells):
            return Parsed(cells, "duration")
        hinted = sample.matching(_NUMBER_HINT) & ~sample.is_missing_number
        if hinted.mean() < 0.25 and _share(sample, hinted) < 0.5:
            _notify_of_units(cells, sample)
            return Parsed(cells, "nominal")
    numbers = read_numbers(cells)
    if not numbers.is_read.any():
        return Parsed(cells, "nominal")
    if (codes := are_codes(cells) | _codes_with_letters(numbers)).any():
        if _share(cells, codes) < 0.5 < _share(cells, numbers.is_read):
            notice(
                f"{cells.cite(codes)}, a code, so all of it is read as categories. "
                f"For numbers, give --numeric {shown(cells.name)}."
            )
        return Parsed(cells, "nominal")
    if not numbers.is_stray.any() or _are_measurements(numbers):
        _refuse_strays(numbers, "numeric", "like the rest of the column", keep)
        return Parsed(cells, "numeric", numbers)
    if _share(cells, numbers.is_read) > 0.5:
        notice(f"{cells.cite(numbers.is_stray)} among numbers, so all of it is read as categories.")
    return Parsed(cells, "nominal")


def _are_durations(cells: TextColumn) -> bool:
    if len(cells.texts) <= FEW_NUMBERS and not cells.matching(SURE_DURATION).any():
        return False
    strays = np.isnat(read_durations(cells)) & ~cells.is_missing_number
    if 0 < _share(cells, strays) <= STRAY_SHARE:
        notice(
            f"{cells.cite(strays)} among times, so all of it is read as categories. "
            "Correct it, or list it in --missing."
        )
    return not strays.any()


def _codes_with_letters(numbers: Candidates) -> np.ndarray:
    """Cells such as V57 among 250.83, if most other text is such. One alone may be a slip."""
    cells, strays = numbers.cells, numbers.is_stray
    if strays.any() and cells.counts[strays].sum() > 1:
        codes = strays & cells.matching(_CODE_WITH_LETTER)
        if len(cells.distinct(codes)) > len(cells.distinct(strays & ~codes)):
            return codes
    return np.zeros_like(strays)


def _nominal_remedy(cells: TextColumn) -> str:
    return f", or keep the column as categories with --nominal {shown(cells.name)}"


def _notify_of_units(cells: TextColumn, sample: TextColumn) -> None:
    if len(sample.texts) > FEW_NUMBERS and _share(sample, sample.matching(_WITH_UNIT)) > 0.9:
        notice(
            f"{cells.cite(cells.matching(_WITH_UNIT))}, so it is read as categories. "
            "To read it as numbers, take the units out of its cells."
        )


def _share(cells: TextColumn, mask: np.ndarray) -> float:
    """The part of the filled rows whose text is in the mask."""
    if not mask.any():
        return 0.0
    filled = ~cells.is_missing_number
    return cells.counts[mask & filled].sum() / max(cells.counts[filled].sum(), 1)


def _few_strays(readings: Candidates) -> bool:
    counts = readings.cells.counts
    n_strays, n_read = counts[readings.is_stray].sum(), counts[readings.is_read].sum()
    return n_read > n_strays and n_strays <= max(1, STRAY_SHARE * (n_read + n_strays))


def _are_measurements(numbers: Candidates) -> bool:
    """Whether the numbers are too varied to be categories, and other cells are few."""
    cells = numbers.cells
    values = np.fmax(*numbers.values.values())[numbers.is_read]
    n_distinct = len(np.unique(values))
    if n_distinct > FEW_NUMBERS:
        return _few_strays(numbers) or len(cells.distinct(numbers.is_stray)) <= FEW_STRAY_WORDS
    varied = n_distinct > cells.counts[numbers.is_read].sum() / 2
    return _few_strays(numbers) and bool(varied or (values != np.rint(values)).any())


def _refuse_strays(readings: Candidates, kind: Kind, reason: str, other_remedy: str) -> None:
    n_others = readings.cells.counts[readings.is_stray].sum() - 1 if readings.is_stray.any() else 0
    readings.cells.refuse(
        readings.is_stray,
        f"which is not a {'date' if kind == 'date' else 'number'} {reason}"
        f"{f' (the first of {n_others + 1:,} such cells)' if n_others else ''}. "
        "Correct it",
        f", or list it in --missing{other_remedy}",
    )
