"""The rows that ``train`` learns from: a whole file, or a sample of one too large for that."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from secondguess.core.classifier import TableClassifier
from secondguess.core.prepared import PreparedClassifier
from secondguess.core.targets import check_target
from secondguess.evaluation.problem import encode_sample
from secondguess.io.datasets import Input
from secondguess.io.parts import Part
from secondguess.io.sampling import sample_parts
from secondguess.io.settings import Conventions
from secondguess.learners.bayes.counting import CountingClassifier
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import NONE, whole
from secondguess.table.examples import Examples

# A file that may hold more text than this is first read in batches.
LARGE_BYTES = 2**25
_PACKING_RATIO = 8
# With the folds' copies of the table, and a model's own arrays.
_BYTES_A_CELL = 100


class TrainingRows:
    """``examples`` are for fitting and scoring. ``complete`` then gives the model the rest."""

    examples: Examples

    def __init__(self, table: Input, model: Any, sample: int | None) -> None:
        (whole(2) | NONE).check("sample", sample)
        self._table, self._conventions, is_large = table, Conventions(), _is_large(table.source)
        self._counts_all = is_large and sample is None and _can_count(model)
        if sample is not None or self._counts_all:
            drawn = sample_parts(self._parts(), sample)
            check_target(drawn.examples)
            self.examples = drawn.examples.take(drawn.examples.weights > 0)
            self._n_rows = drawn.n_rows
            return
        if is_large:
            self._check_memory()
        data = table.read()
        self.examples = encode_sample(data.X, data.y, data.weights).examples
        self._conventions, self._n_rows = data.conventions, len(self.examples)

    def complete(self, model: PreparedClassifier) -> list[str]:
        """Finish the fitted model, and say how the file was used if not simply whole."""
        model.conventions_ = self._conventions
        if len(self.examples) == self._n_rows:
            return []
        drawn = f"{len(self.examples):,} rows drawn at random"
        if not self._counts_all:
            return [f"The model learned from {drawn}, of {self._n_rows:,}."]
        assert isinstance(model.estimator_, CountingClassifier)
        parts = (part.labelled(model._prepared(model._encode(part.X))) for part in self._parts())
        model.estimator_ = model.estimator_._recount(parts)
        return [f"The model counted all {self._n_rows:,} rows. Its bins come from {drawn}."]

    def _parts(self) -> Iterator[Part]:
        for position, batch in enumerate(self._table.batches()):
            self._conventions = batch.conventions
            yield Part(position, batch.X, batch.y, batch.weights)

    def _check_memory(self) -> None:
        free, n_rows = psutil.virtual_memory().available, 0
        for part in self._parts():
            n_rows += len(part.X)
            if n_rows > (most := free // (_BYTES_A_CELL * part.X.shape[1])):
                raise DataError(
                    f"This model needs all its rows in memory, and {self._table.name} has too many "
                    f"for the {free / 2**30:.1f} GiB that are free. Give --sample "
                    f"{float(f'{most / 2:.1g}'):.0f}, or choose nb, tan or aode, which read a "
                    "file of any size."
                )


def _is_large(file: Any) -> bool:
    if not isinstance(file, str | Path):
        return False
    path = Path(file).expanduser()
    is_plain = path.suffix.lower() in (".csv", ".tsv", ".txt", ".arff")
    return path.is_file() and path.stat().st_size * (is_plain or _PACKING_RATIO) > LARGE_BYTES


def _can_count(model: TableClassifier) -> bool:
    return isinstance(model, CountingClassifier) and model.class_weight != "balanced"
