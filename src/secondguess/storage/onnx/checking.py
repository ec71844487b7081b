"""Running an ONNX file in ONNX Runtime beside the model itself, on given and made-up rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import onnxruntime

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError
from secondguess.runtime.parallel import random_generator
from secondguess.storage.onnx.inputs import Input, with_unseen_value
from secondguess.storage.onnx.model_file import labels_of
from secondguess.table.preparing.steps import KEEP
from secondguess.table.schema import Column
from secondguess.table.table import Table

_TEXTS = {
    "number": ("0", "-1.5", "27.25", "1e6"),
    "time": ("0:00", "9:41:07", "2:35 PM", "23:59:59.5"),
    "date": ("1969-12-31T23:59:59", "2000-02-29", "2024-12-31T18:30:00", "2100-03-01"),
}


def made_up_rows(model: TableModel, inputs: list[Input], n_rows: int) -> Table:
    """The first row is all missing. The others have ever more odd cells among usual ones."""
    random, profile = random_generator(0), model.profile_
    columns, cells = list(model.schema_), np.full((n_rows, len(model.schema_)), np.nan)
    for each in (x for x in inputs if x.is_used):
        seen = np.empty(0)
        if profile is not None and not model.schema_[each.position].is_nominal:
            seen = profile.sample.cells[:, each.position]
        columns[each.position], usual, odd = _choices(each, seen[~np.isnan(seen)], random)
        is_odd = random.random(n_rows) < np.linspace(0, 0.6, n_rows)
        odd_cells = np.where(random.random(n_rows) < 0.5, np.nan, random.choice(odd, n_rows))
        cells[:, each.position] = np.where(is_odd, odd_cells, random.choice(usual, n_rows))
    cells[0] = np.nan
    return Table(replace(model.schema_, columns=tuple(columns)), cells)


def _choices(
    each: Input, seen: Floats, random: np.random.Generator
) -> tuple[Column, Floats, Floats]:
    """The column as the model takes it, with its usual cells and its odd ones."""
    if each.reader is not KEEP:
        codes = np.arange(len(_TEXTS[each.kind]), dtype=np.float64)
        return Column(each.column.name, "nominal", _TEXTS[each.kind]), codes, codes
    if each.words:
        sizes = random.integers(1, 30, 50)
        texts = (" ".join(random.choice(each.words, size)).capitalize() + "." for size in sizes)
        column = replace(each.column, values=tuple(dict.fromkeys([*each.column.values, *texts])))
        codes = np.arange(len(column.values) + 1, dtype=np.float64)
        return with_unseen_value(column), codes, codes[-1:]
    if each.column.is_nominal:
        codes = np.arange(len(each.column.values) + 1, dtype=np.float64)
        return with_unseen_value(each.column), codes, codes[-1:]
    if not len(seen):
        sizes = random.choice([-1, 1, 1, 1], 50) * 10 ** random.uniform(-2, 5, 50)
        seen = random.uniform(0, 2e9, 50) if each.kind == "date" else np.append(sizes, range(10))
    low, high = seen.min(), seen.max()
    with np.errstate(over="ignore"):
        odd = np.array([0, low, high, low - 3 * (high - low) - 1, high + 3 * (high - low) + 1])
    return each.column, seen, odd[np.isfinite(odd)]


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
                raise _unfaithful("predicts another class", source)
            n_rows, n_ties = n_rows + len(table), n_ties + int(differs.sum())
            difference = max(difference, worst)
        return Agreement(n_rows, difference, n_ties)

    def _differences(self, table: Table) -> tuple[Floats, Mask, Mask]:
        """Each row's difference, whether its class differs, and whether it should not."""
        model, feed = self._model, {each.name: each.values_in(table) for each in self._inputs}
        predicted, *others = self._session.run(None, feed)
        expected = model._outputs_encoded(table)
        if not isinstance(model, TableClassifier):
            sizes = np.abs(expected[:, 0])
            # A prediction near zero may be the difference of two of the usual size.
            sizes = np.maximum(sizes, np.median(np.nan_to_num(sizes)) or 1)
            differences, none = (
                np.abs(predicted - expected[:, 0]) / sizes,
                np.zeros(len(table), bool),
            )
            # Neither has a prediction for a row without its exposure.
            return np.where(np.isnan(predicted) & np.isnan(sizes), 0, differences), none, none
        labels, probabilities = labels_of(model), np.zeros_like(expected)
        probabilities[:, model._class_order()] = others[0]
        differs = predicted != labels[model._own_predictions(table, expected)]
        # Another class is right only if it follows from probabilities that agree with the model's.
        is_wrong = differs & (predicted != labels[model._decide(probabilities)])
        return np.abs(probabilities - expected).max(axis=1), differs, is_wrong


def _unfaithful(fault: str, source: str) -> DataError:
    return DataError(
        f"No file was written, because beside the model it {fault} on {source}. Keep this model in "
        "Python, as with serve, or train one of another kind."
    )
