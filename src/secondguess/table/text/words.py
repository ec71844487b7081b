"""Splitting text into words, in any script."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import numpy as np

# These scripts put no spaces between words. Each Chinese or Japanese character counts as one.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
# In Thai, Lao, Burmese and Khmer, so does a consonant with the vowels that are written around it.
_CLUSTERED = "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
_LEADING_VOWELS, _TRAILING_VOWELS = "\u0e40-\u0e44\u0ec0-\u0ec4", "\u0e30\u0e32\u0eb0\u0eb2"
_UNSPACED = _IDEOGRAPHS + _CLUSTERED
# Emoji, and the marks that give a tone.
_SIGNS = "!?%$£€\u2600-\u27bf\U0001f300-\U0001faff"
# The end of a long text adds little, and would take time and memory without bound.
MAX_CHARACTERS = 20_000

_DIGITS = re.compile(r"[0-9][0-9]+")
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z]+)?|[!?%$]")
_IS_UNSPACED, _IS_CLUSTERED = re.compile(f"[{_UNSPACED}]"), re.compile(f"[{_CLUSTERED}]")
_PIECE = re.compile(rf"[{_IDEOGRAPHS}]|[{_CLUSTERED}]{{1,4}}|[^\s{_UNSPACED}]+")
# Between words of a list, a path or a name in code, as in "comedy|drama".
_SEPARATOR = re.compile(r"(?<=[^\W\d_]{3})[/|,;_](?=[^\W\d_]{3})")
# ONNX can neither fold case nor strip signs, so it needs a list of each word's spellings.
_BEFORE, _AFTER = ("", "(", '"'), ("", *'.,!?:;)"', "...", "!!", "!!!", ").", '."')
_PLAIN_PIECE = re.compile(
    f"(?:{'|'.join(map(re.escape, _BEFORE))})"
    r"""([^\s.,!?:;()"]+)"""
    f"(?:{'|'.join(map(re.escape, _AFTER))})"
)


@cache
def _any_word() -> re.Pattern[str]:
    """Python's \\w leaves out accents that are written apart, and many scripts' vowel signs."""
    marks = "".join(x for x in map(chr, range(0x300, 0x3100)) if unicodedata.category(x)[0] == "M")
    cluster = f"[{_LEADING_VOWELS}]?[{_CLUSTERED}][{marks}{_TRAILING_VOWELS}]*"
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(
        rf"{letter}(?:{letter}|[{marks}])*(?:'[a-z]+)?|[{_IDEOGRAPHS}{_SIGNS}]|{cluster}"
    )


def split_words(text: Any) -> list[str]:
    """In order, and in lower case. Numbers, emoji and signs such as "?" count as words."""
    text = as_read(text)
    return (_ASCII_WORD if text.isascii() else _any_word()).findall(text)


def as_read(text: Any) -> str:
    """In lower case and in Unicode's plain forms, as its words are spelled."""
    text = str(text)[:MAX_CHARACTERS]
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def clusters_in(text: str) -> list[str]:
    """The words of a text that are of Thai, Lao, Burmese or Khmer."""
    return (
        list(filter(_IS_CLUSTERED.match, split_words(text))) if _IS_CLUSTERED.search(text) else []
    )


def split_at_spaces(text: Any) -> list[str]:
    """As ONNX can: the pieces between spaces that are among the ``spellings`` of some word."""
    found = (match[1] for x in str(text).split(" ") if (match := _PLAIN_PIECE.fullmatch(x)))
    return [word for x in found if x in ((word := x.lower()), word.capitalize(), word.upper())]


def spellings(word: str) -> list[str]:
    """Every piece that ``split_at_spaces`` reads as this word."""
    cased = dict.fromkeys([word, word.capitalize(), word.upper()])
    pieces = map("".join, product(_BEFORE, cased, _AFTER))
    return [piece for piece in pieces if split_at_spaces(piece) == [word]]


def is_unspaced(word: str) -> bool:
    """Whether it is of a script that puts no spaces between words."""
    return _IS_UNSPACED.match(word) is not None


def join_words(words: list[str] | tuple[str, ...]) -> str:
    """As their script writes them."""
    return re.sub(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])", "", " ".join(words))


def text_length(text: str) -> int:
    """A number counts as one character, or a serial's length would tell its place in the file."""
    return len(_DIGITS.sub("0", text))


def without_words(text: str, words: Iterable[str]) -> str:
    """With blanks in their place, so that it is as long as before."""
    patterns = (
        rf"(?<!\w){re.escape(x)}(?!\w)" if x[0].isalnum() and not is_unspaced(x) else re.escape(x)
        for x in words
    )
    return re.sub("|".join(patterns), lambda x: " " * text_length(x[0]), text, flags=re.IGNORECASE)


def count_pieces(label: Any) -> int:
    """Those between spaces or other separators, near its start."""
    return len(_PIECE.findall(_SEPARATOR.sub(" ", str(label)[:500])))


def typical_pieces(labels: list[Any]) -> float:
    """The median of ``count_pieces``, in a sample."""
    return float(np.median(list(map(count_pieces, labels[:: len(labels) // 500 + 1])) or [0]))
