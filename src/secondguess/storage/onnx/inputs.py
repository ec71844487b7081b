"""The file's inputs, one for each of the model's columns, and how they become encoded rows."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from secondguess.core.estimators.adapter import BaseAdapter
from secondguess.core.estimators.prepared import PreparingModel
from secondguess.core.estimators.profile import Profile
from secondguess.core.model import TableModel
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.external.models import GivenClasses
from secondguess.io.cells.categories import TRUTHS
from secondguess.io.outputs import unused_name
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.io.typed_cells import CellReader
from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.table.columns import BLANKS, with_labels
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, GroupRare, ReadNumbers, Step
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.table.text.ngrams import Vocabulary


def text_readers(model: TableModel) -> dict[str, Step]:
    """By column, any step that reads its text as numbers, dates or times."""
    return {
        column.name: step
        for part in _parts_of(model)
        if isinstance(part, TablePreparer)
        for column, step in zip(part.schema_, part.steps_, strict=True)
        if column.is_nominal and isinstance(step, ReadNumbers | ReadTimes | SplitDate)
    }


def known_values(model: TableModel) -> dict[str, list[Any]]:
    """By column, the values that any part knows, but for the name that it gives the rare ones."""
    known: dict[str, dict[Any, None]] = defaultdict(dict)
    parts = list(_parts_of(model))
    for part in parts:
        for name, values in _values_known_to(part):
            known[name].update(dict.fromkeys(values))
    for grouped in (part.grouped for part in parts if isinstance(part, GroupRare)):
        known[grouped.name].pop(grouped.values[-1], None)
    return {name: list(values) for name, values in known.items()}


def _known_words(model: TableModel) -> dict[str, tuple[str, ...]]:
    words: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for preparer in (part for part in _parts_of(model) if isinstance(part, TablePreparer)):
        for at, scores in preparer.scores_.items():
            for reader in (x.reader for x in scores if isinstance(x.reader, Vocabulary)):
                words[preparer.schema_[at].name] += reader.words
    return words


def common_values(part: Any, name: str) -> list[Any] | None:
    """The only values of a column that a part tells from unseen ones, or None if it may be any."""
    if isinstance(part, PreparingModel):
        return common_values(part.preparer_, name)
    if isinstance(part, TablePreparer) and name in part.schema_.names:
        step = part.steps_[part.schema_.names.index(name)]
        if isinstance(step, GroupRare):
            return list(step.grouped.values[:-1])
        return None if step.is_used else []
    if not isinstance(part, CorrectedModel) or name not in part.schema_.names:
        return None
    position, old = part.schema_.names.index(name), part.old
    of_new = [] if position in part.hidden else common_values(part.preparer_, name)
    of_old: list[Any] | None
    if old.model._prediction_columns:  # They are the hidden ones.
        of_old = None if position in part.hidden else []
    else:
        of_old = common_values(old.model, name) if position in old.columns else []
    return None if of_old is None or of_new is None else [*of_old, *of_new]


def _values_known_to(part: Any) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """By column. An earlier model that was fitted on an array knows its columns by position."""
    if isinstance(part, Schema):
        yield from ((column.name, column.values) for column in part)
    elif isinstance(part, GivenClasses) and part.predicted is not None:
        yield part.schema_[part.predicted].name, part.target_.values
    elif isinstance(part, BaseAdapter):
        yield from _by_position(part.schema_.names, part.estimator_)
    elif isinstance(part, CorrectedModel):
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
        elif isinstance(part, TableModel) or type(part).__module__.startswith("secondguess."):
            is_estimator = hasattr(part, "get_params")
            fields = getattr(part, "__dict__", {})
            waiting.extend(x for name, x in fields.items() if name[-1] == "_" or not is_estimator)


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
    inputs, taken, words = [], {*OUTPUTS, *model.schema_.names}, _known_words(model)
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
