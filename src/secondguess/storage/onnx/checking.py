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
            differences, differs, is_wrong = self._differences(table)
            if not (worst := float(differences.max())) <= TOLERANCE:
                raise _unfaithful(
                    f"differs by {worst:.2g}, where {TOLERANCE:g} is allowed,", source
                )
            if is_wrong.any():
                raise _unfaithful("answers another class", source)
            n_rows, n_ties = n_rows + len(table), n_ties + int(differs.sum())
            difference = max(difference, worst)
        return Agreement(n_rows, difference, n_ties)

    def _differences(self, table: Table) -> tuple[Floats, Mask, Mask]:
        """Each row's difference, whether its class differs, and whether it should not."""
        model, feed = self._model, {each.name: each.values_in(table) for each in self._inputs}
        answers, *others = self._session.run(None, feed)
        expected = model._outputs_encoded(table)
        if not isinstance(model, TableClassifier):
            sizes = np.abs(expected[:, 0])
            # An answer near zero may be the difference of two of the usual size.
            sizes = np.maximum(sizes, np.median(sizes) or 1)
            none = np.zeros(len(table), bool)
            return np.abs(answers - expected[:, 0]) / sizes, none, none
        labels, probabilities = labels_of(model), np.zeros_like(expected)
        probabilities[:, model._class_order()] = others[0]
        differs = answers != labels[model._own_answers(table, expected)]
        # Another class is right only if it follows from probabilities that agree with the model's.
        is_wrong = differs & (answers != labels[model._decide(probabilities)])
        return np.abs(probabilities - expected).max(axis=1), differs, is_wrong


def _unfaithful(fault: str, source: str) -> DataError:
    return DataError(
        f"No file was written, because beside the model it {fault} on {source}. Keep this model in "
        "Python, as with serve, or train one of another kind."
    )
