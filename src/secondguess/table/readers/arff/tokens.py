"""ARFF's tokens. A token keeps its quotes, as a bare ``?`` and a quoted one differ."""

import re
from collections.abc import Iterator

_QUOTED = r"""'(?:[^'\\\n]++|\\.?)*+'?|"(?:[^"\\\n]++|\\.?)*+"?"""
_TOKEN = re.compile(rf"""[^\x00-\x20,%{{}}'"]++|\n|{_QUOTED}|[{{}}]|%[^\n]*+""", re.DOTALL)
_INSIDE = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.?)*+)""", re.DOTALL)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.?)", re.DOTALL)
_CONTROLS = dict(zip("nrtabfv", "\n\r\t\a\b\f\v", strict=True))


def lines_of(text: str, line: int = 1) -> Iterator[tuple[int, list[str], int]]:
    """Each line that has tokens: its number, its tokens, and where in the text it ends."""
    tokens: list[str] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            if tokens:
                yield line, tokens, match.end()
                line += sum(token.count("\n") for token in tokens)
                tokens = []
            line += 1
        elif token[0] != "%":
            tokens.append(token)
    if tokens:
        yield line, tokens, len(text)


def unquote(token: str) -> str:
    quoted = _INSIDE.match(token)
    return _ESCAPE.sub(_unescape, quoted[2]) if quoted else token


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if "0" <= code[:1] <= "7" else _CONTROLS.get(code, code)
