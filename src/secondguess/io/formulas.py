"""Keeping text from running as a formula in a spreadsheet, in a way that reading undoes.

An apostrophe goes before the text. One also goes before a ``?`` that is a label and not missing,
and before any text that would otherwise seem to carry such an apostrophe already.
"""

import pyarrow as pa
import pyarrow.compute as pc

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
