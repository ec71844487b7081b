"""The words and phrases of a column of text that go with mistakes, in any script."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse, stats
from scipy.special import rel_entr

from secondguess.runtime.arrays import Codes, Floats, Mask
from secondguess.table.preparing.planning import RARE_ROWS
from secondguess.table.preparing.steps import NewColumns, present_labels
from secondguess.table.schema import Column
from secondguess.table.text.counts import holder_counts
from secondguess.table.text.ngrams import Tokens
from secondguess.table.text.words import is_unspaced, join_words, split_words

MOST_PHRASES = 20
_FALSE_DISCOVERY_RATE = 0.1
# In a script without spaces, one word is several of the pieces that texts are split into.
_LONGEST, _LONGEST_UNSPACED = 2, 5
# A phrase is another's twin if they share this much of their rows.
_SAME_ROWS = 0.9
# A phrase must beat each of its own words by this much, or a segment is better named by the word.
_GAIN = 1.1
_MOST_TRIED = 200

# Whether each row has some kind of mistake, and the chance of that.
Symptom = tuple[Any, Floats]


def with_phrases(column: Column, cells: Floats, phrases: Sequence[str]) -> NewColumns:
    """For each phrase, 1 where the text has it, and 0 elsewhere."""
    labels, rows = present_labels(column, cells)
    texts, found = [_spaced(label) for label in labels] if phrases else [], NewColumns()
    for phrase, wanted in zip(phrases, map(_spaced, phrases), strict=True):
        made = Column(f"{column.name} (has {phrase})")
        found.append((made, np.array([*(wanted in text for text in texts), False], float)[rows]))
    return found


def _spaced(text: Any) -> str:
    return f" {' '.join(split_words(text))} "


def erring_phrases(
    column: Column, cells: Floats, symptoms: Sequence[Symptom], holders: Codes | None
) -> list[str]:
    """Those whose rows have some symptom more often than chance explains, the clearest first.

    Segments are saved, so none is of under ten rows, or of as few ``holders``.
    """
    labels, codes = present_labels(column, cells)
    rows = np.flatnonzero(codes >= 0)
    tokens = Tokens.of(labels, lambda text: list(_phrases_of(split_words(text))))
    has = tokens.counts().sign()[codes[rows]].astype(float)
    holder_of = np.unique_inverse(rows if holders is None else holders[rows])[1]
    if (
        not len(rows)
        or not (common := np.flatnonzero(holder_counts(has, holder_of) >= RARE_ROWS)).size
    ):
        return []
    has, phrases = sparse.csc_array(has[:, common]), [tokens.distinct[at] for at in common]
    sizes = np.max(
        [_z_scores(has, made[rows], chances[rows]) for made, chances in symptoms], axis=0
    )
    p_values = np.minimum(stats.norm.sf(sizes) * len(symptoms), 1)
    is_clear = stats.false_discovery_control(p_values) <= _FALSE_DISCOVERY_RATE
    # Of twins, the whole word is the plainer where there are no spaces, and else the single one.
    of_length = (1 + len(x) / 1e3 if is_unspaced(x) else _GAIN ** -x.count(" ") for x in phrases)
    order = np.lexsort([phrases, -sizes * np.fromiter(of_length, float)])
    chosen: dict[str, Mask] = {}
    for at in order[is_clear[order]][:_MOST_TRIED]:
        own = has[:, [at]].toarray().ravel() > 0
        if all((own & x).sum() < _SAME_ROWS * own.sum() for x in chosen.values()):
            chosen[phrases[at]] = own
    return list(chosen)[:MOST_PHRASES]


def _phrases_of(words: list[str]) -> Iterator[str]:
    for start, word in enumerate(words):
        yield word
        longest = _LONGEST_UNSPACED if is_unspaced(word) else _LONGEST
        for end in range(start + 2, min(start + longest, len(words)) + 1):
            yield join_words(words[start:end])


def _z_scores(has: sparse.csc_array, made: Any, chances: Floats) -> Floats:
    """The signed root of the binomial deviance, with the chances scaled to fit on the whole."""
    counts, made = has.sum(axis=0), made * 1.0
    rates = made @ has / counts
    usual = (chances @ has / counts * made.sum() / max(chances.sum(), 1e-9)).clip(1e-3, 1 - 1e-3)
    deviances = 2 * counts * (rel_entr(rates, usual) + rel_entr(1 - rates, 1 - usual))
    return np.sign(rates - usual) * np.sqrt(deviances.clip(0) / (1.01 - counts / len(made)))
