"""Running an exported model in ONNX Runtime, beside the model itself."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnxruntime

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx.inputs import Input
from secondguess.storage.onnx.model_file import labels_of
from secondguess.table.table import Table

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Agreement:
    """``difference`` is the largest: in a probability, or in a number as a share of its size.

    ``n_ties`` counts the rows so near a tie or the threshold that rounding changed their class.
    """

    n_rows: int
    difference: float
    n_ties: int


class Checker:
    def __init__(self, content: bytes, model: TableModel, inputs: list[Input]) -> None:
        self._model, self._inputs = model, inputs
        self._session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def compare(self, tables: Iterable[Table], source: str) -> Agreement:
        """Refuse the file if it differs from the model on any of these rows."""
        n_rows, difference, n_ties = 0, 0.0, 0
        for table in filter(len, tables):
            differences, is_tie = self._differences(table)
            if not (worst := float(differences.max())) <= TOLERANCE:
                raise DataError(
                    f"The exported model differs from the model by {worst:.2g} on {source}, "
                    f"where {TOLERANCE:g} is allowed, so no file was written. Keep this model in "
                    "Python, with save, or train one of another kind."
                )
            n_rows, n_ties = n_rows + len(table), n_ties + int(is_tie.sum())
            difference = max(difference, worst)
        return Agreement(n_rows, difference, n_ties)

    def _differences(self, table: Table) -> tuple[Floats, Mask]:
        model, feed = self._model, {each.name: each.values_in(table) for each in self._inputs}
        answers, *others = self._session.run(None, feed)
        expected = model._outputs_encoded(table)
        if not isinstance(model, TableClassifier):
            sizes = np.abs(expected[:, 0])
            # An answer near zero may be the difference of two of the usual size.
            sizes = np.maximum(sizes, np.median(sizes) or 1)
            return np.abs(answers - expected[:, 0]) / sizes, np.zeros(len(table), bool)
        labels, probabilities = labels_of(model), np.zeros_like(expected)
        probabilities[:, model._class_order()] = others[0]
        differs = answers != labels[model._own_answers(table, expected)]
        # Another class is right only if it follows from probabilities that agree with the model's.
        is_wrong = differs & (answers != labels[model._decide(probabilities)])
        return np.where(is_wrong, 1, np.abs(probabilities - expected).max(axis=1)), differs
