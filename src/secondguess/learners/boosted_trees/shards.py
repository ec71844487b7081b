"""One machine's share of a table that is too large to hold: blocks on its disk, and their trees."""

import socket
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

import numpy as np

from secondguess.learners.boosted_trees.driver import BatchedRun
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import DataError


class Block(NamedTuple):
    """Rows as LightGBM takes them, in single precision. ``keys`` has a column for each crossing.

    ``fold_of`` is for the target encodings. ``barred`` has a column for each fit that is scored,
    and marks the rows that it holds out, or that tell of those.
    """

    cells: np.ndarray
    keys: Codes
    y: np.ndarray
    weights: np.ndarray
    fold_of: np.ndarray
    barred: Mask

    def matrix(self, lookups: list[Floats]) -> Floats:
        """With the target encodings, from lookups of shape (folds, keys, statistics)."""
        pairs = zip(lookups, self.keys.T, strict=True)
        return np.hstack([self.cells, *(x[self.fold_of, keys] for x, keys in pairs)], dtype="f4")


class Targets(NamedTuple):
    """What is encoded: indicators of these classes, or else the number, less their ``means``."""

    classes: Indices | None
    means: Floats

    def terms(self, y: Floats, weights: Floats) -> Floats:
        truths = y[:, None] if self.classes is None else y[:, None] == self.classes
        return np.column_stack([np.ones(len(y)), weights, (truths - self.means) * weights[:, None]])


class Shard:
    def __init__(self, folder: Path, host: str = "", n_threads: int = 1) -> None:
        self._folder, self._host, self._n_threads = folder, host, n_threads
        self._sizes: dict[int, int] = {}
        self._fit: int | None = None
        self._run: BatchedRun | None = None

    def add(self, number: int, block: Block) -> None:
        try:
            np.savez(self._folder / f"{number}.npz", **block._asdict())
        except OSError as error:
            raise DataError(
                f"The rows cannot wait in {self._folder.parent}: {error.strerror}. They need 4 "
                "bytes a cell. Make room, name another folder in TMPDIR, or give --sample."
            ) from None

    def choose(self, sizes: dict[int, int], fit: int | None) -> None:
        """The blocks to learn from, by number, with how many of their rows this fit uses.

        With no ``fit``, no row is barred.
        """
        self._sizes, self._fit = sizes, fit
        if self._run is not None:
            self._run.booster.free_network()
        self._run = None

    def sums(self, targets: Targets, sizes: list[int], n_folds: int) -> list[Floats]:
        """Of the targets' terms for each crossing, of shape (folds, keys, terms)."""
        sums = [np.zeros((2 + len(targets.means), n_folds * size)) for size in sizes]
        for number in self._sizes if sizes else ():
            keys, y, weights, fold_of = self._read(number, "keys", "y", "weights", "fold_of")
            terms = targets.terms(y, weights).T
            for of_crossing, size, own in zip(sums, sizes, keys.T, strict=True):
                for total, term in zip(of_crossing, terms, strict=True):
                    np.add.at(total, fold_of.astype(np.intp) * size + own, term)
        return [x.T.reshape(n_folds, size, -1) for x, size in zip(sums, sizes, strict=True)]

    def bin(
        self, typical: Floats, is_categorical: Mask, lookups: list[Floats], settings: dict[str, Any]
    ) -> None:
        def matrix(number: int) -> Floats:
            return Block(*self._read(number, *Block._fields)).matrix(lookups)

        y, weights = np.hstack([self._read(number, "y", "weights") for number in self._sizes])
        batches = [(size, partial(matrix, number)) for number, size in self._sizes.items()]
        settings = settings | {"num_threads": self._n_threads}
        self._run = BatchedRun(typical, is_categorical, batches, y, weights, settings)

    def address(self) -> str:
        """With a port that is free."""
        with socket.socket() as probe:
            probe.bind((self._host, 0))
            return "{}:{}".format(*probe.getsockname())

    def start(self, machines: list[str], rank: int, watched: tuple[Floats, Floats] | None) -> None:
        assert self._run is not None
        self._run.start(machines, rank)
        if watched is not None:
            self._run.watch(*watched)

    def advance(self, rounds: int, reports: bool) -> Floats | None:
        assert self._run is not None
        self._run.grow(rounds)
        return self._run.watched_outputs().copy() if reports else None

    def text(self, rounds: int) -> str:
        assert self._run is not None
        return self._run.booster.model_to_string(rounds)

    def _read(self, number: int, *fields: str) -> list[Any]:
        with np.load(self._folder / f"{number}.npz") as block:
            rows = slice(None) if self._fit is None else ~block["barred"][:, self._fit]
            return [block[field][rows] for field in fields]


class Shards(Protocol):
    def call(self, method: str, arguments: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
        """A method of the shards at these places, each with its own arguments."""

    def close(self) -> None: ...


class LocalShard:
    """Meets ``Shards``, with one in this process."""

    def __init__(self, n_threads: int) -> None:
        self._folder = TemporaryDirectory(prefix="secondguess-")
        self.shard = Shard(Path(self._folder.name), n_threads=n_threads)

    def call(self, method: str, arguments: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
        return {place: getattr(self.shard, method)(*own) for place, own in arguments.items()}

    def close(self) -> None:
        self.shard.choose({}, None)
        self._folder.cleanup()
