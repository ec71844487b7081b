"""ARFF's tokens. A token keeps its quotes, as a bare ``?`` and a quoted one differ."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from secondguess.io.limits import MAX_CELL_LENGTH, long_cell

BARE = r"""[^\x00-\x20,%{}'"]+"""
_QUOTED = r"""'(?:[^'\\\n]++|\\.?)*+'?|"(?:[^"\\\n]++|\\.?)*+"?"""
_TOKEN = re.compile(rf"{BARE}|{_QUOTED}|[{{}}]|%.*", re.DOTALL)
# A line ends at a line feed, unless a backslash inside quotes escapes it.
_LINE = re.compile(rf"""(?:[^\n'"%]++|{_QUOTED})*+(?:%[^\n]*+)?(?:\n|\Z)""", re.DOTALL)
_INSIDE = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.?)*+)""", re.DOTALL)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.?)", re.DOTALL)
_CONTROLS = dict(zip("nrtabfv", "\n\r\t\a\b\f\v", strict=True))


class Line(NamedTuple):
    number: int
    tokens: list[str]
    end: int  # where in the text the next line starts


def lines_of(text: str, file: str, number: int = 1) -> Iterator[Line]:
    """The lines that hold more than a comment."""
    for match in _LINE.finditer(text):
        line = match[0]
        tokens = _TOKEN.findall(line)
        if tokens and tokens[-1][0] == "%":
            tokens.pop()
        if len(line) > MAX_CELL_LENGTH and any(len(token) > MAX_CELL_LENGTH for token in tokens):
            raise long_cell(f"{file}, line {number}")
        if tokens:
            yield Line(number, tokens, match.end())
        number += line.count("\n")


def unquote(token: str) -> str:
    quoted = _INSIDE.match(token)
    return _ESCAPE.sub(_unescape, quoted[2]) if quoted else token


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if "0" <= code[:1] <= "7" else _CONTROLS.get(code, code)
