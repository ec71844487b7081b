"""What a learner gets of a text: a linear model's scores, and a few dense directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from secondguess.runtime.arrays import Floats, Indices, batch_slices
from secondguess.runtime.errors import counted
from secondguess.table.schema import Column, Schema
from secondguess.table.text.embeddings import Encoder
from secondguess.table.text.ngrams import Factored, Vocabulary

_TEXTS_AT_ONCE = 20_000
_SCORE_FOR, _DIRECTION = " score for ", " direction "
_SOURCES = ("n-gram", "embedding")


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

    def apply(self, texts: Sequence[Any], n_jobs: int | None = None) -> Floats:
        """Of shape (texts, columns)."""
        found = np.zeros((len(texts), len(self.offsets)), np.float32)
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


def is_only_text(schema: Schema) -> bool:
    """Whether every column was made from free text."""
    marks = [f" ({source}{part}" for source in _SOURCES for part in (_SCORE_FOR, _DIRECTION)]
    return all(any(mark in name for mark in [*marks, " (length)"]) for name in schema.names)
