"""What a model's parts know of each column: its values, its words, and how its text is read."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from secondguess.core.estimators.adapter import BaseAdapter
from secondguess.core.estimators.prepared import PreparingModel
from secondguess.core.estimators.profile import Profile
from secondguess.core.model import TableModel
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.external.models import GivenClasses
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import GroupRare, ReadNumbers, Step
from secondguess.table.schema import Column, Schema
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


def known_words(model: TableModel) -> dict[str, tuple[str, ...]]:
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
