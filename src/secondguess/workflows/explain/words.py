"""The words of a text that did most for an output, or against it.

A text's scores are sums over its words, so each word has its share. A model that has no such
scores is asked instead what it predicts without each word.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from secondguess.core.model import TableModel
from secondguess.report.numbers import in_words
from secondguess.runtime.arrays import Codes, Floats, Mask, batch_slices
from secondguess.table.preparing.planning import SENTENCE_PIECES
from secondguess.table.preparing.steps import present_labels
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Encoder
from secondguess.table.text.ngrams import Vocabulary
from secondguess.table.text.scores import ScoredText, TextScores
from secondguess.table.text.words import (
    as_read,
    is_unspaced,
    join_words,
    split_words,
    typical_pieces,
    without_words,
)

# Of one text, by word and by pair of words.
Shares = defaultdict[str | tuple[str, str], float]

_MOST_PHRASES = 3
# Beside the strongest phrase's share, and beside that of a phrase's strongest word.
_LEAST_PHRASE, _LEAST_NEIGHBOUR = 0.25, 0.4
# Scripts without spaces are split into characters or syllables, so their phrases take more.
_LONGEST, _LONGEST_UNSPACED = 3, 8
_MOST_CHARACTERS = 40
# Of a text's distinct words, so many are embedded or left out in turn.
_WORDS_TRIED = 200
_ROWS_AT_ONCE = 256
_RIDGE = 0.1


class Phrase(NamedTuple):
    words: str
    share: float


class Wording(NamedTuple):
    """The phrases of one text that raise an output, and that lower it. The strongest are first."""

    raising: list[Phrase]
    lowering: list[Phrase]


class WordFinder:
    """``background`` shows which columns are text, to a model from elsewhere."""

    def __init__(self, model: TableModel, background: Table) -> None:
        self._model, self._readers, steps = model, model._text_readers(), model._column_steps()
        self.prose = {at for at, step in enumerate(steps) if isinstance(step, TextFeatures)}
        if not model._saw_training or model._wants_own_columns:
            self.prose |= {at for at in model._used_positions() if _is_prose(background, at)}
        self.positions = sorted(self.prose | {at for at, x in self._readers.items() if x})

    def is_text(self, table: Table, position: int) -> Mask:
        """By row. A category is given whole if it is short, or the model knows it by name."""
        labels, rows = present_labels(table.schema[position], table.cells[:, position])
        if position in self.prose:
            return rows >= 0
        is_long = np.array([len(split_words(label)) > _LONGEST for label in labels], bool)
        return np.append(is_long & (self._model.schema_[position].codes_of(labels) < 0), False)[
            rows
        ]

    def wordings(self, table: Table, position: int, outputs: Codes) -> list[Wording]:
        """For these ``outputs``, one a row. Every row must have a text."""
        found: list[Wording] = []
        for rows in batch_slices(len(table), _ROWS_AT_ONCE):
            part = table.take(rows)
            texts = list(map(part.schema[position].spell, part.cells[:, position]))
            shares = [Shares(float) for _ in texts]
            for row, term, share in self._shares(part, position, texts, outputs[rows]):
                shares[row][term] += share
            found += map(_wording, texts, shares)
        return found

    def statements(self, table: Table, position: int, outputs: Codes, signs: Floats) -> list[str]:
        """What to say of each text after its column's name, if it moved the output this way."""
        if not self._reads_words(position):
            texts = map(table.schema[position].spell, table.cells[:, position])
            return [f"is {len(text):,} characters long" for text in texts]
        pairs = zip(self.wordings(table, position, outputs), signs, strict=True)
        sides = (x.raising if sign > 0 else x.lowering for x, sign in pairs)
        return [f"has {quoted(side) or 'few telling words'}" for side in sides]

    def _reads_words(self, position: int) -> bool:
        return bool(self._readers.get(position, True)) or self._model._wants_own_columns

    def _shares(
        self, table: Table, position: int, texts: list[str], outputs: Codes
    ) -> Iterator[tuple[int, str | tuple[str, str], float]]:
        if not self._readers.get(position) and self._reads_words(position):
            yield from _left_out(self._model, table, position, texts, outputs)
        for scores in self._readers.get(position, ()):
            mix = _score_mix(scores, self._model.target_)[outputs]
            if isinstance(scores.reader, Vocabulary):
                yield from _of_ngrams(scores, scores.reader, texts, mix)
            else:
                yield from _of_embeddings(scores, scores.reader, texts, mix)


def quoted(phrases: list[Phrase]) -> str:
    return in_words([repr(phrase.words) for phrase in phrases]) if phrases else ""


def _is_prose(table: Table, position: int) -> bool:
    if not table.schema[position].holds_text:
        return False
    labels, rows = present_labels(table.schema[position], table.cells[:, position])
    return 2 * len(labels) > int(np.sum(rows >= 0)) and typical_pieces(labels) >= SENTENCE_PIECES


def _score_mix(scores: TextScores, target: Column) -> Floats:
    """Of shape (outputs, scores). A lone score for one class is against the others."""
    if not target.is_nominal:
        return np.ones((1, 1))
    is_own = np.array([[str(x) == label for label in scores.labels] for x in target.values])
    return 2.0 * is_own - 1 if len(scores.labels) == 1 else is_own - 1 / len(scores.labels)


def _of_ngrams(
    scores: TextScores, vocabulary: Vocabulary, texts: list[str], mix: Floats
) -> Iterator[tuple[int, str | tuple[str, str], float]]:
    """Exact. A word has its character n-grams' shares too."""
    tokens, words = vocabulary.tokens(texts), vocabulary.words
    left, right = vocabulary.matrix(tokens)
    keys = vocabulary.pairs[right[len(tokens.distinct) :].indices - len(words)]
    terms: list[Any] = [
        *tokens.distinct,
        *((words[x // len(words)], words[x % len(words)]) for x in keys),
    ]
    used, cells = np.unique(right.indices), left.tocoo()
    slopes = right[:, used] @ scores.slopes[used, : mix.shape[1]]
    shares = cells.data * np.einsum("ij,ij->i", slopes[cells.col], mix[cells.row])
    return zip(cells.row.tolist(), (terms[at] for at in cells.col), shares.tolist(), strict=True)


def _of_embeddings(
    scores: TextScores, encoder: Encoder, texts: list[str], mix: Floats
) -> Iterator[tuple[int, str, float]]:
    """A text's embedding is taken as a weighted sum of its words', each embedded on its own."""
    of_texts = list(map(_tried_words, texts))
    if not (distinct := pd.Index(sorted(set().union(*of_texts)))).size:
        return
    embedded = encoder.embed(distinct.tolist()).astype(float)
    alone = (embedded @ scores.slopes - scores.offsets)[:, : mix.shape[1]]
    for row, (words, whole) in enumerate(zip(of_texts, encoder.embed(texts), strict=True)):
        parts = embedded[own := distinct.get_indexer(words)]
        weights = np.linalg.solve(parts @ parts.T + _RIDGE * np.eye(len(own)), parts @ whole)
        shares = weights.clip(0) * (alone[own] @ mix[row])
        yield from zip([row] * len(words), words, shares.tolist(), strict=True)


def _left_out(
    model: TableModel, table: Table, position: int, texts: list[str], outputs: Codes
) -> Iterator[tuple[int, str, float]]:
    """How much higher the number or the log odds are than with blanks in the word's place."""
    tried = [(row, word) for row, text in enumerate(texts) for word in _tried_words(text)]
    rows = np.array([*range(len(texts)), *(row for row, _ in tried)])
    variants = np.array(
        [*texts, *(without_words(texts[row], [word]) for row, word in tried)], object
    )
    codes, distinct = pd.factorize(variants)
    found = model._outputs_encoded(table.take(rows).with_values(position, distinct, codes))
    found = found[np.arange(len(rows)), outputs[rows]]
    found = found if model._is_numeric else logit(found.clip(1e-9, 1 - 1e-9))
    changes = (found[rows] - found)[len(texts) :]
    return ((row, word, x) for (row, word), x in zip(tried, changes.tolist(), strict=True))


def _tried_words(text: str) -> list[str]:
    return list(dict.fromkeys(split_words(text)))[:_WORDS_TRIED]


def _wording(text: str, shares: Shares) -> Wording:
    words = split_words(text)
    # A repeated term has all its share in each place, since only one place will be named.
    own = np.array([shares.get(word, 0.0) for word in words])
    links = np.array([shares.get(pair, 0.0) for pair in pairwise(words)])
    read = as_read(text)
    return Wording(*(_phrases(read, words, sign * own, sign * links) for sign in (1, -1)))


def _phrases(text: str, words: list[str], own: Floats, links: Floats) -> list[Phrase]:
    """Each grows from the strongest word that is left. ``links`` are of each word and the next."""
    if not words:
        return []
    shares, found = own + (np.append(links, 0) + np.append(0, links)) / 2, list[Phrase]()
    while len(found) < _MOST_PHRASES:
        start = end = int(shares.argmax())
        if (peak := shares[start]) <= (_LEAST_PHRASE * found[0].share if found else 1e-9):
            break
        is_split = is_unspaced(words[start])
        while end - start + 1 < (_LONGEST_UNSPACED if is_split else _LONGEST):
            pulls = {
                at: max(shares[at], 2 * links[link])
                for at, link in ((start - 1, start - 1), (end + 1, end))
                if 0 <= at < len(words)
                and shares[at] > -np.inf
                and join_words(words[link : link + 2]) in text
            }
            at = max(pulls, key=pulls.__getitem__, default=-1)
            if at < 0 or pulls[at] < _LEAST_NEIGHBOUR * peak / (1 + is_split):
                break
            start, end = min(start, at), max(end, at)
        chosen = words[start : end + 1]
        share = max(own[start : end + 1].sum() + links[start:end].sum(), peak)
        found.append(Phrase(join_words(chosen)[:_MOST_CHARACTERS], float(share)))
        shares[[word in chosen for word in words]] = -np.inf
    return sorted(found, key=lambda phrase: -phrase.share)


_FEWEST_ROWS = 2


def leading_words(finder: WordFinder, table: Table, outputs: Codes, target: Column) -> pd.DataFrame:
    """The phrases that lead in several rows, with their mean share. The largest totals are first.

    If the rows' outputs differ, only what speaks for each one's counts.
    """
    records, is_one = [], not np.ptp(outputs)
    for at in finder.positions:
        # A profile's rows have only outlines, which bring their scores.
        is_real = [type(value) is not ScoredText for value in table.schema[at].values]
        has_text = np.array([*is_real, False])[table.codes(at)]
        wordings = finder.wordings(table.take(has_text), at, outputs[has_text])
        for code, (raising, lowering) in zip(outputs[has_text], wordings, strict=True):
            against = [Phrase(x.words, -x.share) for x in lowering if is_one]
            records += [(table.schema[at].name, code, *x) for x in [*raising, *against]]
    frame = pd.DataFrame(records, columns=["column", "class", "words", "share"])
    grouped = frame.groupby(["column", "class", "words"], as_index=False)["share"]
    frame = grouped.agg(rows="size", share="mean").query(f"rows >= {_FEWEST_ROWS}")
    frame["class"] = [target.values[x] if target.is_nominal else None for x in frame["class"]]
    order = np.argsort(-(frame["rows"] * frame["share"].abs()).to_numpy(float), kind="stable")
    return frame.iloc[order].reset_index(drop=True)
