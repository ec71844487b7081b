"""What new texts are compared with: how many texts have each common word, and on which topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.table.text.ngrams import Tokens
from secondguess.table.text.words import split_words

# Texts are counted by whether at least these shares of their words are rare.
RARE_CUTS = np.array([0.15, 0.3, 0.5, 0.75])
# With more classes than this, a new topic may have too few rows for any of its words to show.
MANY_TOPICS = 10
_FOLDS, _SMOOTHING, _SHARPNESS = 20, 0.1, 2.0


class Doubts(NamedTuple):
    """For each class, the ``means`` and mean ``squares`` of its probability times the entropy; and
    last, those of the entropy itself. Texts on a new topic raise them for the nearest classes.
    """

    means: Floats
    squares: Floats

    @classmethod
    def of(cls, probabilities: Floats) -> "Doubts":
        entropies = entr(probabilities).sum(axis=1, keepdims=True)
        doubts = np.hstack([probabilities * entropies, entropies])
        return cls(doubts.mean(axis=0), np.square(doubts).mean(axis=0))


@dataclass(frozen=True, eq=False)
class WordCounts:
    """The ``shares`` of ``n_texts`` that have each of the common ``words``.

    Any other word is rare, and no more than ``ceiling`` of the texts have it. ``rare_mean`` is the
    mean share of rare words in a text, and ``rare_shares`` of the texts reach the ``RARE_CUTS``.

    With many classes, ``topics`` is a naive Bayes model of them, of shape (words, classes), and
    ``doubts`` are its own on texts that it had not seen. The real model's would not do: out of fold
    it is less sure than of new rows, by as much as many new topics would make it.
    """

    words: tuple[str, ...]
    shares: Floats
    n_texts: int
    ceiling: float
    rare_mean: float
    rare_shares: Floats
    topics: Floats | None = None
    doubts: Doubts | None = None

    def _is_sound(self) -> bool:
        shapes = self.shares.shape, self.rare_shares.shape
        if self.topics is not None and self.doubts is not None:
            n_words, n_classes = self.topics.shape
            if n_words != len(self.words) or np.shape(self.doubts) != (2, n_classes + 1):
                return False
        return self.n_texts > 0 and shapes == ((len(self.words),), RARE_CUTS.shape)


def words_by_row(
    texts: Sequence[Any], codes: Codes | Indices, first: tuple[str, ...] = ()
) -> tuple[list[str], sparse.csr_array]:
    """These ``first`` words and all others, and a one for each that a row has. No code is -1."""
    tokens = Tokens.of([first, *texts], lambda x: list(x) if x is first else split_words(x))
    return tokens.distinct, tokens.counts().sign().astype(float)[codes + 1]


def count_words(
    texts: Sequence[Any], codes: Codes, least: int, holders: Codes | None, classes: Any
) -> WordCounts:
    """A word or a class is common if ``least`` rows have it, or as many ``holders``.

    All but the ``texts`` are by row. There must be a text, and there may be no ``classes``.
    """
    rows = np.flatnonzero(codes >= 0)
    words, has = words_by_row(texts, codes[rows])
    holder_of = np.unique_inverse(rows if holders is None else holders[rows])[1]
    shares, n_holders = has.sum(axis=0) / len(rows), holder_counts(has, holder_of)
    common = sorted(np.flatnonzero(n_holders >= least), key=words.__getitem__)
    # A text is judged without its own count, as a new one will be.
    rare = has @ (n_holders <= least) / has.sum(axis=1).clip(1)
    topics = None, None
    if classes is not None and common:
        marks = _marks(classes[rows])
        marks = marks[:, holder_counts(marks, holder_of) >= least]
        if marks.shape[1] > MANY_TOPICS:
            topics = _fit_topics(has[:, common], marks, holder_of % _FOLDS, least)
    return WordCounts(
        tuple(words[at] for at in common),
        shares[common],
        len(rows),
        float(max((least - 1) / len(rows), shares[n_holders < least].max(initial=0))),
        float(rare.mean()),
        (rare[:, None] >= RARE_CUTS).mean(axis=0),
        *topics,
    )


def _marks(codes: Any) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def holder_counts(has: sparse.csr_array, holder_of: Codes | Indices) -> Floats:
    return (_marks(holder_of).T @ has).sign().sum(axis=0)


def _fit_topics(
    has: sparse.csr_array, marks: sparse.csr_array, fold_of: Indices, least: int
) -> Any:
    def fitted(counts: Floats) -> Floats:
        return np.log((counts + _SMOOTHING) / (counts + _SMOOTHING).sum(axis=0)).astype(np.float16)

    counts, held_out = (has.T @ marks).toarray(), np.empty(marks.shape)
    for fold in np.unique(fold_of):
        rows = fold_of == fold
        others = counts - (has[rows].T @ marks[rows]).toarray()
        # A word that is common only thanks to these rows would be unknown in new ones.
        known = np.flatnonzero(has[~rows].sum(axis=0) >= least)
        held_out[rows] = topic_probabilities(fitted(others[known]), has[rows][:, known])
    return fitted(counts), Doubts.of(held_out)


def topic_probabilities(topics: Floats, has: sparse.csr_array) -> Floats:
    """Words say much the same, so a long text counts for less than the sum of them."""
    scales = _SHARPNESS / np.sqrt(has.sum(axis=1).clip(1))
    return softmax(has @ topics.astype(float) * scales[:, None], axis=1)
