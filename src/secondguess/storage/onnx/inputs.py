"""The file's inputs, one for each of the model's columns, and how they become encoded rows."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from secondguess.core.model import TableModel
from secondguess.io.cells.categories import TRUTHS
from secondguess.io.outputs import unused_name
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.io.typed_cells import CellReader
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.known_values import (
    common_values,
    known_values,
    known_words,
    text_readers,
)
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.table.columns import BLANKS, with_labels
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.steps import KEEP, Step
from secondguess.table.schema import Column
from secondguess.table.table import Table

OUTPUTS = ("prediction", "probabilities")
_KINDS = {"nominal": "category", "numeric": "number", "date": "date"}


@dataclass(frozen=True, eq=False)
class Input:
    """``column`` is the model's column at this ``position``, with the values that any part of the
    model tells apart. Text that a ``reader`` turns into numbers or dates goes in as those.
    Free text has the ``words`` that any part reads in it.
    """

    name: str
    position: int
    column: Column
    reader: Step = KEEP
    is_used: bool = True
    words: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        if self.words:
            return "text"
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
    inputs, taken, words = [], {*OUTPUTS, *model.schema_.names}, known_words(model)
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
        inputs.append(Input(name, position, column, reader, position in used, words[column.name]))
    return inputs


def encode(inputs: list[Input], signature: Signature) -> Tensor:
    """A matrix with a column for each input. A string that is not known gets the next code."""
    columns, read = [], CellReader.of(signature)
    for each in inputs:
        cells = each.tensor
        if each.column.is_nominal:
            codes = _codes_by_text(each.column, signature.conventions, read)
            cells = apply(
                "LabelEncoder",
                cells,
                keys_strings=list(codes),
                values_int64s=list(codes.values()),
                default_int64=len(each.column.values),
            )
        elif each.kind == "number":
            for marker in dict.fromkeys(read.marked_numbers):
                cells = ops.where(cells.equals(marker), np.nan, cells)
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
    return replace(column, values=(*column.values, column.unused_label("unseen")))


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


def _codes_by_text(column: Column, trained: Conventions, read: CellReader) -> dict[str, int]:
    """Each value's own text, and the usual other texts that ``predict`` knows. -1 is missing."""
    codes = {str(value): code for code, value in enumerate(column.values)}
    texts = [*codes, *BLANKS, *trained.missing, *trained.found_markers]
    others = sorted({x for text in texts for x in _spellings(text)} - {*codes})
    (labels,) = read([column], [others])
    found = with_labels(column, ["" if label is None else label for label in labels])[1]
    pairs = zip(others, np.nan_to_num(found, nan=-1).astype(int).tolist(), strict=True)
    return codes | {text: code for text, code in pairs if code < len(column.values)}


def _spellings(text: str) -> Iterator[str]:
    """ONNX cannot fold case or trim as Python does, so the likely spellings are listed."""
    bare = text.strip()
    yield from (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    yield from (bare.removesuffix(".0"), f"{bare}.0")
    for form in TRUTHS if bare.lower() in TRUTHS else [bare]:
        for cased in {form, form.lower(), form.upper(), form.title(), form.capitalize()}:
            yield from (cased, f" {cased}", f"{cased} ", f" {cased} ")
