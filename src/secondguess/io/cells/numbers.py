"""Numbers as people and spreadsheets write them, with their symbols and units."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.ambiguity import Candidates
from secondguess.io.cells.text_column import SAMPLE_SIZE, TextColumn, plain_numbers, to_mask
from secondguess.runtime.arrays import Floats, Mask

# Beyond this a float64 cannot tell neighbouring whole numbers apart.
LARGEST_EXACT = 2**53
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc})"
_GROUPING = {".": ",", ",": "."}


def read_numbers(cells: TextColumn) -> Candidates:
    """The texts with a point, and with a comma, as the decimal mark."""
    readings = _under_both_marks(cells)
    if cells.is_exact is not None and cells.is_exact.any():
        readings.values[","] = np.where(cells.is_exact, *readings.values.values())
    return readings


def _under_both_marks(cells: TextColumn) -> Candidates:
    absent = cells.is_missing_number
    texts = pc.if_else(absent, None, cells.texts) if absent.any() else cells.texts
    is_cast = cells.numbers is not None and not cells.missing
    point = cells.numbers if is_cast else plain_numbers(texts)
    if point is None:
        texts, scale, currency = _strip_symbols(texts)
        return Candidates(cells, {mark: _parse(texts, mark) / scale for mark in ".,"}, currency)
    # Where a point separates thousands, only 1.234 and its like mean anything.
    lengths = pc.binary_length(cells.texts).to_numpy()
    if lengths[:100].sum() > 1000 and _any(texts[:100], r"\.\d{4}"):
        # The column has shown a decimal point, so only cells as short as -123.456 are in doubt.
        comma, short = np.full(len(point), np.nan), np.flatnonzero(lengths <= 8)
        comma[short] = _parse(texts.take(short), ",")
        return Candidates(cells, {".": point, ",": comma})
    dot = pc.find_substring(texts, ".").fill_null(-1).to_numpy()
    if (dot < 0).all():
        return Candidates(cells, {".": point, ",": point})
    comma = np.where(dot < 0, point, np.nan)
    grouped = (dot > 0) & (lengths - dot == 4)
    if grouped.any():
        comma[grouped] = _parse(texts.filter(grouped), ",")
    return Candidates(cells, {".": point, ",": comma})


def are_plain_numbers(cells: TextColumn) -> bool:
    numbers = plain_numbers(cells.texts.filter(~cells.is_missing_number))
    return numbers is not None and len(numbers) > 0


def are_codes(cells: TextColumn) -> Mask:
    """Digits whose spelling a number would lose: 007, 007.1, or more than a float64 holds.

    Among fractions, a whole number counts only for a leading zero, and only in the first rows.
    """
    padded = to_mask(pc.starts_with(cells.texts, "0")) & ~cells.is_missing
    padded[padded] = to_mask(pc.match_substring_regex(cells.texts.filter(padded), r"^0\d+[.,]\d+$"))
    return padded if padded.any() else _are_whole_codes(cells)


def differ_by_zeros(cells: TextColumn) -> Mask:
    """Texts such as 345.10, where 345.1 is there too."""
    if len(cells.texts) > SAMPLE_SIZE or not (zeros := cells.matching(r"[.,]\d+0$")).any():
        return np.zeros(len(cells.texts), bool)
    return zeros & to_mask(pc.is_in(pc.ascii_rtrim(cells.texts, "0"), cells.texts))


def _are_whole_codes(cells: TextColumn) -> Mask:
    texts = cells.texts
    if cells.numbers is not None and not (cells.numbers == np.rint(cells.numbers)).any():
        return np.zeros(len(texts), bool)
    codes = to_mask(pc.ascii_is_decimal(texts)) & ~cells.is_missing
    if not codes.any():
        return codes
    lengths = pc.binary_length(texts).to_numpy()
    padded = to_mask(pc.starts_with(texts, "0")) & (lengths > 1)
    codes &= padded | (lengths > 15)
    if codes.any() and cells.matching(r"[.,]\d").any():
        codes &= padded & (np.bincount(cells.codes[:SAMPLE_SIZE], minlength=len(texts)) > 0)
    return codes


def narrowed(numbers: Floats) -> np.ndarray:
    """Whole numbers as integers, however they were spelled."""
    for part in (numbers[:100], numbers):
        if not ((part == np.rint(part)) & (np.abs(part) <= LARGEST_EXACT)).all():
            return numbers
    return numbers.astype(np.int64)


def _strip_symbols(texts: pa.Array) -> tuple[pa.Array, Floats, str]:
    """Texts without a currency, percent sign or accountant's minus; divisors; the currency."""
    if not _any(texts, r"[^-+\d.,]|\d-"):
        return texts, np.ones(len(texts)), ""
    foreign = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    plain = [_to_ascii(text) for text in texts.filter(foreign).to_pylist()]
    texts = pc.replace_with_mask(texts, foreign, pa.array(plain, texts.type))
    # Amounts in a second currency are not comparable, so they stay unread.
    symbols = pc.extract_regex(texts, f"(?P<symbol>{_CURRENCY})").drop_null()
    if currency := symbols[0]["symbol"].as_py() if symbols else "":
        symbol = rf"\Q{currency}\E"
        texts = pc.replace_substring_regex(texts, rf"^([-+(]?){symbol} ?", r"\1")
        texts = pc.replace_substring_regex(texts, rf" ?{symbol}(\)?)$", r"\1")
    scale = np.where(to_mask(pc.ends_with(texts, "%")), 100.0, 1.0)
    for pattern, replacement in [(r" ?%$", ""), (r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2")]:
        if _any(texts, pattern):
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts, scale, currency


def _to_ascii(text: str) -> str:
    """Full-width digits, thin spaces and the true minus in ASCII. A power such as 10² stays."""
    if any(unicodedata.category(character) == "No" for character in text):
        return text
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")


def _parse(texts: pa.Array, mark: str) -> Floats:
    group = f"[{_GROUPING[mark]} ']"
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(,\d\d)+,\d{3}"  # lakhs and crores
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)"
    valid = pc.match_substring_regex(texts, rf"(?i)^[-+]?({digits}(e[-+]?\d+)?|inf(inity)?)$")
    texts = pc.if_else(valid, texts, None)
    for separator in (_GROUPING[mark], " ", "'"):
        texts = pc.replace_substring(texts, separator, "")
    texts = pc.replace_substring(texts, mark, ".")
    return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


# Stands for the endings that only shorten or round a number, and so may be mixed.
SHORTENED = "k, M, bn or +"
_POWERS = {"": "", "k": "e3", "K": "e3", "M": "e6", "bn": "e9", "B": "e9"}
_LETTER = r"[a-zA-ZÀ-ӿµ°º²³℃℉㌀-鿿]"
WITH_UNIT = (
    r"^(?P<number>[-+−]?\p{Sc}?\.?\d(?:[\d.,' ]*\d)?)(?P<ending>(?:[kKMB]|bn)?\+"
    rf"| ?(?:[ck]?m[23]|{_LETTER}{{1,12}}(?:[ ./]{{1,2}}{_LETTER}{{1,8}})?\.?))$"
)
# Ordinals, sizes of clothes, and parts of times and dates.
_NO_UNIT = re.compile(
    r"st|nd|rd|th|x+[sl]|[ap] ?m|day|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE
)


def count_units(cells: TextColumn) -> Counter[str]:
    """How many rows have each unit."""
    endings, units = _split(cells)[1].take(cells.codes).drop_null(), Counter[str]()
    found = pc.value_counts(endings).to_pylist()
    powers = {_power(each["values"]) for each in found}
    if len(powers) > 1 and None not in powers:  # Alone, 3B may be a flat and 300 K a temperature.
        return Counter({SHORTENED: len(endings)})
    for each in found:
        if not _NO_UNIT.fullmatch(unit := _unit(each["values"])):
            units[unit] += each["counts"]
    return units


def without_unit(cells: TextColumn, unit: str) -> TextColumn:
    """With bare numbers for those that have this unit. Other texts stay, to be refused."""
    numbers, endings = _split(cells)
    distinct = pc.unique(endings.drop_null())
    powers = [
        _power(x) if unit == SHORTENED else "" if _unit(x) == unit else None
        for x in distinct.tolist()
    ]
    powers = pa.array(powers, numbers.type).take(pc.index_in(endings, distinct))
    bare = pc.binary_join_element_wise(numbers, powers, pa.scalar("", numbers.type))
    return replace(cells, texts=pc.coalesce(bare, cells.texts))


def _split(cells: TextColumn) -> tuple[pa.Array, pa.Array]:
    found = pc.extract_regex(pc.if_else(cells.is_missing, None, cells.texts), WITH_UNIT)
    return pc.struct_field(found, "number"), pc.struct_field(found, "ending")


def _power(ending: str) -> str | None:
    return _POWERS.get(ending.strip(" +"))


def _unit(ending: str) -> str:
    """One spelling for cc and CC, or year and years. But mW is not MW, nor Mb MB."""
    if ending != "B" and ending.rstrip("+") in _POWERS:
        return SHORTENED
    unit = re.sub(r"[ .]+", " ", ending).strip()
    if re.fullmatch(r"[mM][A-Z]\w?|[kKMGT][bB]\S*", unit):
        return unit
    return re.sub(r"(?<=\w\w)s$", "", unit.lower())
