"""A coarse sketch of the training rows, which recognises a table of them but no single row."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from secondguess.runtime.upgrades import Upgrade
from secondguess.table.table import Table

Hashes: TypeAlias = NDArray[np.uint64]

# A number's last bits can change when a spreadsheet saves it again.
_LOOSE_BITS = 12
_MOST_ROWS = 16_384
# So 22% of the buckets are filled, and as many of all other rows match.
_BUCKETS_A_ROW = 4
# The chance of finding an overlap where there is none.
_LEVEL = 1e-4
_ALL = 2**64 - 1


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The ``buckets`` that the training rows' hashes fall in, of those that are up to ``limit``.

    ``twin_share`` is the part of the rows that equal another, and so about the part of new rows
    that equal one of them. Files of 0.2.0 and before have a bucket for every hash.
    """

    buckets: NDArray[np.unsignedinteger]
    n_buckets: int
    limit: int
    twin_share: float

    _upgrades: ClassVar = [
        Upgrade(
            "buckets",
            rename={"lowest": "buckets"},
            add={
                "n_buckets": _ALL,
                "limit": lambda old: (
                    int(old["buckets"][-1]) if len(old["buckets"]) == 4096 else _ALL
                ),
            },
        )
    ]

    def overlap(self, hashes: Hashes) -> float:
        """About what part of these rows were trained on; 0 where chance explains the matches."""
        distinct, counts = np.unique(hashes[hashes <= self.limit], return_counts=True)
        matches = np.isin(distinct % np.uint64(self.n_buckets), self.buckets)
        twins, filled = self.twin_share, len(self.buckets) / self.n_buckets
        chance = twins + (1 - twins) * filled
        doubt = 2 * np.sqrt(twins * (1 - twins) / max(len(self.buckets), 1))
        if not matches.any() or chance + doubt >= 1:
            return 0.0
        if bdtrc(matches.sum() - 1, len(matches), chance + doubt) > _LEVEL:
            return 0.0
        return max(float((np.average(matches, weights=counts) - chance) / (1 - chance)), 0.0)

    def coarsened(self) -> "Fingerprint":
        if self.n_buckets != _ALL:
            return self
        limit = self.limit if self.limit == _ALL else self.limit >> 32 << 32
        return _sketch(self.buckets.astype(np.uint64), limit, self.twin_share)


def take_fingerprint(table: Table) -> Fingerprint:
    distinct, counts = np.unique(row_hashes(table), return_counts=True)
    limit = _ALL * min(_MOST_ROWS, len(distinct)) // len(distinct)
    return _sketch(distinct, limit, float(counts[counts > 1].sum() / len(table)))


def _sketch(hashes: Hashes, limit: int, twin_share: float) -> Fingerprint:
    hashes = hashes[hashes <= limit]
    n_buckets = _BUCKETS_A_ROW * int(np.clip(len(hashes), 1, _MOST_ROWS))
    buckets = np.flatnonzero(np.bincount((hashes % np.uint64(n_buckets)).astype(np.intp)))
    return Fingerprint(buckets.astype(np.uint16), n_buckets, limit, twin_share)


def row_hashes(table: Table) -> Hashes:
    """Written out, with SplitMix64's mixer, since model files rely on it never changing."""
    hashes = np.zeros(len(table), np.uint64)
    for cells in table.cells.T:
        # No cell is infinite, so that can stand for every NaN. Adding zero makes -0 into 0.
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)
        hashes += ((bits + 2 ** (_LOOSE_BITS - 1)) >> _LOOSE_BITS) + 0x9E3779B97F4A7C15
        hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
        hashes ^= hashes >> 31
    return hashes
