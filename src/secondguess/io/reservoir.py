"""A uniform sample of rows that pass by in batches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices, Mask


def reservoir_rows(keys: Floats | Indices, size: int) -> Indices:
    """The rows that stay in a sample of ``size``, in their order: those with the lowest keys."""
    return np.arange(len(keys)) if len(keys) <= size else np.sort(keys.argpartition(size)[:size])


class Reservoir:
    """``parts`` are frames of the same rows: those at ``positions``, of ``n_rows`` on offer."""

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self.parts: list[pd.DataFrame] = []
        self.positions: Indices = np.empty(0, np.intp)
        self.n_rows = self._n_passed = 0
        self._keys, self._rng = np.empty(0), rng or np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.positions)

    def add(self, parts: Sequence[pd.DataFrame], size: int, offered: Mask | None = None) -> None:
        rows = np.arange(len(parts[0])) if offered is None else np.flatnonzero(offered)
        keys = np.append(self._keys, self._rng.random(len(rows)))
        stays, n_held = reservoir_rows(keys, size), len(self)
        old, new = stays[stays < n_held], rows[stays[stays >= n_held] - n_held]
        taken = [part.iloc[new] for part in parts]
        if n_held:
            taken = [pd.concat([a.iloc[old], b]) for a, b in zip(self.parts, taken, strict=True)]
        self.positions = np.append(self.positions[old], self._n_passed + new)
        self.parts, self._keys = taken, keys[stays]
        self.n_rows, self._n_passed = self.n_rows + len(rows), self._n_passed + len(parts[0])
