"""Simple features of free text: its length, and which informative words it has."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse, stats
from sklearn.preprocessing import MultiLabelBinarizer

from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import listing
from secondguess.runtime.parallel import random_generator
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.blurring import blurred
from secondguess.table.columns import by_row
from secondguess.table.preparing.steps import NewColumns, Step, present_labels, with_texts
from secondguess.table.schema import Column
from secondguess.table.text.counts import holder_counts
from secondguess.table.text.words import clusters_in, text_length

FALSE_DISCOVERY_RATE = 0.05
# Chinese and Japanese put no spaces between words, so each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Python's \w leaves out accents written apart, and the vowel signs of Indic scripts and Thai.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0970-\u0e4e"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+")
# A larger table's informative words are chosen from this many of its rows.
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class TextFeatures(Step):
    """Older files count every digit, and do not split South-East Asia's unspaced scripts."""

    needs_values = False

    words: tuple[str, ...]
    splits_clusters: bool = True
    counts_digits: bool = False

    _upgrades: ClassVar = [
        Upgrade("clusters", add={"splits_clusters": False}),
        Upgrade("digits", add={"counts_digits": True}),
    ]

    def apply(self, column: Column, cells: Floats) -> NewColumns:
        labels, rows = present_labels(column, cells)
        texts = list(map(self._words_of, labels))
        found = MultiLabelBinarizer(classes=self.words).fit_transform(texts)
        return [self.measure(column, cells)] + [
            (Column(f"{column.name} (has {word})"), by_row(found[:, position], rows, fill=0))
            for position, word in enumerate(self.words)
        ]

    def measure(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        labels, rows = present_labels(column, cells)
        lengths = np.array(list(map(self._length, labels)))
        return Column(f"{column.name} (length)"), by_row(lengths, rows)

    def stand_in(self, column: Column, cells: Floats) -> tuple[Column, Floats]:
        """Each text gives way to its informative words, padded with dots to the same length."""
        labels, rows = present_labels(column, cells)
        outlines = [_outline(self._words_of(label), self._length(label)) for label in labels]
        return with_texts(column, outlines, rows)

    def blur(self, column: Column, cells: Floats, least: int) -> tuple[Column, Floats]:
        """Texts of like length swap their words, unless many have the same ones."""
        labels, rows = present_labels(column, cells)
        filled = np.flatnonzero(rows >= 0)
        lengths = self.measure(column, cells)[1][filled]
        of_labels = [self._words_of(label) for label in labels]
        words = [of_labels[row] for row in rows[filled]]
        counts, random = Counter(words), random_generator(0)
        rare = [at for at in np.argsort(lengths, kind="stable") if counts[words[at]] < least]
        for block in np.array_split(rare, len(rare) // (2 * least) or 1):
            dealt: list[list[str]] = [[] for _ in block]
            for word, count in Counter(x for at in block for x in words[at]).items():
                for place in random.permutation(len(block))[:count]:
                    dealt[place].append(word)
            # The longest texts have room for the most words.
            for at, own in zip(block, sorted(dealt, key=lambda x: len(" ".join(x))), strict=True):
                words[at] = tuple(sorted(own))
        rows[filled] = np.arange(len(filled))
        outlines = map(_outline, words, blurred(lengths, least).astype(int).tolist())
        return with_texts(column, list(outlines), rows)

    def _length(self, label: Any) -> int:
        return len(str(label)) if self.counts_digits else text_length(str(label))

    def _words_of(self, label: Any) -> tuple[str, ...]:
        return tuple(sorted(_words_in(label, self.splits_clusters) & self._set))

    @derived()
    def _set(self) -> frozenset[str]:
        return frozenset(self.words)

    def explain(self, name: str) -> str:
        words = f", with telling words such as {listing(self.words[:5])}"
        return f"Took {name!r} as free text{words if self.words else ''}."


def _outline(words: tuple[str, ...], length: int) -> str:
    return re.sub(rf" (?=[{_UNSPACED}])", "", " ".join(words)).ljust(length, ".")


def informative_words(
    labels: list[Any],
    rows: Codes,
    y: Codes | None,
    people: Codes | None,
    min_frequency: int,
    max_words: int,
) -> tuple[str, ...]:
    """The words most strongly associated with the classes; without classes, the commonest.

    Each is in ``min_frequency`` rows, and in those of as many ``people``.
    """
    if np.count_nonzero(rows >= 0) > _MOST_ROWS:
        drawn = random_generator(0).choice(np.flatnonzero(rows >= 0), _MOST_ROWS, replace=False)
        kept, codes = np.unique(rows[drawn], return_inverse=True)
        labels, rows = [labels[x] for x in kept], codes.astype(np.int32)
        y, people = (None if x is None else x[drawn] for x in (y, people))
    binarizer = MultiLabelBinarizer(sparse_output=True)
    occurrences = sparse.csr_array(binarizer.fit_transform(list(map(_words_in, labels))))
    filled = rows >= 0
    classes = np.zeros(filled.sum(), np.int32) if y is None else y[filled]
    by_label = sparse.coo_array((np.ones(len(classes)), (rows[filled], classes)))
    counts = occurrences.T @ by_label.tocsr()
    totals = counts.sum(axis=1)
    usable = np.flatnonzero(np.minimum(totals, len(classes) - totals) >= min_frequency)
    if people is not None:
        n_people = holder_counts(occurrences[:, usable][rows[filled]], people[filled])
        usable = usable[n_people >= min_frequency]
    if y is None or not len(usable):
        ranked = usable[np.argsort(-totals[usable], kind="stable")]
    else:
        ranked = usable[_significant_words(counts[usable].toarray(), np.bincount(classes))]
    return tuple(binarizer.classes_[ranked[:max_words]])


def _significant_words(counts: Floats, class_sizes: np.ndarray) -> np.ndarray:
    """Words that pass a chi-squared test, best first. ``counts`` has shape (words, classes).

    Merely taking the best would find words in noise, and flatter any later cross-validation.
    """
    counts, class_sizes = counts[:, class_sizes > 0], class_sizes[class_sizes > 0]
    if len(class_sizes) < 2:
        return np.empty(0, np.intp)
    share = counts.sum(axis=1, keepdims=True) / class_sizes.sum()
    expected = share * class_sizes
    # With Yates's correction, since a rare word's expected counts are small.
    excess = np.maximum(np.abs(counts - expected) - 0.5, 0)
    statistic = (excess**2 / (expected * (1 - share))).sum(axis=1)
    p_values = stats.false_discovery_control(stats.chi2.sf(statistic, len(class_sizes) - 1))
    ranked = np.argsort(-statistic, kind="stable")
    return ranked[p_values[ranked] <= FALSE_DISCOVERY_RATE]


def _words_in(label: Any, splits_clusters: bool = True) -> set[str]:
    text = str(label).casefold()
    words = set(_WORD.findall(text))
    return words.union(clusters_in(text)) if splits_clusters and not text.isascii() else words
