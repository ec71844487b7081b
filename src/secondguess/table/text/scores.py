"""What a learner gets of a text: a linear model's scores, and a few dense directions."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import counted
from secondguess.table.schema import Column, Schema
from secondguess.table.text.embeddings import Encoder
from secondguess.table.text.ngrams import Factored, Vocabulary

_TEXTS_AT_ONCE = 20_000
_SCORE_FOR, _DIRECTION = " score for ", " direction "
_SOURCES = ("n-gram", "embedding")


class ScoredText(str):
    """A text, or the outline of one, that brings its ``scores``: by the ``key`` of what gave them.

    Two of one spelling may have different scores, so each equals only itself.
    """

    scores: dict[str, Floats]

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    @classmethod
    def of(cls, text: Any, scores: dict[str, Floats]) -> Self:
        made = cls(text)
        made.scores = scores
        return made


@dataclass(frozen=True, eq=False)
class TextScores:
    """A text's columns are its n-grams or its embedding, times ``slopes``, less ``offsets``.

    The first are scores: for each of the ``labels``, how far the text moves its log odds; or a
    numeric target, in standard deviations. The rest are directions in which the texts vary most.
    """

    reader: Vocabulary | Encoder
    slopes: Floats
    offsets: Floats
    labels: tuple[str, ...]

    def columns(self, name: str) -> list[Column]:
        source = _SOURCES[isinstance(self.reader, Encoder)]
        parts = [_SCORE_FOR + label for label in self.labels]
        parts += [f"{_DIRECTION}{x + 1}" for x in range(len(self.offsets) - len(self.labels))]
        return [Column(f"{name} ({source}{part})") for part in parts]

    @derived()
    def key(self) -> str:
        """It outlasts saving and copying."""
        numbers = np.append(self.offsets, self.slopes[:16]).astype("<f4")
        return hashlib.blake2b(numbers.tobytes(), digest_size=8).hexdigest()

    def apply(self, texts: Sequence[Any], n_jobs: int | None = None) -> Floats:
        """Of shape (texts, columns)."""
        is_given = np.array([type(x) is ScoredText and self.key in x.scores for x in texts], bool)
        if not is_given.any():
            return self._read(texts, n_jobs)
        found: Any = np.empty((len(texts), len(self.offsets)), np.float32)
        found[is_given] = [text.scores[self.key] for text in compress(texts, is_given)]
        found[~is_given] = self._read(list(compress(texts, ~is_given)), n_jobs)
        return found

    def _read(self, texts: Sequence[Any], n_jobs: int | None) -> Floats:
        found: Floats = np.zeros((len(texts), len(self.offsets)), np.float32)
        # An encoder takes all at once, for its progress bar.
        size = len(texts) + 1 if isinstance(self.reader, Encoder) else _TEXTS_AT_ONCE
        for part in batch_slices(len(texts), size) if len(texts) else []:
            found[part] = self.of_matrix(matrix_of(self.reader, texts[part], n_jobs))
        return found

    def of_matrix(self, matrix: Factored) -> Floats:
        """Summed in double precision and then rounded, so the order of the sums does not show."""
        used = np.unique(matrix.right.indices)
        terms = matrix.right[:, used] @ self.slopes[used].astype(np.float64)
        return (matrix.left @ terms - self.offsets).astype(np.float32)

    def describe(self) -> str:
        if isinstance(reader := self.reader, Encoder):
            return f"embeddings from {reader}"
        kinds = {"word": reader.words, "word pair": reader.pairs, "character n-gram": reader.grams}
        return ", ".join(counted(len(terms), kind) for kind, terms in kinds.items() if len(terms))

    def _is_sound(self) -> bool:
        n_terms = len(self.slopes if isinstance(self.reader, Encoder) else self.reader)
        return self.slopes.shape == (n_terms, len(self.offsets)) >= (0, len(self.labels))


def matrix_of(reader: Vocabulary | Encoder, texts: Sequence[Any], n_jobs: int | None) -> Factored:
    if isinstance(reader, Vocabulary):
        return reader.matrix(reader.tokens(texts))
    embeddings = reader.embed(texts, n_jobs)
    return Factored(embeddings, sparse.eye_array(embeddings.shape[1], dtype="f", format="csr"))


def score_columns(schema: Schema, target: Column) -> Indices:
    """Of shape (linear models of text, classes): the position of each score, or -1 for none."""
    classes = {f"{label})": code for code, label in enumerate(target.values)}
    width = len(target.values)
    found: dict[str, Indices] = {}
    for position, name in enumerate(schema.names):
        for source in _SOURCES:
            column, mark, label = name.partition(f" ({source}{_SCORE_FOR}")
            if mark and label in classes and not schema[position].is_nominal:
                of_model = found.setdefault(column + mark, np.full(width, -1))
                of_model[classes[label]] = position
    return np.array(list(found.values()), np.intp).reshape(len(found), width)


def read_columns(schema: Schema) -> list[int]:
    """The positions of every text's scores and directions."""
    marks = [f" ({source}{part}" for source in _SOURCES for part in (_SCORE_FOR, _DIRECTION)]
    return [at for at, name in enumerate(schema.names) if any(mark in name for mark in marks)]


def is_only_text(schema: Schema) -> bool:
    """Whether every column was made from free text."""
    others = np.delete(np.array(schema.names, object), read_columns(schema))
    return all(name.endswith((" (length)", " (is missing)")) for name in others)
