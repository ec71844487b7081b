"""ARFF's tokens, and a file's declarations."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from secondguess.io.cells.text_column import shown
from secondguess.io.limits import MAX_CELL_LENGTH, check_width, long_cell
from secondguess.runtime.errors import DataError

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


_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
# A run of letters that is not listed means what its single letter does.
_DIRECTIVES = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S"},
    **{"S": "%f", "Z": "%z", "X": "%z", "z": "%Z", "%": "%%"},
}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()
    date_pattern: str = ""  # as the file gives it, in Java's notation

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}

    @property
    def date_format(self) -> str:
        """The date pattern in the notation of ``strptime``."""
        return _DATE_FIELD.sub(_directive, self.date_pattern)


def read_header(text: str, file: str) -> tuple[list[Attribute], int]:
    """The attributes, and where in the text the rows start."""
    attributes: dict[str, Attribute] = {}
    expected = ["@relation"]
    for line in lines_of(text, file):
        place, keyword = f"{file}, line {line.number}", line.tokens[0].lower()
        if keyword not in expected:
            raise DataError(
                f"{place}: expected {' or '.join(expected)}, but found {shown(line.tokens[0])}. "
                "An ARFF file has @relation, a line for each @attribute, and then @data."
            )
        if keyword == "@data":
            if len(line.tokens) > 1:
                raise DataError(f"{place}: text follows @data. Start the rows on the next line.")
            return list(attributes.values()), line.end
        if keyword == "@attribute":
            attribute = _attribute(line, place)
            if attributes.setdefault(attribute.name, attribute) is not attribute:
                raise DataError(
                    f"{place}: a second attribute is named {shown(attribute.name)}. Rename it."
                )
            check_width(len(attributes), file)
        expected = ["@attribute", "@data"] if attributes else ["@attribute"]
    raise DataError(f"{file} ends before its {expected[-1]} line. Check that the file is whole.")


def _attribute(line: Line, place: str) -> Attribute:
    if len(line.tokens) < 3 or line.tokens[1] in ("{", "}"):
        raise DataError(f"{place}: write an attribute as @attribute NAME TYPE.")
    name, kind, rest = unquote(line.tokens[1]), line.tokens[2].lower(), line.tokens[3:]
    place = f"{place}: attribute {shown(name)}"
    if re.match(r"(numeric|real|integer)($|[\[(])", kind):
        return Attribute(name, "numeric")
    if kind == "string":
        return Attribute(name, "string")
    if kind == "{":
        return Attribute(name, "nominal", _values(rest, place))
    if kind == "date":
        pattern = " ".join(map(unquote, rest)) or _DEFAULT_DATE_PATTERN
        fields = [match[0] for match in _DATE_FIELD.finditer(pattern) if match[2]]
        letters = {field[0] for field in fields}
        if not letters <= _DIRECTIVES.keys() or len(letters) < len(fields):
            raise DataError(
                f"{place} has the date pattern {shown(pattern)}, which cannot be read. "
                "Use the letters y, M, d, D, E, H, h, a, m, s, S, X, Z and z, in one place each."
            )
        return Attribute(name, "date", date_pattern=pattern)
    if kind == "relational":
        raise DataError(
            f"{place} is relational, which is not supported. Flatten it into ordinary columns."
        )
    raise DataError(
        f"{place} has the unknown type {shown(line.tokens[2])}. Use numeric, string, date or "
        "{a list of values}, and quote a name that has spaces."
    )


def _values(tokens: list[str], place: str) -> tuple[str, ...]:
    if tokens[-1:] != ["}"] or not {"{", "}"}.isdisjoint(tokens[:-1]):
        raise DataError(
            f"{place} needs its values on one line, ending in one closing brace. "
            "Quote values that hold braces, quotes or %."
        )
    values = tuple(map(unquote, tokens[:-1]))
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise DataError(
            f"{place} lists {shown(repeated[0])} twice. Remove one, or quote values with spaces."
        )
    return values


def _directive(match: re.Match[str]) -> str:
    if match[1] is not None:
        return match[1].replace("%", "%%") or "'"
    return _DIRECTIVES.get(match[0], _DIRECTIVES[match[0][0]])
