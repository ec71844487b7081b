"""Recognising the rows that a model was trained on, from a small sample of their hashes."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from secondguess.table.table import Table

Hashes: TypeAlias = NDArray[np.uint64]

SAMPLE_SIZE = 4096
# A number's last bits can change when a spreadsheet saves it again.
_LOOSE_BITS = 12


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The lowest distinct hashes of the training rows.

    ``twin_share`` is the part of those rows that equal another, and so about the part of new rows
    that will match by chance.
    """

    lowest: Hashes
    twin_share: float

    def overlap(self, hashes: Hashes) -> float:
        """About what part of these rows were trained on; 0 where chance explains the matches."""
        if len(self.lowest) == SAMPLE_SIZE:
            hashes = hashes[hashes <= self.lowest[-1]]
        if not len(hashes):
            return 0.0
        chance = self.twin_share
        excess = np.isin(hashes, self.lowest).mean() - chance
        margin = 3 * np.sqrt(chance * (1 - chance) * (1 / len(hashes) + 1 / len(self.lowest)))
        return float(excess / (1 - chance)) if excess > margin else 0.0


def take_fingerprint(table: Table) -> Fingerprint:
    distinct, counts = np.unique(row_hashes(table), return_counts=True)
    return Fingerprint(distinct[:SAMPLE_SIZE].copy(), float(counts[counts > 1].sum() / len(table)))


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
