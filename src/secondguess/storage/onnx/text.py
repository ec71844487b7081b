"""The twin of ``TextScores``, for words alone. Standard operators cannot split a word."""

import csv
import io
import shlex
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from secondguess.runtime.errors import DataError, listing
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.tensor import Tensor, apply, apply_for_all
from secondguess.table.schema import Column
from secondguess.table.text.ngrams import Vocabulary
from secondguess.table.text.scores import TextScores
from secondguess.table.text.words import spellings


@dataclass(frozen=True, eq=False)
class TextColumn(Column):
    """A column whose strings travel with it, since its cells hold only codes."""

    strings: Any = None

    @classmethod
    def of(cls, column: Column, strings: Tensor) -> "TextColumn":
        return cls(**{x.name: getattr(column, x.name) for x in fields(column)}, strings=strings)


def with_row_numbers(cells: Tensor) -> Tensor:
    """As a last column, by which a batch finds its strings."""
    numbers = apply("CumSum", ops.where(cells[:, :1] < cells[:, :1], 0.0, 1.0), np.int64(0))
    return ops.concatenate([cells, numbers.astype(np.float64) - 1])


def strings_of_batch(strings: Tensor, numbers: Tensor) -> Tensor:
    """From the whole input. A row that only pads the batch has no number, and gets ""."""
    first = ops.fill_missing(numbers[:1], 0)
    start = first.astype(np.int64)
    own = apply("Slice", strings, start, start + apply("Shape", numbers))
    padded = apply("Concat", own, np.array([""], object), axis=0)
    return padded.take(ops.fill_missing(numbers - first, -1).astype(np.int64), 0)


def text_scores(scores: TextScores, strings: Tensor) -> Tensor:
    """Rounded where the model rounds, since a tree may split between two close scores."""
    vocabulary = scores.reader
    assert isinstance(vocabulary, Vocabulary)
    counts = _word_counts(vocabulary.words, strings)
    damped = ops.where(counts > 0, 1 + apply("Log", ops.maximum(counts, 1)), 0)
    squares = (damped * damped) @ (vocabulary.weights**2.0).astype(np.float64)[:, None]
    left = _as_single(damped / apply("Sqrt", squares + 1e-12))
    terms = vocabulary.weights[:, None] * scores.slopes.astype(np.float64)
    return _as_single(left @ terms - scores.offsets)


def _word_counts(words: tuple[str, ...], strings: Tensor) -> Tensor:
    # With one more piece, so that a batch of empty strings has some.
    longer = apply("StringConcat", strings, np.array([" ."], object))
    pieces, _ = apply_for_all("StringSplit", [longer], 2, delimiter=" ")
    codes = {piece: code for code, word in enumerate(words) for piece in spellings(word)}
    found = apply(
        "LabelEncoder",
        pieces,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    each = list(range(len(words)))
    lengths: dict[str, Any] = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool: dict[str, Any] = {"ngram_counts": [0], "ngram_indexes": each, "pool_int64s": each}
    return apply("TfIdfVectorizer", found, mode="TF", **lengths, **pool).astype(np.float64)


def _as_single(x: Tensor) -> Tensor:
    return x.astype(np.float32).astype(np.float64)


def refuse_text(names: list[str]) -> DataError:
    them = "it" if len(names) == 1 else "them"
    csv.writer(listed := io.StringIO(), lineterminator="").writerow(names)
    return DataError(
        f"The model reads {listing(names, len(names))} as free text, in a way that ONNX cannot. "
        "Run it as it is, with serve. Or train again with --ngrams words and no --embed (in "
        f'Python, ngrams="words", embed=None). Or train without {them}: add '
        f"--drop {shlex.quote(listed.getvalue())} (in Python, drop={names!r}, for train or for a "
        "model's TablePreparer)."
    )
