"""The file's inputs, one for each column that the model reads, and how they become rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.adapter import BaseAdapter
from secondguess.core.model import TableModel
from secondguess.core.profile import Profile
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.old_models import FittedModel
from secondguess.ensembles.rectifier.assorters import GivenAnswers
from secondguess.io.outputs import unused_name
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, ReadNumbers, Step
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

OUTPUTS = ("prediction", "probabilities")
_KINDS = {"nominal": "category", "numeric": "number", "date": "date"}


@dataclass(frozen=True, eq=False)
class Input:
    """``column`` is the model's column at this ``position``, with every value that any part of the
    model knows. Text that a ``reader`` turns into numbers or dates goes in as those.
    """

    name: str
    position: int
    column: Column
    reader: Step = KEEP

    @property
    def kind(self) -> str:
        return "time" if isinstance(self.reader, ReadTimes) else _KINDS[self.column.kind]

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.name, np.dtype(object if self.column.is_nominal else np.float64), (1,))

    def values_in(self, table: Table) -> np.ndarray:
        """What to give this input for rows that the model has encoded."""
        column, cells = self.reader.measure(
            table.schema[self.position], np.ascontiguousarray(table.cells[:, self.position])
        )
        if not self.column.is_nominal:
            return (cells * 3600).round(6) if self.kind == "time" else cells
        texts = np.array([*map(str, column.values), ""], object)
        return texts[table.codes(self.position)]


def find_inputs(model: TableModel) -> list[Input]:
    """A column that the preparer drops has none."""
    readers: dict[str, Step] = {}
    known: dict[str, dict[Any, None]] = defaultdict(dict)
    for part in _parts_of(model):
        if isinstance(part, TablePreparer):
            for column, step in zip(part.schema_, part.steps_, strict=True):
                if column.is_nominal and isinstance(step, ReadNumbers | ReadTimes | SplitDate):
                    readers[column.name] = step
        for name, values in _values_known_to(part):
            known[name].update(dict.fromkeys(values))

    inputs, taken = [], {*OUTPUTS, *model.schema_.names}
    for position in model._used_positions():
        column = model.schema_[position]
        name, reader = column.name, readers.get(column.name, KEEP) if column.is_nominal else KEEP
        if name in (*OUTPUTS, ""):
            taken.add(name := unused_name(f"{name or 'unnamed'}_column", taken))
        if reader is not KEEP:
            column = Column(column.name, "date" if isinstance(reader, SplitDate) else "numeric")
        elif column.is_nominal:
            # A model that was fitted earlier, and is now a part of this one, may know more values.
            labels = list(known[column.name])
            more = [x for x, at in zip(labels, column.codes_of(labels), strict=True) if at < 0]
            column = replace(column, values=(*column.values, *more))
        inputs.append(Input(name, position, column, reader))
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


def _codes_by_text(column: Column) -> dict[str, int]:
    """Each value's own text, and its usual other spellings where ``predict`` accepts them."""
    codes = {str(value): code for code, value in enumerate(column.values)}
    if "" in codes:
        raise DataError(
            f"Column {column.name!r} has the empty string as a category, but in an ONNX file that "
            'means a missing value. Replace it, as with frame.replace("", None), and train again.'
        )
    if len(codes) < len(column.values):
        raise DataError(
            f"Column {column.name!r} has categories that are the same as text, such as 1 and '1'. "
            "Make them all strings, and train again."
        )
    others = sorted({x for text in codes for x in _spellings(text)} - {"", *codes})
    found = zip(others, column.codes_of(others).tolist(), strict=True)
    return codes | {text: code for text, code in found if code >= 0}


def _spellings(text: str) -> Iterator[str]:
    bare = text.strip()
    yield from (f" {bare}", f"{bare} ", bare.removesuffix(".0"), f"{bare}.0")
    truths = ["true", "false", "1", "0", "1.0", "0.0"]
    for form in truths if bare.lower() in truths else [bare]:
        yield from (form, form.lower(), form.upper(), form.title(), form.capitalize())


def _values_known_to(part: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """By column. An earlier model that was fitted on an array knows its columns by position."""
    if isinstance(part, Schema):
        yield from ((column.name, column.values) for column in part)
    elif isinstance(part, GivenAnswers) and part.predicted is not None:
        yield part.schema_[part.predicted].name, part.target_.values
    elif isinstance(part, BaseAdapter):
        yield from _by_position(part.schema_.names, part.estimator_)
    elif isinstance(part, CorrectedModel) and isinstance(part.old, FittedModel):
        yield from _by_position([part.schema_[at].name for at in part.old.columns], part.old.model)


def _by_position(names: list[str], earlier: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    if isinstance(earlier, TableModel) and not earlier.schema_.matches_by_name(names):
        yield from zip(names, (column.values for column in earlier.schema_), strict=False)


def _parts_of(model: TableModel) -> Iterator[Any]:
    """Every fitted record and estimator within a model, but for its sample of rows."""
    waiting: list[Any] = [model]
    seen = set()
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, Profile | Column):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, list | tuple):
            waiting.extend(part)
        elif isinstance(part, CorrectedModel):
            waiting += [part.schema_, part.old, part.preparer_, part.members_]
        elif type(part).__module__.startswith("secondguess."):
            is_estimator = hasattr(part, "get_params")
            fields = getattr(part, "__dict__", {})
            waiting.extend(x for name, x in fields.items() if name[-1] == "_" or not is_estimator)
