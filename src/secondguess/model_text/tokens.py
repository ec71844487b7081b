"""Cutting model text into tokens, and errors that point at a place in it."""

import re
from typing import NamedTuple

from secondguess.runtime.errors import OptionError

MAX_LENGTH = 10_000
_CONTEXT = 36

_TOKEN = re.compile(
    r"""
      (?P<number> -? (?: [0-9]+ (?:_[0-9]+)* \.? [0-9]* | \.[0-9]+ ) (?: [eE] [-+]? [0-9]+ )? )
      (?! [\w.-] )
    | (?P<word> \w [\w.-]* )
    | (?P<quoted> ' (?: [^'\\] | \\. )* ' | " (?: [^"\\] | \\. )* " )
    | (?P<sign> [][(){},=:+] )
    | (?P<space> \s+ )
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    """``kind`` is "number", "word", "quoted", "end", or a sign itself."""

    kind: str
    text: str
    place: int


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_LENGTH:
        raise OptionError(
            f"Model text has at most {MAX_LENGTH:,} characters, but this has {len(text):,}."
        )
    tokens, place = [], 0
    while place < len(text):
        match = _TOKEN.match(text, place)
        if match is None:
            if text[place] in "'\"":
                raise error_at(text, place, "This quote is never closed.")
            raise error_at(
                text, place, f"{text[place]!r} has no meaning here. Put it in quotes if it is text."
            )
        if match.lastgroup != "space":
            kind = match[0] if match.lastgroup == "sign" else str(match.lastgroup)
            tokens.append(Token(kind, match[0], place))
        place = match.end()
    return [*tokens, Token("end", "", place)]


def error_at(text: str, place: int, problem: str) -> OptionError:
    """The problem, then the text with a mark under the place."""
    start = max(place - _CONTEXT, 0)
    before = "..." * (start > 0) + text[start:place]
    after = text[place : place + _CONTEXT] + "..." * (place + _CONTEXT < len(text))
    line = "".join(letter if letter.isprintable() else " " for letter in before + after)
    return OptionError(f"{problem}\n  {line}\n  {' ' * len(before)}^")
