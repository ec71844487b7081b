"""Texts that are nearly the same, as a message is when it is sent again with another number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from secondguess.runtime.arrays import Indices, batch_slices
from secondguess.table.preparing.steps import present_labels
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.text.ngrams import Tokens
from secondguess.table.text.words import count_pieces, typical_pieces

# A run of three words in more texts than this is a turn of phrase, a footer or a template.
_MOST_COPIES = 30
# Near copies share so many of their other runs, and this part of them.
_FEWEST_RUNS, _SHARED = 5, 0.5
_FEWEST_WORDS = _FEWEST_RUNS + 2
_CHARACTERS, _TEXTS_AT_ONCE = 600, 5000


def has_long_texts(column: Column) -> bool:
    """Whether they are many, and long enough for a model to know each by its words."""
    is_many = column.holds_text and len(column.values) > _MOST_COPIES
    return is_many and typical_pieces(list(column.values)) >= _FEWEST_WORDS


def with_near_copies_alike(table: Table) -> Table:
    """In columns of prose, each text gives way to the first of its near copies."""
    for at, column in enumerate(table.schema):
        if has_long_texts(column):
            texts, codes = present_labels(column, table.cells[:, at])
            if texts and ((firsts := _first_copies(texts)) != np.arange(len(texts))).any():
                table = table.with_values(at, texts, np.append(firsts, -1)[codes])
    return table


def resent_texts(table: Table) -> Indices:
    """For each row, a code for a long text that a few others have too, or else -1.

    Only in a column where most rows have a text of their own. Any other may describe an entity.
    """
    resent = np.full(len(table), -1)
    for at, column in enumerate(table.schema):
        if has_long_texts(column):
            counts, codes = table.value_counts(at), table.codes(at)
            few = np.flatnonzero((counts > 1) & (counts <= _MOST_COPIES))
            if counts[few].sum() < np.count_nonzero(counts == 1):
                long = [x for x in few if count_pieces(column.values[x]) >= _FEWEST_WORDS]
                rows = np.isin(codes, long) & (resent < 0)
                resent[rows] = resent.max() + 1 + codes[rows]
    return resent


def _first_copies(texts: Sequence[Any]) -> Indices:
    has = _runs(Tokens.of(str(text)[:_CHARACTERS] for text in texts))
    n_texts = np.bincount(has.indices, minlength=has.shape[1])
    sizes = has @ (n_texts <= _MOST_COPIES)
    has = has[:, np.flatnonzero((n_texts > 1) & (n_texts <= _MOST_COPIES))]
    by_run, links = has.T.tocsr(), []
    for part in batch_slices(len(texts), _TEXTS_AT_ONCE):
        shared = (has[part] @ by_run).tocoo()
        least = _SHARED * np.maximum(sizes[part][shared.row], sizes[shared.col])
        shared.data = shared.data >= np.maximum(least, _FEWEST_RUNS)
        shared.eliminate_zeros()
        links.append(shared)
    sets = connected_components(sparse.vstack(links), directed=False)[1]
    _, firsts, counts = np.unique(sets, return_index=True, return_counts=True)
    return np.where(counts[sets] <= _MOST_COPIES, firsts[sets], np.arange(len(texts)))


def _runs(tokens: Tokens) -> sparse.csr_array:
    """A one for each run of three words that a text has."""
    n_words = len(tokens.distinct)
    keys = tokens.pair_keys(np.arange(n_words, dtype=np.int32), n_words)
    is_run = (keys >= 0) & (np.roll(keys, -1) >= 0)
    runs = pd.factorize(keys[is_run])[0] * n_words + np.roll(tokens.codes, -2)[is_run]
    keys[:] = -1
    keys[is_run], distinct = pd.factorize(runs)
    return tokens.counts(keys, len(distinct)).sign()
