"""Matching names and labels regardless of letter case and spacing."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from functools import cached_property

_NEEDLESS_DECIMALS = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0*|(\.\d*[1-9])0*)")
# What a word processor or an East Asian keyboard makes of ASCII.
_PLAIN_FORMS = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans(
    "‘’“”\xa0\u3000", "''\"\"  "
)
_OTHER_TRUTH = {"true": "1", "false": "0", "1": "true", "0": "false"}


def normalize(text: str) -> str:
    """Text in Unicode NFC, without outer spaces or invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.strip().strip("\0\ufeff\u200b")


def loose_spelling(label: Hashable) -> str:
    """A label without its case, outer spaces or trailing decimal zeros. ``007`` stays ``007``."""
    text = normalize(str(label)).casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS)
    decimal = _NEEDLESS_DECIMALS.fullmatch(text)
    return decimal[1] + (decimal[2] or "") if decimal else text


class LabelIndex:
    """Finds labels among known ones: exactly, or else loosely where only one can be meant."""

    def __init__(self, known: Sequence[Hashable]) -> None:
        self.exact = {label: position for position, label in enumerate(known)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return _by_spelling(self.exact)

    def find(self, label: Hashable) -> int:
        """The label's position, or -1 if it is not known."""
        position = self.exact.get(label)
        if position is None and type(label) is str:
            position = self.exact.get(normalize(label))
        return self._loose.get(loose_spelling(label), -1) if position is None else position


class ValueIndex(LabelIndex):
    """For a column's values. If they are only true and false, 1 and 0 are those; and back."""

    @cached_property
    def _loose(self) -> dict[str, int]:
        positions = _by_spelling(self.exact)
        if positions.keys() <= _OTHER_TRUTH.keys():
            return {_OTHER_TRUTH[spelling]: at for spelling, at in positions.items()} | positions
        return positions


def _by_spelling(exact: dict[Hashable, int]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for label, position in exact.items():
        spelling = loose_spelling(label)
        positions[spelling] = -1 if spelling in positions else position
    return positions
