"""TF-IDF of words, of pairs of words, and of the character n-grams within words.

A text's character n-grams follow from its words. So the matrix is kept as a product of texts by
words and words by n-grams, which has a tenth of the cells.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, within
from secondguess.runtime.derived import derived
from secondguess.table.text.words import is_unspaced, split_at_spaces, split_words

_SHORTEST, _LONGEST, _LONGEST_WORD = 2, 5, 30
# Beside a word's weight of 1. A word has some twenty character n-grams.
_PAIR_WEIGHT, _GRAM_WEIGHT = 0.7, 0.45
# Serial numbers are each one holder's own, for this share of the holders, and mostly this near the
# next. Numbers that were drawn so close together, as prices or postcodes are, would often repeat.
_SERIAL_SHARE, _SERIAL_STEP = 0.8, 2
_NUMBER = re.compile(r"\d{1,18}")


class Factored(NamedTuple):
    """The matrix ``left @ right``, which is never multiplied out. ``left`` may be dense."""

    left: Any
    right: sparse.csr_array

    def take(self, rows: Indices | Codes) -> "Factored":
        return Factored(self.left[rows], self.right)

    def times(self, columns: Floats) -> Floats:
        return self.left @ (self.right @ columns)

    def transposed_times(self, columns: Floats) -> Floats:
        return self.right.T @ (self.left.T @ columns)


class Tokens(NamedTuple):
    """All the texts' words in a row, as positions in ``distinct``, and where each text starts."""

    distinct: list[str]
    codes: Codes
    starts: Indices

    @classmethod
    def of(cls, texts: Iterable[Any], split: Callable[[Any], list[str]] = split_words) -> "Tokens":
        positions: dict[str, int] = defaultdict(count().__next__)
        starts = [0]

        def codes() -> Iterable[int]:
            for text in texts:
                starts.append(starts[-1] + len(words := split(text)))
                yield from map(positions.__getitem__, words)

        found = np.fromiter(codes(), np.int32)
        return cls(list(positions), found, np.array(starts))

    def counts(self, codes: Codes | Indices | None = None, width: int = 0) -> sparse.csr_array:
        """Of shape (texts, distinct words); or of other ``codes``, among which -1 is nothing."""
        if codes is None:
            codes, width = self.codes, len(self.distinct)
        is_counted = codes >= 0
        starts = np.append(0, is_counted.cumsum())[self.starts].astype(np.int32)
        cells = np.ones(starts[-1], np.float32), codes[is_counted].astype(np.int32), starts
        matrix = sparse.csr_array(cells, (len(starts) - 1, width))
        matrix.sum_duplicates()
        return matrix

    def pair_keys(self, known: Codes, n_known: int) -> Indices:
        """For each word, a number for it and the next of its text; -1 unless both are ``known``."""
        first = known[self.codes].astype(np.int64)
        second = np.roll(first, -1)
        second[self.starts[self.starts > 0] - 1] = -1
        return np.where((first < 0) | (second < 0), -1, first * n_known + second)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms are the ``words``, the ``pairs`` and the character ``grams``, in that order.

    ``pairs`` are sorted keys: the first word's position times the number of words, plus the
    second's. ``weights`` has each term's inverse document frequency. A vocabulary of
    ``words_alone`` splits texts as an ONNX file can.
    """

    words: tuple[str, ...]
    pairs: Indices
    grams: tuple[str, ...]
    weights: Floats
    words_alone: bool

    def __len__(self) -> int:
        return len(self.weights)

    @derived()
    def _positions(self) -> tuple[dict[str, int], dict[str, int]]:
        return dict(zip(self.words, count())), dict(zip(self.grams, count()))

    def tokens(self, texts: Iterable[Any]) -> Tokens:
        return Tokens.of(texts, split_at_spaces if self.words_alone else split_words)

    def matrix(self, tokens: Tokens) -> Factored:
        """Of shape (texts, terms). Rows are about of length 1, whatever the other texts."""
        n_words, n_pairs, n_distinct = len(self.words), len(self.pairs), len(tokens.distinct)
        of_words, of_grams = self._positions
        known = np.array([of_words.get(x, -1) for x in tokens.distinct], np.int32)
        keys = tokens.pair_keys(known, n_words)
        places = self.pairs.searchsorted(keys)
        places[np.append(self.pairs, -2)[places] != keys] = -1
        # Only the pairs that occur, so that one text takes no time for the others.
        occurring = np.flatnonzero(np.bincount(places + 1, minlength=1)[1:])
        renumbered = np.full(n_pairs + 1, -1)
        renumbered[occurring] = np.arange(len(occurring))
        parts = [tokens.counts(), tokens.counts(renumbered[places], len(occurring))]
        left = sparse.hstack(parts, format="csr")

        terms, starts, first_gram = [], [0], n_words + n_pairs
        for word, code in zip(tokens.distinct, known.tolist(), strict=True):
            terms += [code] * (code >= 0)
            if of_grams:
                terms += [first_gram + of_grams[x] for x in _grams_of(word) if x in of_grams]
            starts.append(len(terms))
        columns = np.append(np.array(terms, np.int32), n_words + occurring).astype(np.int32)
        ends = np.append(starts, len(terms) + 1 + np.arange(len(occurring))).astype(np.int32)
        shape = n_distinct + len(occurring), len(self)
        right = sparse.csr_array((self.weights[columns], columns, ends), shape)
        return Factored(_normalised(left, right), right)

    def _is_sound(self) -> bool:
        n_terms = len(self.words) + len(self.pairs) + len(self.grams)
        return self.weights.shape == (n_terms,) and within(self.pairs, 0, len(self.words) ** 2)


def _normalised(counts: sparse.csr_array, terms: sparse.csr_array) -> sparse.csr_array:
    """Damped counts, over a length that takes each text's words to share no n-gram."""
    damped = 1 + np.log(counts.data, dtype=np.float64)
    sizes = np.diff(terms.indptr)
    of_words = np.bincount(np.arange(len(sizes)).repeat(sizes), terms.data**2.0, len(sizes))
    counts.data = damped**2
    damped /= np.sqrt(counts @ of_words + 1e-12).repeat(np.diff(counts.indptr))
    counts.data = damped.astype(np.float32)
    return counts


def _grams_of(word: str) -> Iterable[str]:
    if len(word) == 1 or is_unspaced(word):
        return ()
    padded = f" {word[:_LONGEST_WORD]} "
    return {
        padded[start : start + size]: None
        for size in range(_SHORTEST, min(_LONGEST + 1, len(padded)))
        for start in range(len(padded) - size + 1)
    }


def learn_vocabulary(
    tokens: Tokens, holders: sparse.csr_array, least: int, most: int, words_alone: bool
) -> Vocabulary:
    """The terms that at least ``least`` holders have, and up to ``most`` of each kind.

    ``holders`` has a row for each row of the table, or for each person, which marks their texts.
    """

    def n_holders(matrix: sparse.csr_array) -> Indices:
        return np.bincount(matrix.indices, minlength=matrix.shape[1])

    def common(counts: Any) -> Mask:
        # Ties go out together, so that the rows' order makes no difference.
        return counts > max(least - 1, np.sort(counts)[-most - 1] if len(counts) > most else 0)

    held = holders @ tokens.counts()
    of_tokens = n_holders(held)
    words, order = _sorted(tokens.distinct, common(of_tokens))
    known = np.full(len(of_tokens), -1, np.int32)
    known[order] = np.arange(len(order))
    counts, scales = [of_tokens[order]], [1.0]
    pairs: Any = np.empty(0, np.int64)
    grams: tuple[str, ...] = ()
    if not words_alone:
        keys = tokens.pair_keys(known, len(words))
        keys[keys >= 0], pairs = pd.factorize(keys[keys >= 0], sort=True)
        of_pairs = n_holders(holders @ tokens.counts(keys, len(pairs)))
        pairs, of_pairs = pairs[is_common := common(of_pairs)], of_pairs[is_common]

        of_words = Tokens.of(tokens.distinct, lambda word: list(_grams_of(word)))
        has = of_words.counts()
        # A sum over the words counts a holder twice, so it is checked where no one word will do.
        of_grams = np.minimum(has.T @ of_tokens, holders.shape[0])
        doubtful = np.flatnonzero((of_grams >= least) & (has.T @ (of_tokens >= least) == 0))
        of_grams[doubtful] = n_holders(held @ has[:, doubtful])
        if _has_serial_numbers(compress(tokens.distinct, of_tokens == 1), holders.shape[0]):
            # Their first digits would tell a row's place in the file, which may be sorted.
            of_grams[[bool(_NUMBER.search(x)) for x in of_words.distinct]] = 0
        grams, order = _sorted(of_words.distinct, common(of_grams))
        counts += [of_pairs, of_grams[order]]
        scales += [_PAIR_WEIGHT, _GRAM_WEIGHT]
    rarities = [
        x * np.sqrt(1 + np.log(holders.shape[0] / n)) for x, n in zip(scales, counts, strict=True)
    ]
    return Vocabulary(words, pairs, grams, np.concatenate(rarities).astype(np.float32), words_alone)


def _has_serial_numbers(single_words: Iterable[str], n_holders: int) -> bool:
    numbers = np.unique([int(x) for word in single_words for x in _NUMBER.findall(word)])
    is_each = len(numbers) > max(_SERIAL_SHARE * n_holders, 1)
    return bool(is_each and np.median(np.diff(numbers)) <= _SERIAL_STEP)


def _sorted(terms: Sequence[str], is_kept: Mask) -> tuple[tuple[str, ...], list[int]]:
    """The order in which they were met would spell out the first texts."""
    order = sorted(compress(range(len(terms)), is_kept), key=terms.__getitem__)
    return tuple(terms[at] for at in order), order
