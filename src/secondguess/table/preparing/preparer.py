"""The transformer that makes a raw table fit for learning."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.arrays import Codes
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import NONE, Rule, list_of, whole
from secondguess.table.encoding import encode
from secondguess.table.estimator import TableTransformer
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.planning import Planner
from secondguess.table.preparing.steps import DROP_AS_ASKED, KEEP, Step
from secondguess.table.schema import Schema, find_columns
from secondguess.table.table import Table, original_of

_NAME = Rule("a column's name", lambda value: isinstance(value, str | int))
_NAMES = _NAME | list_of(_NAME, at_least=0) | NONE


class TablePreparer(TableTransformer):
    """Drop identifiers and constants, split dates, group rare values and read free text.

    A clean table passes through unchanged. ``describe()`` gives each decision in a line.

    Parameters
    ----------
    keep : str or list of str, optional
        Columns to leave as they are.
    drop : str or list of str, optional
        Columns to leave out.
    text : str or list of str, optional
        Categorical columns to take as free text.
    min_frequency : int, default 10
        A value or a word with fewer rows than this is rare.
    max_words : int, default 100
        The most words of one text column that become columns.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "keep": _NAMES,
        "drop": _NAMES,
        "text": _NAMES,
        "min_frequency": whole(1),
        "max_words": whole(0),
    }

    steps_: list[Step]

    def __init__(
        self,
        *,
        keep: str | Sequence[str] | None = None,
        drop: str | Sequence[str] | None = None,
        text: str | Sequence[str] | None = None,
        min_frequency: int = 10,
        max_words: int = 100,
    ) -> None:
        self.keep = keep
        self.drop = drop
        self.text = text
        self.min_frequency = min_frequency
        self.max_words = max_words

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide on each column. The classes ``y``, if given, choose the words of free text."""
        self._check_options()
        table = encode(X)
        return self._plan(table, None) if y is None else self._fit_encoded(label_table(table, y))

    def describe(self) -> str:
        """A line for each column that is changed; nothing for a clean table."""
        check_is_fitted(self)
        return "\n".join(self._decisions().values())

    def _decisions(self) -> dict[str, str]:
        named = zip(self.schema_.names, self.steps_, strict=True)
        return {name: step.explain(name) for name, step in named if step != KEEP}

    def _used_positions(self) -> list[int]:
        return [position for position, step in enumerate(self.steps_) if step.is_used]

    def _without_dropped(self, table: Table) -> Table:
        """The columns that a copy fitted on this table would use, as they are."""
        positions = clone(self)._plan(table, None)._used_positions()
        return table if len(positions) == len(table.schema) else table.select(positions)

    def _fit_encoded(self, examples: Examples) -> Self:
        if examples.weights.any() and not examples.weights.all():
            examples = examples.take(examples.weights > 0)
        return self._plan(examples.table, examples.strata)

    def _plan(self, table: Table, y: Codes | None) -> Self:
        planner = Planner(frozenset(table.schema.names), y, self.min_frequency, self.max_words)
        asked = self._overrides(table.schema)
        self.steps_ = []
        for position, column in enumerate(table.schema):
            if asked.get(position) in ("keep", "drop"):
                self.steps_.append(KEEP if asked[position] == "keep" else DROP_AS_ASKED)
            else:
                plan = planner.text if position in asked else planner.step
                self.steps_.append(plan(column, np.ascontiguousarray(table.cells[:, position])))
        if not self._used_positions():
            # No learner takes a table of no columns.
            first = min(set(range(len(self.steps_))) - set(asked))
            self.steps_[first] = planner.last_resort(table.schema[first], table.cells[:, first])
        return self._fitted_on(Table(self._known(table.schema), table.cells[:0]))

    def _known(self, schema: Schema) -> Schema:
        """Identifiers, free text and rare values stay out of a fitted model, and of its file."""
        if self._changes_nothing():
            return schema
        columns = (step.known(column) for column, step in zip(schema, self.steps_, strict=True))
        return replace(schema, columns=tuple(columns))

    def _keep_of_rows(self, profile: Any) -> None:
        self.schema_ = self._known(self.schema_)

    def _overrides(self, schema: Schema) -> dict[int, str]:
        """For each column that an option names, that option."""
        asked: dict[int, str] = {}
        aliases: dict[Any, Any] = {
            f"x{at}": name for at, name in enumerate(schema.names) if schema.labelled
        }
        for option in ("keep", "drop", "text"):
            given = getattr(self, option)
            names = (
                [] if given is None else [given] if isinstance(given, str | int) else list(given)
            )
            for position in find_columns([aliases.get(x, x) for x in names], schema.names):
                name = schema[position].name
                if asked.setdefault(position, option) != option:
                    raise OptionError(
                        f"Column {name!r} is named for both {asked[position]} and {option}. "
                        "Choose one."
                    )
                if option == "text" and not schema[position].is_nominal:
                    raise OptionError(f"Column {name!r} is not categorical, so it cannot be text.")
        if list(asked.values()).count("drop") == len(schema):
            raise OptionError("drop names every column. Leave at least one.")
        return asked

    def _changes_nothing(self) -> bool:
        return self.steps_.count(KEEP) == len(self.steps_)

    def _as_they_are(self, table: Table) -> Table:
        """The columns before any preparer, but for those that this one was asked to drop.

        Free text and identifiers that are missing are empty, as readers of text need them to be.
        """
        steps, original = (
            dict(zip(self.schema_.names, self.steps_, strict=True)),
            original_of(table),
        )
        columns, cells = [], []
        for column, own in zip(original.schema, original.cells.T, strict=True):
            if (step := steps.get(column.name, KEEP)) == DROP_AS_ASKED:
                continue
            is_text = column.is_nominal and all(isinstance(x, str) for x in column.values[:1])
            if is_text and not step.needs_values and np.isnan(own).any():
                column = replace(column, values=tuple(dict.fromkeys([*column.values, ""])))
                own = np.where(np.isnan(own), column.values.index(""), own)
            columns.append(column)
            cells.append(own)
        return Table(replace(original.schema, columns=tuple(columns)), np.column_stack(cells))

    def _transform(self, table: Table) -> Table:
        if self._changes_nothing():
            return table
        derived = [
            pair
            for position, (column, step) in enumerate(zip(table.schema, self.steps_, strict=True))
            for pair in step.apply(column, table.cells[:, position])
        ]
        columns, cells = zip(*derived, strict=True)
        return Table(replace(table.schema, columns=columns), np.column_stack(cells))
