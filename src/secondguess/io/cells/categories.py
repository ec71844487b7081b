"""Columns of words, and of true and false."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.cells.text_column import SAMPLE_SIZE, Cells, shown, tidy, to_mask
from secondguess.io.formulas import unescape
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import notice


def word_column(cells: Cells, gaps: Mask, known: Iterable[Any] = ()) -> pd.Series:
    """Strings as they were spelled. A ``known`` label gets back what tidying took from it."""
    texts = unescape(cells.texts)
    labels = {label for label in known if isinstance(label, str)}
    for label in labels:
        if not label.isascii() and tidy(label) not in labels:
            texts = pc.if_else(pc.equal(texts, tidy(label)), label, texts)
    texts = pc.if_else(gaps, None, texts.cast(pa.large_string()))
    return texts.take(cells.codes).to_pandas()


def verbatim(cells: Cells) -> pd.Series:
    """Text that no model will see, in which only a blank is a gap."""
    return word_column(cells, cells.among([""]))


def are_booleans(cells: Cells) -> bool:
    spelled = cells.among(["true", "false"]) & ~cells.is_gap
    return bool(spelled.any() and (spelled | cells.is_gap_among_numbers).all())


def boolean_column(cells: Cells) -> Any:
    values = cells.among(["true"])[cells.codes]
    gaps = cells.is_gap_among_numbers[cells.codes]
    return pd.arrays.BooleanArray(values, gaps) if gaps.any() else values


def mention_lookalikes(cells: Cells, gaps: Mask) -> None:
    """Point out two values that may be one, spelled carelessly. They stay two: hid is not hId."""
    if len(cells.texts) > SAMPLE_SIZE:
        return
    seen: dict[str, str] = {}
    for text in cells.distinct(~gaps):
        key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        if (first := seen.setdefault(key, text)) != text:
            notice(
                f"{cells.cite(to_mask(pc.equal(cells.texts, text)))}, and elsewhere "
                f"{shown(first)}. They count as two values; spell them alike if they are one."
            )
            return
