"""Categorical and boolean columns, and text that must not run as a formula in a spreadsheet.

An apostrophe goes before the text. One also goes before a ``?`` that is a label and not missing,
and before any text that would otherwise seem to carry such an apostrophe already.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import SAMPLE_SIZE, TextColumn, expanded, shown, to_mask
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import notice
from secondguess.table.schema import loose_spelling, normalize

_GUARDED = r"(?:[\s\pZ]*[-=+@＝＋－＠]|[\t\r]|\?$)"
_LONE_SIGN_OR_NUMBER = r"^(?:[-=+@]|[-+][\d.,]*\d\.?(?:[eE][-+]?\d+)?%?)$"


def escape(texts: pa.Array) -> pa.Array:
    """For delimited text, where a spreadsheet decides for itself what a cell is."""
    guarded = pc.match_substring_regex(texts, f"^'*{_GUARDED}")
    harmless = pc.match_substring_regex(texts, _LONE_SIGN_OR_NUMBER)
    return _prefixed(texts, pc.and_not(guarded, harmless))


def escape_for_workbook(texts: pa.Array) -> pa.Array:
    """A workbook's text cell never runs, so only what reading would alter is escaped."""
    return _prefixed(texts, pc.match_substring_regex(texts, rf"^'+{_GUARDED}|^\?$"))


def unescape(texts: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(texts, "'")).as_py():
        return texts
    escaped = pc.match_substring_regex(texts, f"^'+{_GUARDED}")
    return pc.if_else(escaped, pc.utf8_slice_codeunits(texts, 1), texts)


def _prefixed(texts: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


_TRUE, _FALSE = ("1", "1.0", "1,0", "t", "yes"), ("0", "0.0", "0,0", "f", "no")
TRUTHS = ("true", "false", *_TRUE, *_FALSE)


def string_column(cells: TextColumn, absent: Mask, known: Iterable[Any] = ()) -> pd.Series:
    """Strings as they were spelled. A ``known`` label keeps its Unicode form and its spaces."""
    texts = unescape(cells.texts)
    labels = {label for label in known if isinstance(label, str)}
    if spellings := {normalize(x): x for x in sorted(labels) if normalize(x) not in labels}:
        found = pc.index_in(texts, pa.array(spellings.keys(), texts.type))
        texts = pc.coalesce(pa.array(spellings.values(), texts.type).take(found), texts)
    texts = pc.if_else(absent, None, texts.cast(pa.large_string()))
    return expanded(texts, cells.codes).to_pandas()


def verbatim(cells: TextColumn) -> pd.Series:
    """Text that no model will see, in which only a blank is missing."""
    return string_column(cells, cells.among([""]))


def are_booleans(cells: TextColumn) -> bool:
    spelled = cells.among(["true", "false"]) & ~cells.is_missing
    return bool(spelled.any() and (spelled | cells.is_missing_number).all())


def boolean_column(cells: TextColumn) -> Any:
    values = cells.among(["true"])[cells.codes]
    absent = cells.is_missing_number[cells.codes]
    return pd.arrays.BooleanArray(values, absent) if absent.any() else values


def booleans_as_numbers(cells: TextColumn) -> TextColumn:
    """With 1 and 0 for true and false."""
    return _respelled(cells, {"true": "1", "false": "0"})


def booleans_like(cells: TextColumn, known: Sequence[Any]) -> TextColumn:
    """With true and false spelled as training spelled them, if it had no other values."""
    spellings = {loose_spelling(label) for label in known[:3]}
    if spellings and spellings <= {"1", "0"}:
        return booleans_as_numbers(cells)
    if spellings and spellings <= {"true", "false"}:
        return _respelled(cells, dict.fromkeys(_TRUE, "true") | dict.fromkeys(_FALSE, "false"))
    return cells


def _respelled(cells: TextColumn, spellings: dict[str, str]) -> TextColumn:
    found = pc.index_in(pc.ascii_lower(cells.texts), pa.array(spellings.keys(), cells.texts.type))
    new = pa.array(spellings.values(), cells.texts.type).take(found)
    texts = pc.if_else(cells.is_missing, "", pc.coalesce(new, cells.texts))
    return replace(cells, texts=texts, numbers=None)


def notify_of_similar_values(cells: TextColumn, absent: Mask) -> None:
    """Point out two values that may be one, spelled carelessly. Both stay, as case may matter."""
    if len(cells.texts) > SAMPLE_SIZE:
        return
    seen: dict[str, str] = {}
    for text in cells.distinct(~absent):
        key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        if (first := seen.setdefault(key, text)) != text:
            notice(
                f"{cells.cite(to_mask(pc.equal(cells.texts, text)))}, and elsewhere "
                f"{shown(first)}. They count as two values; spell them alike if they are one."
            )
            return
