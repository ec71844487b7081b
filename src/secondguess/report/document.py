"""A result in words, tables and pictures, for any renderer. Its text is plain, never markup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MARKS = {1: "+", -1: "-", 0: ""}


@dataclass(frozen=True)
class Cell:
    """``verdict`` is 1 for significantly better and -1 for worse, and is shown as a mark."""

    text: str
    emphasis: Literal["plain", "strong", "faint"] = "plain"
    verdict: int = 0


@dataclass(frozen=True)
class Grid:
    """A table. Its first ``n_labels`` columns hold words, and the rest figures.

    A terminal gets only the first ``n_brief`` rows, if that is given.
    """

    header: list[str]
    rows: list[list[Cell]]
    title: str = ""
    n_labels: int = 1
    n_brief: int | None = None

    @cached_property
    def marked(self) -> list[bool]:
        """For each column, whether it needs room for a mark."""
        return [any(row[i].verdict for row in self.rows) for i in range(len(self.header))]


@dataclass(frozen=True)
class Listing:
    """Text whose lines and spaces matter, such as a tree or a command to copy.

    A terminal gets none that ``is_detail``.
    """

    text: str
    title: str = ""
    is_detail: bool = False


@dataclass(frozen=True)
class Picture:
    """Drawn only where it can be seen, so any costly work belongs inside ``draw``.

    ``size`` is width and height in inches. ``caption`` says how to read it.
    """

    title: str
    draw: "Callable[[Axes], object]"
    size: tuple[float, float] = (4.6, 3.8)
    caption: str = ""


Part: TypeAlias = Grid | Listing | Picture


@dataclass(frozen=True)
class Chapter:
    """A stretch of a long page: its words, then its parts, and then any ``points`` as a list."""

    title: str
    paragraphs: Sequence[str]
    parts: Sequence[Part]
    points: Sequence[str] = ()


@dataclass(frozen=True)
class Cover:
    """What ``kind`` of page it is, its ``title``, and a few ``facts`` to file it by."""

    kind: str
    title: str
    facts: dict[str, str]


@dataclass(frozen=True, eq=False)
class Document:
    """The finding in a sentence, its evidence, and notes on how to read that.

    Programs get ``records`` as CSV; JSON adds the ``facts`` that fit in no row. Only a page
    shows a ``cover`` and ``chapters``.
    """

    finding: str
    evidence: Sequence[Part]
    notes: list[str]
    records: "pd.DataFrame"
    facts: dict[str, Any] = field(default_factory=dict)
    cover: Cover | None = None
    chapters: Sequence[Chapter] = ()

    def of_version(self, version: str | None, parent: str | None = None) -> "Document":
        """Saying which model it is about. Predictions from elsewhere have no version."""
        if version is None:
            return self
        note = f"The model's version is {version}" + f", made from {parent}" * bool(parent) + "."
        facts = {"version": version} | ({"parent": parent} if parent else {})
        return replace(self, notes=[*self.notes, note], facts=facts | self.facts)
