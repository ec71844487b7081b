"""What a profile keeps of a column of text, in place of the texts: common words, and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, within
from secondguess.runtime.parallel import random_generator
from secondguess.table.blurring import FEW
from secondguess.table.examples import Examples
from secondguess.table.preparing.steps import KEEP, Step, present_labels
from secondguess.table.table import Table
from secondguess.table.text.counts import WordCounts, count_words
from secondguess.table.text.scores import ScoredText, TextScores

# By the position of each column of text, all that score it.
Readers = Mapping[int, Sequence[TextScores]]

_MOST_BLOCKS = 400

# The training texts' out-of-fold scores, by their hashes. They are kept beside the model.
_HELD_OUT: WeakKeyDictionary[TextScores, tuple[Indices, Floats]] = WeakKeyDictionary()


def remember_held_out(scores: TextScores, texts: list[str], codes: Codes, cells: Floats) -> None:
    """``codes`` and ``cells`` are by row."""
    hashes = np.fromiter(map(hash, texts), np.int64)[codes[codes >= 0]]
    hashes, first = np.unique(hashes, return_index=True)
    _HELD_OUT[scores] = hashes, cells[codes >= 0][first]


def _fair_scores(scores: TextScores, texts: list[str]) -> Floats:
    """As new texts would get them: out of fold, for those that were learned from."""
    if scores not in _HELD_OUT:
        return scores.apply(texts)
    (known, cells), hashes = _HELD_OUT[scores], np.fromiter(map(hash, texts), np.int64)
    places = known.searchsorted(hashes).clip(max=len(known) - 1)
    found, is_new = cells[places], known[places] != hashes
    found[is_new] = scores.apply(list(compress(texts, is_new)))
    return found


@dataclass(frozen=True, eq=False)
class TextSummary:
    """The column at ``position``. Its rows are cut into blocks of like scores, and only each
    block's mean is kept: in ``scores``, for each of the ``TextScores`` with these ``keys``.

    ``blocks`` has the block of each row of the sample, or -1 if its value is kept by name.
    """

    position: int
    counts: WordCounts
    keys: tuple[str, ...]
    scores: tuple[Floats, ...]
    blocks: Codes

    def from_donors(self, donors: Indices, needs_none: Mask) -> "TextSummary":
        """For synthetic rows. Their donors may have no scores to give."""
        blocks, others = self.blocks[donors], self.blocks[self.blocks >= 0]
        if len(others):
            blocks = np.where(blocks < 0, random_generator(0).choice(others, len(blocks)), blocks)
        return replace(self, blocks=np.where(needs_none, np.int32(-1), blocks))

    def scored(self, sample: Table) -> Table:
        """With scores on each value that stands for a text."""
        labels, rows = present_labels(sample.schema[self.position], sample.cells[:, self.position])
        blocks = np.where(rows < 0, -1, self.blocks)
        pairs, codes = np.unique([rows, blocks], axis=1, return_inverse=True)
        scores = [dict(zip(self.keys, x, strict=True)) for x in zip(*self.scores, strict=True)]
        values = [
            labels[row] if block < 0 else ScoredText.of(labels[row], scores[block])
            for row, block in pairs.T.tolist()
            if row >= 0
        ]
        codes = codes.ravel() - int(rows.min() < 0)
        return sample.with_values(self.position, values, codes)

    def _is_sound(self) -> bool:
        n_blocks = min(map(len, self.scores), default=0)
        return len(self.keys) == len(self.scores) and within(self.blocks, -1, n_blocks)


def summarise_text(
    examples: Examples, position: int, step: Step, readers: Sequence[TextScores], least: int
) -> TextSummary | None:
    """It keeps only the words of ``least`` rows, or groups. None if no row has a text."""
    table, holders = examples.table, examples.groups
    labels, codes = present_labels(table.schema[position], table.cells[:, position])
    if not labels:
        return None
    texts, counts = (
        list(map(str, labels)),
        count_words(labels, codes, least, holders, None if examples.is_numeric else examples.y),
    )
    named = (
        step.known(table.schema[position]).codes_of(labels)
        if step != KEEP
        else -np.ones(len(labels))
    )
    rows = np.flatnonzero(np.append(named < 0, False)[codes])
    size = FEW if holders is None else FEW * round(len(holders) / len(np.unique(holders)))
    blocks = np.full(len(table), -1, np.int32)
    if not (n_blocks := min(len(rows) // size, _MOST_BLOCKS)):
        return TextSummary(position, counts, (), (), blocks)
    each = [_fair_scores(reader, texts)[codes[rows]] for reader in readers]
    width = len(readers[0].labels)
    leading = sum(
        x[:, :width] for x, y in zip(each, readers, strict=True) if y.labels == readers[0].labels
    )
    order = np.lexsort([np.max(leading, axis=1), np.argmax(leading, axis=1)])
    blocks[rows[order]] = in_order = np.arange(len(rows)) * n_blocks // len(rows)
    pairs = zip(each, readers, strict=True)
    means = tuple(_block_means(x[order], len(reader.labels), in_order) for x, reader in pairs)
    return TextSummary(position, counts, tuple(x.key for x in readers), means, blocks)


def _block_means(cells: Floats, n_scores: int, blocks: Indices) -> Floats:
    """``blocks`` are in order. Doubt between classes is kept, and the directions' spread."""

    def mean(values: Floats) -> Floats:
        starts = np.flatnonzero(np.diff(blocks, prepend=-1))
        return np.add.reduceat(values, starts, dtype=float) / np.bincount(blocks)[:, None]

    scores, directions = np.split(means := mean(cells), [n_scores], axis=1)
    if n_scores > 1:
        logs = np.log(mean(softmax(cells[:, :n_scores], axis=1)) + 1e-30)
        scores[:] = logs + (scores - logs).mean(axis=1, keepdims=True)
    widening = cells[:, n_scores:].std(axis=0) / directions.std(axis=0).clip(1e-9)
    directions += (directions - directions.mean(axis=0)) * (widening.clip(1, FEW) - 1)
    return means.astype(np.float16)


def with_scores(table: Table, readers: Readers) -> Table:
    """Each text is read once, for a caller that will predict it many times."""
    for at, of_column in readers.items():
        labels, rows = present_labels(table.schema[at], table.cells[:, at])
        if not of_column or not all(isinstance(x, str) for x in labels):
            continue
        keys, each = [x.key for x in of_column], [x.apply(labels) for x in of_column]
        scores = (dict(zip(keys, x, strict=True)) for x in zip(*each, strict=True))
        table = table.with_values(at, map(ScoredText.of, labels, scores), rows)
    return table
