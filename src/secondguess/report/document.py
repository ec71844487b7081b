"""A result in words and tables, ready for any renderer. All its text is plain, never markup."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

MARKS = {1: "+", -1: "-", 0: ""}


@dataclass(frozen=True)
class Cell:
    """``verdict`` is 1 for significantly better and -1 for worse, and is shown as a mark."""

    text: str
    emphasis: Literal["plain", "strong", "faint"] = "plain"
    verdict: int = 0


@dataclass(frozen=True)
class Grid:
    """A table. Its first ``n_labels`` columns hold words, and the rest figures."""

    header: list[str]
    rows: list[list[Cell]]
    title: str = ""
    n_labels: int = 1


@dataclass(frozen=True)
class Listing:
    """Text whose lines and spaces matter, such as a tree or a command to copy."""

    text: str
    title: str = ""


@dataclass(frozen=True, eq=False)
class Document:
    """The finding in a sentence, its evidence, and notes on how to read that.

    Programs get ``records`` as CSV; JSON adds the ``facts`` that fit in no row.
    """

    finding: str
    evidence: list[Grid | Listing]
    notes: list[str]
    records: "pd.DataFrame"
    facts: dict[str, Any] = field(default_factory=dict)
