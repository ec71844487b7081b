"""Numbers with a unit after them, as in 998 CC, 19M and 10,000+."""

import re
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import TextColumn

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
