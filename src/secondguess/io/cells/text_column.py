"""A column of text, held so that work on it is done once for each distinct cell."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.runtime.arrays import Floats, Indices, Mask
from secondguess.runtime.errors import DataError, notice
from secondguess.table.columns import BLANKS, MISSING_MARKERS
from secondguess.table.schema import loose_spelling, normalize

SAMPLE_SIZE = 2000
SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")

# Ends the spelling of a typed number, whose point is no thousands mark. To Python it is a space.
EXACT = "\x1c"

Place = Callable[[int], str]  # names a row for a message: "sales.csv, line 7"


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Row ``i`` holds ``texts[codes[i]]``. Masks and parsed values run along ``texts``.

    ``numbers`` has the texts' values if all are known to be plain numbers, blanks or "nan".
    Each row then has a text of its own.
    """

    name: str
    texts: pa.Array
    codes: Indices
    place: Place
    missing: tuple[str, ...] = ()
    numbers: Floats | None = None
    # False for rows given to a model itself, where no flag could mend a cell.
    has_options: bool = True
    is_exact: Mask | None = None

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def is_missing(self) -> Mask:
        """Missing values in a column of any kind."""
        absent = self.among(BLANKS)
        for word in self.missing:
            absent |= self._spells(word)
        return absent

    @cached_property
    def is_missing_number(self) -> Mask:
        return self.is_missing | self.among(MISSING_MARKERS + SPREADSHEET_ERRORS)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """A value for each row, from one for each text."""
        return values[self.codes] if self.numbers is None else values

    def among(self, words: Iterable[str]) -> Mask:
        """Which texts are one of some ASCII words, which are not numbers, in any letter case."""
        lowered = pa.array([word.lower() for word in words], pa.string())
        if self.numbers is None:
            return to_mask(pc.is_in(pc.ascii_lower(self.texts), lowered))
        found = np.isnan(self.numbers)
        if found.any():
            found[found] = to_mask(pc.is_in(pc.ascii_lower(self.texts.filter(found)), lowered))
        return found

    def matching(self, pattern: str) -> Mask:
        return to_mask(pc.match_substring_regex(self.texts, pattern))

    def distinct(self, mask: Mask) -> list[str]:
        return pc.unique(self.texts.filter(mask)).to_pylist()

    def sample(self) -> "TextColumn":
        """Texts from all along the column, to rule a kind out cheaply."""
        texts = self.texts.take(np.arange(0, len(self.texts), len(self.texts) // SAMPLE_SIZE + 1))
        return replace(self, texts=texts, codes=np.arange(len(texts)), numbers=None, is_exact=None)

    def cite(self, mask: Mask) -> str:
        """The start of a message about the first cell whose text is in the mask."""
        row = int(mask[self.codes].argmax())
        text = self.texts[self.codes[row]].as_py()
        place = self.place(row)
        return f"{place}{': ' * bool(place)}column {shown(self.name)} holds {shown(text)}"

    def refuse(self, mask: Mask, problem: str, option: str = "") -> None:
        """``option`` ends the message with another remedy, where there are options."""
        if mask.any():
            raise DataError(f"{self.cite(mask)}, {problem}{option * self.has_options}.")

    def _spells(self, word: str) -> Mask:
        spelling = loose_spelling(word)
        found = to_mask(pc.equal(pc.utf8_lower(self.texts), word.strip().lower()))
        if spelling.removeprefix("-").replace(".", "", 1).isdecimal():
            zeros = "0*" if "." in spelling else "([.,]0*)?"
            found |= self.matching(f"^{spelling.replace('.', '[.,]')}{zeros}$")
        return found


class CellNotices:
    """Notices about the first cell of some sort in a column, however many batches have one."""

    def __init__(self) -> None:
        self._given: set[tuple[str, str]] = set()

    def give(self, cells: TextColumn, mask: Mask, remark: str) -> None:
        """A cell with no place is a client's, of which the server has nothing to tell."""
        if mask.any() and (cells.name, remark) not in self._given and cells.place(0):
            self._given.add((cells.name, remark))
            notice(cells.cite(mask) + remark)


def text_column(
    name: str,
    raw: pa.Array | pa.ChunkedArray,
    place: Place,
    missing: tuple[str, ...] = (),
    *,
    has_options: bool = True,
) -> TextColumn:
    """Trim and normalize a column's strings. Repeats are stored once, unless there are few."""
    raw = raw if isinstance(raw, pa.ChunkedArray) else pa.chunked_array([raw])
    head = raw[: 5 * SAMPLE_SIZE]
    if not len(raw) or (len(raw) > len(head) and len(pc.unique(head)) > 3 * SAMPLE_SIZE):
        texts, codes = raw.combine_chunks(), np.arange(len(raw))
        if (numbers := plain_numbers(texts)) is not None:  # They need no trimming.
            return TextColumn(name, texts, codes, place, missing, numbers, has_options)
    else:
        encoded = raw.dictionary_encode().combine_chunks()
        texts, codes = encoded.dictionary, encoded.indices.to_numpy()
    is_exact = to_mask(pc.ends_with(texts, EXACT))
    texts = pc.ascii_trim(texts, f" \t\n\r\0{EXACT}")
    foreign = pc.invert(pc.string_is_ascii(texts))
    if pc.any(foreign).as_py():
        tidied = pa.array(map(normalize, texts.filter(foreign).to_pylist()), texts.type)
        texts = pc.replace_with_mask(texts, foreign, tidied)
    return TextColumn(name, texts, codes, place, missing, None, has_options, is_exact)


def plain_numbers(texts: pa.Array) -> Floats | None:
    """The texts' values, NaN for blanks. None if any is not spelled as a program would."""
    try:
        for part in (texts[:100], texts):  # A cast is slow to fail, so try it on a few first.
            blank = pc.equal(pc.binary_length(part), 0)
            filled = pc.if_else(blank, None, part) if pc.any(blank).as_py() else part
            numbers = pc.cast(filled, pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.require(numbers.to_numpy(zero_copy_only=False), requirements="W")


def spelled(cell: object) -> str:
    """A workbook's or JSON's value as text, to be read with the text cells of its column."""
    return f"{cell}{EXACT}" if type(cell) is float else str(cell)


def expanded(texts: pa.Array, codes: Indices) -> pa.Array:
    """``texts.take(codes)``, which would reserve the distinct texts' mean length for every row."""
    if texts.nbytes < 100 * len(texts):
        return texts.take(codes)
    return pa.array(texts.to_numpy(zero_copy_only=False)[codes], texts.type)


def to_mask(verdicts: pa.Array) -> Mask:
    verdicts = verdicts.fill_null(False) if verdicts.null_count else verdicts
    return np.require(verdicts.to_numpy(zero_copy_only=False), requirements="W")


def shown(text: str) -> str:
    """A user's text for a message: quoted, its control characters spelled out, and short."""
    return repr(text if len(text) <= 60 else text[:59] + "…")
