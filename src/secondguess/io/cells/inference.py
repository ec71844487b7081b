"""Type inference: whether a column is numeric, a date, a duration, boolean or categorical."""

from typing import Literal, NamedTuple

import numpy as np

from secondguess.io.cells.ambiguity import Candidates
from secondguess.io.cells.categories import are_booleans
from secondguess.io.cells.dates import (
    DATE_HINT,
    SURE_DURATION,
    WORDED_DURATION,
    may_be_days,
    may_be_durations,
    read_dates,
    read_durations,
)
from secondguess.io.cells.numbers import (
    SHORTENED,
    WITH_UNIT,
    are_codes,
    are_plain_numbers,
    count_units,
    differ_by_zeros,
    read_numbers,
    without_unit,
)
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
_UNIT_HINT = r"^[^a-zA-Z]{0,2}\d"
_MOST_UNITS = 5
_MOST_CLASSES = 100
_CODE_WITH_LETTER = r"^([a-zA-Z]{1,3}-?\d[\d.]*[a-zA-Z]{0,3}|\d{4,}[a-zA-Z])$"  # V57, 85123A
_CODE_LIKE_A_UNIT = r"^0\d|^\d{7,}[A-Z]$"  # 0012K, 12345678M


class Parsed(NamedTuple):
    cells: TextColumn
    kind: Kind
    readings: Candidates | None = None
    unit: str | None = None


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


def infer(cells: TextColumn, century_start: str, is_target: bool = False) -> Parsed:
    """Infer a column's kind and parse it. Stray text among numbers or dates is refused."""
    if cells.is_missing.all():
        return Parsed(cells, "empty")
    sample = cells.sample() if len(cells.texts) > SAMPLE_SIZE else cells
    keep = _nominal_remedy(cells)
    # Plain numbers are spared the patterns, which are slow to compile.
    if not are_plain_numbers(sample):
        if are_booleans(sample) and are_booleans(cells):
            return Parsed(cells, "boolean")
        if _share(sample, sample.matching(DATE_HINT)) > 0.5 and not may_be_days(cells):
            dates = read_dates(cells, century_start)
            if _few_strays(dates):
                _refuse_strays(dates, "date", "like the rest of the column", keep)
                return Parsed(cells, "date", dates)
        has_units = all(_share(sample, sample.matching(x)) > 0.5 for x in (_UNIT_HINT, WITH_UNIT))
        if has_units and (measured := _with_one_unit(cells, is_target)):
            return measured
        if _share(sample, may_be_durations(sample)) > 0.5 and _are_durations(cells):
            return Parsed(cells, "duration")
        if has_units:
            _notify_of_units(cells)
            return Parsed(cells, "nominal")
        hinted = sample.matching(_NUMBER_HINT) & ~sample.is_missing_number
        if hinted.mean() < 0.25 and _share(sample, hinted) < 0.5:
            return Parsed(cells, "nominal")
    numbers = read_numbers(cells)
    if not numbers.is_read.any():
        return Parsed(cells, "nominal")
    if (codes := are_codes(cells) | _codes_with_letters(numbers)).any():
        is_plain = _share(cells, codes) >= 0.5 and not cells.matching("[.,]")[codes].any()
        if not is_plain and _share(cells, numbers.is_read) > 0.5:
            notice(
                f"{cells.cite(codes)}, a code, so all of it is read as categories. "
                f"For numbers, give --numeric {shown(cells.name)}."
            )
        return Parsed(cells, "nominal")
    if not numbers.is_stray.any() or _are_measurements(numbers):
        _refuse_strays(numbers, "numeric", "like the rest of the column", keep)
        if (zeros := differ_by_zeros(cells)).any():
            notice(
                f"{cells.cite(zeros)}, and also that without its last zeros. They are read as one "
                f"number. If they are codes, give --nominal {shown(cells.name)}."
            )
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
    if not strays.any() and (worded := cells.matching(WORDED_DURATION)).any():
        notice(f"{cells.cite(worded)}, so it is read as durations, which a model sees as seconds.")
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


def _with_one_unit(cells: TextColumn, is_target: bool) -> Parsed | None:
    """As numbers, unless they may be names: two values, 3G and 4G, or the classes of a target."""
    if len(units := count_units(cells)) != 1:
        return None
    (unit,) = units
    numbers = read_numbers(bare := without_unit(cells, unit))
    values = np.unique(np.fmax(*numbers.values.values())[numbers.is_read])
    is_lettered = unit != SHORTENED and cells.matching(r"\d[A-Z]$").any()
    most_names = _MOST_CLASSES if is_target else FEW_NUMBERS if is_lettered else 2
    are_names = len(values) <= most_names and not (values % 1).any()
    has_codes = are_codes(bare).any() or cells.matching(_CODE_LIKE_A_UNIT).any()
    if are_names or numbers.is_stray.any() or has_codes:
        return None
    return Parsed(bare, "numeric", numbers, unit)


def _notify_of_units(cells: TextColumn) -> None:
    units = count_units(cells)
    if 0 < len(units) <= _MOST_UNITS and len(cells.texts) > 2:
        ((unit, _),) = units.most_common(1)
        if (strays := read_numbers(without_unit(cells, unit)).is_stray).any():
            notice(
                f"{cells.cite(strays)} among numbers with {unit!r}, so all of it is read as "
                "categories. For numbers, give them one unit, or list such cells in --missing."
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
