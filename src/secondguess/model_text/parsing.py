"""The tokens and grammar of model text. Nothing in the text is ever evaluated.

value = term {"+" term}
term  = number | quoted | word ["(" [word "="] value, ... ")"]
      | "[" value, ... "]" | "(" value, ... ")" | "{" value ":" value, ... "}"
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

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


MAX_DEPTH = 20
MAX_DIGITS = 100
CONSTANTS = {"true": True, "false": False, "none": None}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Node:
    """A piece of the text, found at ``place``.

    A literal's ``value`` is itself, and a word's or a call's is its name. ``items`` are a list's
    elements, a dict's keys and values in turn, or a call's unnamed arguments.
    """

    kind: Literal["literal", "word", "call", "list", "tuple", "dict"]
    place: int
    value: Any = None
    items: tuple["Node", ...] = ()
    options: tuple[tuple[Token, "Node"], ...] = ()

    @property
    def depth(self) -> int:
        parts = [*self.items, *(node for _, node in self.options)]
        return max((part.depth + 1 for part in parts), default=0)


def parse(text: str) -> Node:
    """The one value that the text holds."""
    parser = _Parser(text)
    node = parser.value()
    parser.expect("end", "'+' or the end of the text")
    return node


def split_list(text: str) -> list[str]:
    """The pieces of a comma-separated list. Commas inside brackets belong to their piece."""
    parser = _Parser(text)

    def piece() -> str:
        start = parser.next.place
        parser.value()
        return text[start : parser.next.place].strip()

    return parser.separated(piece, "end")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._unread = tokenize(text)[::-1]
        self._open_brackets = 0

    @property
    def next(self) -> Token:
        return self._unread[-1]

    def expect(self, kind: str, wanted: str) -> None:
        if not self._skip(kind):
            raise self._unexpected(wanted)

    def value(self) -> Node:
        node = self._term()
        while node.depth <= MAX_DEPTH and self._skip("+"):
            node = Node("call", node.place, "rectify", (node, self._term()))
        if node.depth > MAX_DEPTH:
            raise self._too_deep()
        return node

    def separated(self, read: Callable[[], Item], closing: str) -> list[Item]:
        """Read items between commas, and then the closing token."""
        self._open_brackets += 1
        if self._open_brackets > MAX_DEPTH + 1:
            raise self._too_deep()
        items = []
        while not self._skip(closing):
            items.append(read())
            if self.next.kind != closing:
                self.expect(",", "','" if closing == "end" else f"',' or {closing!r}")
        self._open_brackets -= 1
        return items

    def _term(self) -> Node:
        token = self.next
        if self._skip("number"):
            return Node("literal", token.place, self._number(token))
        if self._skip("quoted"):
            return Node("literal", token.place, re.sub(r"(?s)\\(.)", r"\1", token.text[1:-1]))
        if self._skip("word"):
            if self._skip("("):
                return self._call(token)
            if token.text.lower() in CONSTANTS:
                return Node("literal", token.place, CONSTANTS[token.text.lower()])
            return Node("word", token.place, token.text)
        if self._skip("["):
            return Node("list", token.place, items=tuple(self.separated(self.value, "]")))
        if self._skip("("):
            return self._group(token)
        if self._skip("{"):
            entries = self.separated(self._entry, "}")
            return Node("dict", token.place, items=sum(entries, ()))
        raise self._unexpected("a model, a number, a word or a list")

    def _number(self, token: Token) -> int | float:
        if len(token.text) > MAX_DIGITS:
            raise error_at(self._text, token.place, f"A number has at most {MAX_DIGITS} digits.")
        return float(token.text) if re.search("[.eE]", token.text) else int(token.text)

    def _group(self, opening: Token) -> Node:
        """As in Python, ``(a+b)`` only groups, while ``(a,)`` and ``(a, b)`` are tuples."""
        items = self.separated(lambda: (self.value(), self.next.kind), ")")
        if len(items) == 1 and items[0][1] == ")":
            return items[0][0]
        return Node("tuple", opening.place, items=tuple(node for node, _ in items))

    def _entry(self) -> tuple[Node, ...]:
        key = self.value()
        if key.kind not in ("literal", "word"):
            raise error_at(self._text, key.place, "A dict's key is a word or a number.")
        self.expect(":", "':'")
        return key, self.value()

    def _call(self, name: Token) -> Node:
        members: list[Node] = []
        options: list[tuple[Token, Node]] = []

        def argument() -> None:
            token = self.next
            if token.kind == "word" and self._unread[-2].kind == "=":
                del self._unread[-2:]
                options.append((token, self.value()))
                return
            members.append(self.value())
            if options:
                problem = "Members come before options, and an option is written name=value."
                raise error_at(self._text, token.place, problem)

        self.separated(argument, ")")
        return Node("call", name.place, name.text, tuple(members), tuple(options))

    def _skip(self, kind: str) -> bool:
        found = self.next.kind == kind
        if found:
            self._unread.pop()
        return found

    def _unexpected(self, wanted: str) -> OptionError:
        found = "the text ends" if self.next.kind == "end" else f"found {self.next.text[:40]!r}"
        return error_at(self._text, self.next.place, f"Expected {wanted}, but {found}.")

    def _too_deep(self) -> OptionError:
        return error_at(self._text, self.next.place, f"Model text nests at most {MAX_DEPTH} deep.")
