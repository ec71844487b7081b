"""Recognising the rows that a correction learned from, though its file holds none of them."""

from dataclasses import dataclass

import numpy as np

from secondguess.core.estimators.profile import Fingerprint, Hashes
from secondguess.runtime.arrays import Floats, Mask

# One short sum over all the rows says nothing of any one.
_CHECKSUMS = 2**16
# With more rows that equal another, or more of the other buckets hit, a fingerprint cannot tell.
_MOST_TWINS, _MOST_HIT = 0.5, 0.9


@dataclass(frozen=True, eq=False)
class Overlap:
    """How the rows at hand stand to those that a model's corrections learned from.

    They include about the ``share`` of those. The rows that are ``new`` are a fair sample of the
    ``n_new`` others. Unless ``is_sure``, that is presumed from their number and order.
    """

    share: float
    new: Mask
    n_new: int
    is_sure: bool = True


@dataclass(frozen=True)
class SeenRows:
    """The ``n_rows`` that a correction was given. Those within it had ``n_earlier`` others."""

    n_rows: int
    n_earlier: int = 0
    checksum: int | None = None

    @classmethod
    def of(cls, hashes: Hashes, n_earlier: int) -> "SeenRows":
        return cls(len(hashes), n_earlier, _checksum(hashes))

    def overlap(
        self, hashes: Hashes, fingerprint: Fingerprint | None, times: Floats | None
    ) -> Overlap:
        n_given, n_all = len(hashes), max(self.n_rows + self.n_earlier, 1)
        order = np.arange(n_given) if times is None else np.argsort(times, kind="stable")
        found = self._in_one_run(hashes, order) or self._by_fingerprint(hashes, fingerprint)
        if found and not (self.n_earlier and found.share > 0.5):
            return Overlap(found.share * self.n_rows / n_all, found.new, found.n_new)
        if found is None and n_given <= n_all:
            return Overlap(0.0, np.ones(n_given, bool), n_given, is_sure=False)
        # Nothing marks the rows of the corrections within, so only the last rows count as new.
        n_new = n_given - n_all if n_given > n_all or not found else min(found.n_new, self.n_rows)
        new = (np.argsort(order) >= n_given - n_new) & (found.new if found else True)
        return Overlap((n_given - n_new) / n_all, new, n_new, is_sure=False)

    def _in_one_run(self, hashes: Hashes, order: np.ndarray) -> Overlap | None:
        """Where new rows were only added at one end, the checksum tells exactly which they are."""
        rows = np.arange(len(hashes))
        for seen in (x[: self.n_rows] for x in (order, rows, rows[::-1])):
            if len(seen) == self.n_rows and _checksum(hashes[seen]) == self.checksum:
                return Overlap(1.0, ~np.isin(rows, seen), len(rows) - len(seen))
        return None

    def _by_fingerprint(self, hashes: Hashes, fingerprint: Fingerprint | None) -> Overlap | None:
        """A row outside its buckets is new. So are some of the rest, by chance."""
        if fingerprint is None or (twins := fingerprint.twin_share) > _MOST_TWINS:
            return None
        is_told, buckets = hashes <= fingerprint.limit, hashes % np.uint64(fingerprint.n_buckets)
        new = is_told & ~np.isin(buckets, fingerprint.buckets)
        n_filled = max(len(fingerprint.buckets), 1)
        chance = len(np.unique(buckets[new])) / max(fingerprint.n_buckets - n_filled, 1)
        if chance > _MOST_HIT:
            return None
        hit = len(np.unique(buckets[is_told & ~new])) / n_filled
        share = float(np.clip(((hit - chance) / (1 - chance) - twins) / (1 - twins), 0, 1))
        if not fingerprint.overlap(hashes) and share < 0.5:
            return Overlap(0.0, np.ones(len(hashes), bool), len(hashes))
        return Overlap(share, new, max(round(len(hashes) - share * self.n_rows), int(new.sum())))


def _checksum(hashes: Hashes) -> int:
    return int(hashes.sum()) % _CHECKSUMS
