"""Options for reading a file, and the conventions found in it. Quick to import, for ``--help``."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, ClassVar, Self

from secondguess.runtime.upgrades import Upgrade

# The column of weights that monitor gives the rows it picks. Those of one weight form a stratum.
SAMPLING_WEIGHT = "secondguess_weight"


@dataclass(frozen=True)
class ReadSettings:
    """The options of ``read_table``. The command line's flags carry the same names.

    ``ignored`` names the columns that a command will drop, so that no cell in them is refused.
    ``keep`` names those that it also wants as they were spelled, and so does ``keys``, though the
    table need not have those. With ``keep_all``, it wants every column so.
    """

    query: str | PathLike[str] | None = None
    sheet: str | int | None = None
    encoding: str = "utf-8"
    header: bool = True
    separator: str | None = None
    missing: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy" or "mdy"
    quotes: bool | None = None  # None: they enclose cells, unless that seems to merge rows
    skip_rows: int = 0
    skip_footer: int = 0
    ignored: tuple[str, ...] = ()
    weight: str | None = None  # the column of row weights, which is read as numbers
    keep: tuple[str, ...] = ()
    keep_all: bool = False
    keys: tuple[str, ...] = ()
    target: str | int | None = None  # -1 for the last column that is not ignored
    # Columns that a model does not take, and that are read afresh beside its own. True: all.
    others: tuple[str, ...] | bool = False

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From a caller's options, in which a list may be given as its one item, or as None."""
        for name in ("missing", "nominal", "numeric", "ignored"):
            given = options.get(name)
            several = isinstance(given, Iterable) and not isinstance(given, str)
            options[name] = () if given is None else tuple(map(str, given if several else [given]))
        return cls(**options)


# Marks a field that lists columns, or says something of each.
_BY_COLUMN = {"by_column": True}


@dataclass(frozen=True)
class Conventions:
    """How a file spelled its table. A saved model remembers this, to read new files alike."""

    names: tuple[str, ...] = ()
    header: bool = True
    separator: str | None = None
    missing: tuple[str, ...] = ()  # the user's markers of missing values, for every column
    found_markers: tuple[str, ...] = ()  # those in numeric columns, applied to categorical ones too
    # Columns with only missing values, so of unknown kind.
    empty: tuple[str, ...] = field(default=(), metadata=_BY_COLUMN)
    decimal_marks: dict[str, str] = field(default_factory=dict, metadata=_BY_COLUMN)
    date_orders: dict[str, str] = field(default_factory=dict, metadata=_BY_COLUMN)
    # Columns with percent signs.
    percentages: tuple[str, ...] = field(default=(), metadata=_BY_COLUMN)
    durations: tuple[str, ...] = field(default=(), metadata=_BY_COLUMN)
    units: dict[str, str] = field(default_factory=dict, metadata=_BY_COLUMN)
    currencies: dict[str, str] = field(default_factory=dict, metadata=_BY_COLUMN)
    clocks: dict[str, str] = field(default_factory=dict, metadata=_BY_COLUMN)  # See cells/dates.py.
    century_start: str | None = None  # the earliest day that a two-digit year can mean
    quotes: bool | None = None
    notes: tuple[str, ...] = ()  # the lines that the user had skipped under the table

    _upgrades: ClassVar = [
        Upgrade(
            "times_and_notes",
            add={
                "durations": (),
                "utc_offsets": (),
                "century_start": lambda old: "1969-01-01" if old["names"] else None,
                "quotes": None,
                "notes": (),
            },
        ),
        Upgrade("found_markers", rename={"gap_words": "found_markers"}),
        Upgrade(
            "units_and_clocks",
            add={
                "units": {},
                "currencies": {},
                "clocks": lambda old: dict.fromkeys(old["utc_offsets"], "Etc/UTC"),
            },
            remove=("utc_offsets",),
        ),
    ]
