"""What a table's columns are, and how names and labels are matched, whatever their letter case."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, SupportsIndex

import numpy as np

from secondguess.runtime.arrays import Codes, Mask
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import DataError, listing, suggestion
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.temporal import utc_offsets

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
    decimal = _NEEDLESS_DECIMALS.fullmatch(text) if "." in text else None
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


Kind = Literal["numeric", "nominal", "date"]


@dataclass(frozen=True)
class Column:
    """One column. To a learner a date is a number: seconds since 1970, in UTC.

    A nominal column's ``values`` are ``declared`` if the input listed them (a categorical), and
    are otherwise the ones that were seen, sorted. ``time_zone`` is that of the dates in training:
    empty if they had none, and None if that is not known. Declared values are ``ordered`` if the
    input said that they go from low to high.
    """

    name: str
    kind: Kind = "numeric"
    values: tuple[Any, ...] = ()
    declared: bool = True
    time_zone: str | None = field(default=None, compare=False)
    ordered: bool = field(default=False, compare=False)

    _upgrades: ClassVar = [
        Upgrade("time_zone", add={"time_zone": None}),
        Upgrade("ordered", add={"ordered": False}),
    ]

    @property
    def is_nominal(self) -> bool:
        return self.kind == "nominal"

    @derived()
    def holds_text(self) -> bool:
        """Whether any value is a string, or may be, as a preparer keeps none of free text."""
        return self.is_nominal and (not self.values or any(type(x) is str for x in self.values))

    @derived()
    def _index(self) -> LabelIndex:
        return ValueIndex(self.values)

    @property
    def exact_codes(self) -> Mapping[Hashable, int]:
        return self._index.exact

    def codes_of(self, labels: Sequence[Hashable]) -> Codes:
        """Each label's position among the values, or -1 if it is not one of them."""
        return np.fromiter(map(self._index.find, labels), np.int32, len(labels))

    def unused_label(self, word: str) -> str:
        """The word in as many brackets as tell it from every value."""
        label = f"({word})"
        return label if self._index.find(label) < 0 else self.unused_label(label)

    def spell(self, cell: float) -> str:
        """An encoded cell as text, in the user's terms."""
        if np.isnan(cell):
            return "?"
        if self.is_nominal:
            return str(self.values[int(cell)])
        if self.kind == "date":
            cell += utc_offsets(np.array([cell]), self.time_zone)[0]
            return str(np.datetime64(round(cell), "s")).removesuffix("T00:00:00").replace("T", " ")
        return f"{cell:.0f}" if 1e5 <= abs(cell) < 1e15 else f"{cell:.6g}"


@dataclass(frozen=True)
class Schema:
    """A table's columns, in order.

    They were ``named`` by strings, or ``labelled`` by other things such as integers or tuples,
    which are kept as text. With neither, they match by position.
    """

    columns: tuple[Column, ...]
    named: bool = True
    labelled: bool = False

    _upgrades: ClassVar = [Upgrade("labelled", add={"labelled": False})]

    def __len__(self) -> int:
        return len(self.columns)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, position: SupportsIndex) -> Column:
        return self.columns[position]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_nominal(self) -> Mask:
        return np.array([column.is_nominal for column in self], dtype=bool)

    @property
    def n_values(self) -> Codes:
        """How many values each column has; 0 for numbers and dates."""
        return np.array([len(column.values) for column in self], dtype=np.int32)

    @property
    def labels(self) -> list[Hashable]:
        """What to call the columns in a frame."""
        if not (self.named or self.labelled):
            return list(range(len(self)))
        return [int(name) if self._is_numbered else name for name in self.names]

    @derived()
    def _is_numbered(self) -> bool:
        return self.labelled and all(name.removeprefix("-").isdecimal() for name in self.names)

    def matches_by_name(self, labels: Sequence[Hashable]) -> bool:
        """Whether columns with these labels are to be found by name, and not by position."""
        if not len(labels):
            return False
        if not (self.named or self.labelled):
            # Among other columns, as in a server's log, only x0, x1 and so on can be meant.
            return len(labels) > len(self) and set(self.names) <= set(map(str, labels))
        if not set(self.names).isdisjoint(map(str, labels)):
            return True
        # Numbers that the other side lacks say no more than where a column stands.
        are_numbers = all(isinstance(label, int) for label in labels)
        return are_numbers == self._is_numbered and list(labels) != list(range(len(labels)))


def find_columns(wanted: Sequence[Hashable], names: Sequence[Hashable]) -> list[int]:
    """The position of each wanted name, whatever its letter case. Missing ones are an error."""
    index = LabelIndex(names)
    with suppress(KeyError):
        return [index.exact[name] for name in wanted]
    positions = [index.find(name) for name in wanted]
    exact = set(wanted).intersection(names)
    # Where `a` and `A` are both wanted, one cannot stand in for the other.
    missing = [
        name
        for name, position in zip(wanted, positions, strict=True)
        if position < 0 or (names[position] != name and names[position] in exact)
    ]
    if missing:
        spare = [name for name in names if name not in exact]
        raise DataError(
            f"The table has no column {listing(missing)}.{suggestion(missing[0], spare)} "
            f"Its columns are {listing(names, limit=30)}."
        )
    return positions
