"""The file's inputs, one for each of the model's columns, and how they become rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from secondguess.core.model import TableModel
from secondguess.io.outputs import unused_name
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.parts import common_values, known_values, text_readers
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.steps import KEEP, Step
from secondguess.table.schema import Column
from secondguess.table.table import Table

OUTPUTS = ("prediction", "probabilities")
_KINDS = {"nominal": "category", "numeric": "number", "date": "date"}
_TRUTHS = ("true", "false", "1", "0", "1.0", "0.0")


@dataclass(frozen=True, eq=False)
class Input:
    """``column`` is the model's column at this ``position``, with the values that any part of the
    model tells apart. Text that a ``reader`` turns into numbers or dates goes in as those.
    """

    name: str
    position: int
    column: Column
    reader: Step = KEEP
    is_used: bool = True

    @property
    def kind(self) -> str:
        return "time" if isinstance(self.reader, ReadTimes) else _KINDS[self.column.kind]

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.name, np.dtype(object if self.column.is_nominal else np.float64), (1,))

    def values_in(self, table: Table) -> np.ndarray:
        """What to give this input for rows that the model has encoded."""
        if not self.is_used:
            return np.full(len(table), "" if self.column.is_nominal else np.nan, self.tensor.dtype)
        column, cells = self.reader.measure(
            table.schema[self.position], np.ascontiguousarray(table.cells[:, self.position])
        )
        if not self.column.is_nominal:
            return (cells * 3600).round(6) if self.kind == "time" else cells
        texts = np.array([*map(str, column.values), ""], object)
        return texts[table.codes(self.position)]


def find_inputs(model: TableModel) -> list[Input]:
    """A column that the preparer drops has one too, so that retraining changes no caller."""
    readers, known, used = text_readers(model), known_values(model), set(model._used_positions())
    inputs, taken = [], {*OUTPUTS, *model.schema_.names}
    for position, column in enumerate(model.schema_):
        name, reader = column.name, readers.get(column.name, KEEP) if column.is_nominal else KEEP
        if name in (*OUTPUTS, ""):
            taken.add(name := unused_name(f"{name or 'unnamed'}_column", taken))
        if position not in used:
            column = Column(column.name, column.kind)
        elif reader is not KEEP:
            column = Column(column.name, "date" if isinstance(reader, SplitDate) else "numeric")
        elif column.is_nominal:
            column = _with_values_in_use(model, position, known[column.name])
        inputs.append(Input(name, position, column, reader, position in used))
    return inputs


def encode(inputs: list[Input]) -> Tensor:
    """A matrix with a column for each input. A string that is not known gets the next code."""
    columns = []
    for each in inputs:
        cells = each.tensor
        if each.column.is_nominal:
            codes = _codes_by_text(each.column)
            cells = apply(
                "LabelEncoder",
                cells,
                keys_strings=["", *codes],
                values_int64s=[-1, *codes.values()],
                default_int64=len(each.column.values),
            )
        columns.append(cells[:, None])
    is_nominal = np.array([each.column.is_nominal for each in inputs])
    groups = []
    if numbers := [x for x in columns if x.dtype == np.float64]:
        matrix = ops.concatenate(numbers)
        groups.append(ops.where(apply("IsInf", matrix), np.nan, matrix))
    if categories := [x for x in columns if x.dtype != np.float64]:
        matrix = ops.concatenate(categories).astype(np.float64)
        groups.append(ops.where(matrix < 0, np.nan, matrix))
    return ops.concatenate(groups)[:, np.argsort(np.argsort(is_nominal, kind="stable"))]


def with_unseen_value(column: Column) -> Column:
    """With one more value, last, which stands for all those that are not known."""
    if not column.is_nominal:
        return column
    label = "(unseen)"
    while column.codes_of([label])[0] >= 0:
        label = f"({label})"
    return replace(column, values=(*column.values, label))


def _with_values_in_use(model: TableModel, position: int, known: list[Any]) -> Column:
    column = model.schema_[position]
    texts = set(map(str, column.values))
    if "" in texts:
        raise DataError(
            f"Column {column.name!r} has the empty string as a category, but in an ONNX file that "
            'means a missing value. Replace it, as with frame.replace("", None), and train again.'
        )
    if len(texts) < len(column.values):
        raise DataError(
            f"Column {column.name!r} has categories that are the same as text, such as 1 and '1'. "
            "Make them all strings, and train again."
        )
    # A model that was fitted earlier, and is now a part of this one, may know more values.
    more = [x for x, code in zip(known, column.codes_of(known), strict=True) if code < 0]
    values = (*column.values, *more)
    if (common := common_values(model, column.name)) is not None:
        # Rare values, which may be names or addresses, count as unseen ones do. So they stay out.
        is_common = replace(column, values=tuple(dict.fromkeys(common))).codes_of(values) >= 0
        values = tuple(compress(values, is_common))
    return replace(column, values=values)


def _codes_by_text(column: Column) -> dict[str, int]:
    """Each value's own text, and its usual other spellings where ``predict`` accepts them."""
    codes = {str(value): code for code, value in enumerate(column.values)}
    others = sorted({x for text in codes for x in _spellings(text)} - {"", *codes})
    found = zip(others, column.codes_of(others).tolist(), strict=True)
    return codes | {text: code for text, code in found if code >= 0}


def _spellings(text: str) -> Iterator[str]:
    """ONNX cannot fold case or trim as Python does, so the likely spellings are listed."""
    bare = text.strip()
    yield from (bare.removesuffix(".0"), f"{bare}.0")
    for form in _TRUTHS if bare.lower() in _TRUTHS else [bare]:
        for cased in {form, form.lower(), form.upper(), form.title(), form.capitalize()}:
            yield from (cased, f" {cased}", f"{cased} ", f" {cased} ")
