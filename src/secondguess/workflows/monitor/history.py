"""Past runs in an SQLite file: figures, names of columns and classes, and never a row."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from secondguess.io.outputs import FilePath
from secondguess.runtime.errors import DataError
from secondguess.runtime.sqlite_files import FileKind, locked, statements
from secondguess.workflows.monitor.alarms import Finding, Findings, Subject

_FIRST_SCHEMA = statements(
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY,
        period TEXT NOT NULL,
        is_named INTEGER NOT NULL,
        digest TEXT NOT NULL,
        file TEXT,
        start REAL,
        end REAL,
        n_rows INTEGER NOT NULL,
        version TEXT NOT NULL,
        target TEXT NOT NULL,
        n_labelled INTEGER NOT NULL,
        harm REAL NOT NULL,
        alarm_harm REAL NOT NULL,
        next_step TEXT,
        is_cleared INTEGER NOT NULL,
        ran_at TEXT NOT NULL,
        UNIQUE (period, version)
    )""",
    """CREATE TABLE figures (
        run INTEGER NOT NULL REFERENCES runs,
        name TEXT NOT NULL,
        title TEXT NOT NULL,
        unit TEXT NOT NULL,
        is_rate INTEGER NOT NULL,
        predicted REAL,
        score REAL,
        low REAL,
        high REAL,
        promised REAL,
        is_alarm INTEGER NOT NULL
    )""",
    """CREATE TABLE findings (
        run INTEGER NOT NULL REFERENCES runs,
        name TEXT NOT NULL,
        is_column INTEGER NOT NULL,
        size REAL NOT NULL,
        fault TEXT NOT NULL
    )""",
    """CREATE TABLE accepted (
        name TEXT NOT NULL,
        is_column INTEGER NOT NULL,
        size REAL NOT NULL,
        fault TEXT NOT NULL,
        version TEXT NOT NULL,
        PRIMARY KEY (name, is_column, version)
    )""",
)
_HISTORY = FileKind("history", int.from_bytes(b"2ndH"), [_FIRST_SCHEMA])


class PeriodKey(NamedTuple):
    """What tells that a period is run again. ``start`` and ``end`` are in seconds, if known."""

    period: str
    is_named: bool
    digest: str
    file: str | None
    start: float | None
    end: float | None
    n_rows: int

    def is_like(self, other: "PeriodKey") -> bool:
        """The same rows; or a file that was mended, and covers the same time."""
        is_mended = bool(self.file) and self.start is not None and self[3:] == other[3:]
        return self.digest == other.digest or is_mended


class Figure(NamedTuple):
    """A score, or a base rate with the mean of its predictions. NaN where there are no labels."""

    name: str
    title: str
    unit: str  # "share", "quantity" or ""
    is_rate: bool
    predicted: float = np.nan
    score: float = np.nan
    low: float = np.nan
    high: float = np.nan
    promised: float = np.nan
    is_alarm: bool = False


@dataclass(frozen=True)
class Run:
    """The latest run of one version of the model on one period."""

    key: PeriodKey
    version: str
    target: str
    n_labelled: int = 0
    harm: float = 0.0
    alarm_harm: float = 0.0
    next_step: str | None = None
    # Whether its labels showed that changes which would have raised the alarm did no harm.
    is_cleared: bool = False
    figures: list[Figure] = field(default_factory=list)
    findings: Findings = field(default_factory=dict)


class History:
    """It is used inside one transaction, so another run, or a kill, finds all of this or none."""

    def __init__(self, connection: sqlite3.Connection, path: FilePath) -> None:
        self._connection, self._path = connection, path

    def runs(self) -> list[Run]:
        """By their rows' time if all have one, and else in the order that the periods came."""
        runs = self._runs().values()
        first = {run.key.period: run.key for run in reversed(runs)}
        order = list(dict.fromkeys(run.key.period for run in runs))
        if all(key.start is not None for key in first.values()):
            order.sort(key=lambda period: first[period].start or 0)
        places = {period: place for place, period in enumerate(order)}
        return sorted(runs, key=lambda run: places[run.key.period])

    def accepted(self, version: str) -> Findings:
        """A column's change stays accepted, but a new version makes new promises."""
        rows = self._connection.execute(
            "SELECT name, is_column, size, fault FROM accepted WHERE is_column OR version = ?",
            (version,),
        )
        return {Subject(name, bool(is_column)): Finding(*rest) for name, is_column, *rest in rows}

    def accept(self, findings: Findings, version: str) -> None:
        rows = [(*x, *found, "" if x.is_column else version) for x, found in findings.items()]
        self._connection.executemany("REPLACE INTO accepted VALUES (?, ?, ?, ?, ?)", rows)

    def record(self, run: Run) -> Run:
        """In place of any run of that version on that period. Gives it as it is now stored."""
        runs, execute = self._runs(), self._connection.execute
        for other in runs.values():
            if run.target and other.target not in ("", run.target):
                raise DataError(
                    f"The history {self._path} is of a model that predicts {other.target!r}, and "
                    f"this one predicts {run.target!r}. Name another file."
                )
        run = replace(run, key=self._settled(run.key, [x.key for x in runs.values()]))
        ids = {(x.key.period, x.version): at for at, x in runs.items()}
        if (at := ids.get((run.key.period, run.version))) is not None:
            run = _with_earlier_labels(run, runs[at])
            execute("DELETE FROM figures WHERE run = ?", (at,))
            execute("DELETE FROM findings WHERE run = ?", (at,))
        now = datetime.now(UTC).isoformat(timespec="seconds")
        totals = run.n_labelled, run.harm, run.alarm_harm, run.next_step, run.is_cleared
        row = (at, *run.key, run.version, run.target, *totals, now)
        at = execute(f"REPLACE INTO runs VALUES ({_marks(row)})", row).lastrowid
        for figure in run.figures:
            execute(f"INSERT INTO figures VALUES (?, {_marks(figure)})", (at, *figure))
        for subject, finding in run.findings.items():
            execute("INSERT INTO findings VALUES (?, ?, ?, ?, ?)", (at, *subject, *finding))
        return run

    def _settled(self, key: PeriodKey, known: list[PeriodKey]) -> PeriodKey:
        """With the name that these rows have had, or else one that no other rows have."""
        names = {other.period for other in known}
        same = next(
            (x for x in known if key.is_like(x) and not (key.is_named and x.is_named)), None
        )
        if key.is_named:
            if same and key.period not in names:
                self._connection.execute(
                    "UPDATE runs SET period = ?, is_named = 1 WHERE period = ?",
                    (key.period, same.period),
                )
            return key
        if same:
            return key._replace(period=same.period, is_named=same.is_named)
        start = key.period or f"run {len(names) + 1}"
        tried = (f"{start} ({n})" if n > 1 else start for n in range(1, len(names) + 2))
        return key._replace(period=next(name for name in tried if name not in names))

    def _runs(self) -> dict[int, Run]:
        execute, n_key = self._connection.execute, len(PeriodKey._fields)
        runs = {
            at: Run(PeriodKey(*row[:n_key]), *row[n_key:-1])
            for at, *row in execute("SELECT * FROM runs ORDER BY id")
        }
        for at, *row in execute("SELECT * FROM figures ORDER BY rowid"):
            if at in runs:  # A user may have deleted a run.
                runs[at].figures.append(Figure._make(np.nan if x is None else x for x in row))
        for at, name, is_column, *rest in execute("SELECT * FROM findings ORDER BY rowid"):
            if at in runs:
                runs[at].findings[Subject(name, bool(is_column))] = Finding(*rest)
        return runs


@contextmanager
def open_history(path: FilePath) -> Iterator[History]:
    with _HISTORY.open(path) as connection, locked(connection):
        yield History(connection, path)


def check_history(path: FilePath) -> None:
    """Refuse a file that is no history, and make none."""
    if Path(path).expanduser().exists():
        with _HISTORY.open(path):
            pass


def _marks(row: tuple[object, ...]) -> str:
    return ", ".join("?" * len(row))


def _with_earlier_labels(run: Run, earlier: Run) -> Run:
    """A run without labels does not erase what those of the same rows showed."""
    if run.n_labelled or not earlier.n_labelled or run.key.digest != earlier.key.digest:
        return run
    shown = ("n_labelled", "figures", "next_step", "is_cleared")
    return replace(run, **{name: getattr(earlier, name) for name in shown})
