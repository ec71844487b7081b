"""A uniform sample of rows that pass by in batches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices, Mask


def reservoir_rows(keys: Floats | Indices, size: int) -> Indices:
    """The rows that stay in a sample of ``size``, in their order: those with the lowest keys."""
    return np.arange(len(keys)) if len(keys) <= size else np.sort(keys.argpartition(size)[:size])


def likely_share(size: int, n_rows: int) -> float:
    """A bound that the lowest ``size`` keys of so many rows are all but sure to be below."""
    return (size + 6 * size**0.5 + 6) / max(n_rows, 1)


class Reservoir:
    """``parts`` are frames of the same rows: those at ``positions``, of ``n_rows`` on offer.

    Only keys ``below`` a bound stay, where it is known that no others would in the end.
    """

    def __init__(self, rng: np.random.Generator | None = None, below: float = 1.0) -> None:
        self._below = below
        self.parts: list[pd.DataFrame] = []
        self.positions: Indices = np.empty(0, np.intp)
        self.n_rows = self._n_passed = 0
        self._keys, self._rng = np.empty(0), rng or np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.positions)

    def add(self, parts: Sequence[pd.DataFrame], size: int, offered: Mask | None = None) -> None:
        rows = np.arange(len(parts[0])) if offered is None else np.flatnonzero(offered)
        self._take(parts, rows, self._rng.random(len(rows)), np.arange(len(parts[0])), size)
        self.n_rows, self._n_passed = self.n_rows + len(rows), self._n_passed + len(parts[0])

    def merge(self, other: "Reservoir", size: int) -> None:
        """With one of the rows that come next."""
        if other.parts:
            self._take(other.parts, np.arange(len(other)), other._keys, other.positions, size)
        self.n_rows, self._n_passed = self.n_rows + other.n_rows, self._n_passed + other._n_passed

    def _take(
        self, parts: Sequence[pd.DataFrame], rows: Indices, keys: Floats, at: Indices, size: int
    ) -> None:
        keys = np.append(self._keys, keys)
        stays, n_held = reservoir_rows(keys, size), len(self)
        stays = stays[keys[stays] < self._below]
        old, new = stays[stays < n_held], rows[stays[stays >= n_held] - n_held]
        taken = [part.iloc[new] for part in parts]
        if n_held:
            taken = [pd.concat([a.iloc[old], b]) for a, b in zip(self.parts, taken, strict=True)]
        self.positions = np.append(self.positions[old], self._n_passed + at[new])
        self.parts, self._keys = taken, keys[stays]
