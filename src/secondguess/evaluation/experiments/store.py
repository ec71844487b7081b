"""Finished folds in an SQLite file, each under a key of everything that it depends on."""

import hashlib
import inspect
import os
import pickle
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from secondguess.core.splitting.folds import Fold
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.trials import Outcome, Trial
from secondguess.model_text.names import model_text
from secondguess.runtime.code_version import code_version
from secondguess.runtime.digests import digest_of
from secondguess.runtime.errors import notice
from secondguess.runtime.sqlite_files import FileKind, statements


class StoreKeys:
    """Makes the keys of one run, in which each table, fold and model is read only once."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[Any, str | None]] = {}

    def __call__(self, trial: Trial) -> str | None:
        """None if the model's settings cannot be told from another's."""
        parts = [
            self._once(_problem_digest, trial.problem),
            self._once(_fold_digest, trial.fold),
            self._once(_model_digest, trial.model),
        ]
        if trial.objective.sets_predictions:
            parts.append(digest_of(trial.objective))
        return None if None in parts else digest_of([code_version(), *parts])

    def _once(self, digest: Any, thing: Any) -> str | None:
        if id(thing) not in self._digests:
            self._digests[id(thing)] = thing, digest(thing)  # Held, so that its id stays its own.
        return self._digests[id(thing)][1]


def _problem_digest(problem: Problem) -> str:
    return digest_of([problem.examples, problem.tested])


def _fold_digest(fold: Fold) -> str:
    return digest_of([rows.astype(np.int64) for rows in fold])


def _model_digest(model: Any) -> str | None:
    """Every option but the number of threads, and the code of any part that is not ours."""
    if isinstance(model, str):
        return digest_of(model)
    model = clone(model)
    model.set_params(**{name: None for name in model.get_params() if _is_threads(name)})
    finder = _ModuleFinder(BytesIO())
    try:
        finder.dump(model)
        modules = [_module_digest(name) for name in sorted(finder.modules)]
        return digest_of([joblib.hash(model, "sha1"), modules])
    except (pickle.PicklingError, AttributeError, TypeError, OSError):
        notice(
            f"Results of {model_text(model):.80} are not stored: it holds code, such as a lambda, "
            "whose changes could not be noticed. Define that at the top level of a module."
        )
        return None


def _is_threads(option: str) -> bool:
    return option.split("__")[-1] == "n_jobs"


class _ModuleFinder(pickle.Pickler):
    """Lists the modules of the classes and functions in an object."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            self.modules.update(part.__module__ for part in getattr(thing, "__mro__", [thing]))
        return NotImplemented


@cache
def _module_digest(name: str) -> str:
    package = name.partition(".")[0]
    if package == "secondguess" or package in sys.stdlib_module_names:
        return ""
    source = Path(inspect.getfile(sys.modules[name])).read_bytes()
    return digest_of([name, getattr(sys.modules[package], "__version__", None), source])


_FIRST_SCHEMA = statements(
    """CREATE TABLE outcomes (
        key TEXT PRIMARY KEY,
        model TEXT NOT NULL,
        answers BLOB NOT NULL,
        probabilities BLOB NOT NULL,
        fit_seconds REAL NOT NULL
    )""",
    "CREATE TABLE failures (key TEXT PRIMARY KEY, model TEXT NOT NULL, message TEXT NOT NULL)",
)


class Store:
    """Each write is a transaction of its own, so a killed process loses nothing that it wrote."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.n_damaged = 0

    def get(self, key: str) -> Outcome | None:
        """None if there is no such outcome, or it is damaged."""
        found = self._connection.execute(
            "SELECT answers, probabilities, fit_seconds, sha256 "
            "FROM outcomes LEFT JOIN checksums USING (key) WHERE key = ?",
            (key,),
        ).fetchone()
        if found is None:
            return None
        *row, checksum = found
        if checksum != _checksum(key, *row):
            self.n_damaged += 1
            return None
        predicted = np.frombuffer(row[0], "<i4").astype(np.int32)
        probabilities = np.frombuffer(row[1], "<f8").astype(np.float64)
        if not len(predicted):
            return Outcome(probabilities, probabilities[:, None], row[2])
        return Outcome(predicted, probabilities.reshape(len(predicted), -1), row[2])

    def put(self, key: str, model: str, outcome: Outcome) -> Outcome:
        """Gives what is now stored, which is another process's outcome if that came first."""
        # A numeric prediction is the model's one output, and is kept only as that.
        codes = outcome.predicted[:0] if outcome.predicted.dtype.kind == "f" else outcome.predicted
        arrays = codes.astype("<i4"), outcome.probabilities.astype("<f8")
        row = (*(array.tobytes() for array in arrays), float(outcome.fit_seconds))
        with self._connection as transaction:
            # This also takes the lock, so no other process can write between the next two steps.
            transaction.execute("DELETE FROM failures WHERE key = ?", (key,))
            if stored := self.get(key):
                return stored
            transaction.execute("REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)", (key, model, *row))
            transaction.execute("REPLACE INTO checksums VALUES (?, ?)", (key, _checksum(key, *row)))
        return outcome

    def put_failure(self, key: str, model: str, message: str) -> None:
        with self._connection as transaction:
            transaction.execute("REPLACE INTO failures VALUES (?, ?, ?)", (key, model, message))


@contextmanager
def open_store(path: str | os.PathLike[str]) -> Iterator[Store]:
    with _STORE.open(path) as connection:
        yield Store(connection)


def _add_checksums(connection: sqlite3.Connection) -> None:
    connection.create_function("checksum", 4, _checksum, deterministic=True)
    connection.execute("CREATE TABLE checksums (key TEXT PRIMARY KEY, sha256 BLOB NOT NULL)")
    connection.execute(
        "INSERT INTO checksums "
        "SELECT key, checksum(key, answers, probabilities, fit_seconds) FROM outcomes"
    )


_STORE = FileKind("store", int.from_bytes(b"2ndG"), [_FIRST_SCHEMA, _add_checksums])


def _checksum(*fields: object) -> bytes:
    """It covers the key, as a damaged index can lead to another key's row."""
    parts = (field if isinstance(field, bytes) else repr(field).encode() for field in fields)
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()
