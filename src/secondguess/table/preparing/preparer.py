"""The transformer that makes a raw table fit for learning."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import FLAG, NONE, Rule, list_of, one_of, whole
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.encoding import encode
from secondguess.table.estimator import TableTransformer
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.planning import RARE_ROWS, Planner
from secondguess.table.preparing.steps import DROP_AS_ASKED, KEEP, NewColumns, Step, present_labels
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table, original_of
from secondguess.table.text.embeddings import EMBED, Embed
from secondguess.table.text.scores import TextScores
from secondguess.table.value_counts import WholeTable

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
    thin_codes : bool, default True
        At the default ``min_frequency``, keep short codes of 5 to 9 rows too, in a column where
        those clearly predict the target.
    max_words : int, default 100
        The most words of one text column that become columns in ``transform``. A model that has
        this as its preparer reads all the n-grams of a text instead, unless this is 0.
    ngrams : "all" or "words"
        What a model reads of a text: words, pairs of words and character n-grams; or only the
        words between spaces, so that it can be exported.
    embed : bool, str or path, optional
        A model also reads text through a pretrained sentence model: True for a small one of
        English, the name of one on the Hugging Face hub (``NAME`` or ``NAME@REVISION``), or a
        folder. It needs the ``embed`` extra.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "keep": _NAMES,
        "drop": _NAMES,
        "text": _NAMES,
        "min_frequency": whole(1),
        "thin_codes": FLAG,
        "max_words": whole(0),
        "ngrams": one_of("all", "words"),
        "embed": EMBED,
    }

    steps_: list[Step]
    # By the position of each column that a learner reads as text. See ``fit_for_learner``.
    scores_: dict[int, tuple[TextScores, ...]]

    _upgrades: ClassVar = [
        Upgrade("text-scores", add={"ngrams": "all", "embed": None, "scores_": {}}),
        Upgrade("thin-codes", add={"thin_codes": False}),
    ]

    def __init__(
        self,
        *,
        keep: str | Sequence[str] | None = None,
        drop: str | Sequence[str] | None = None,
        text: str | Sequence[str] | None = None,
        min_frequency: int = 10,
        thin_codes: bool = True,
        max_words: int = 100,
        ngrams: str = "all",
        embed: Embed = None,
    ) -> None:
        self.keep = keep
        self.drop = drop
        self.text = text
        self.min_frequency = min_frequency
        self.thin_codes = thin_codes
        self.max_words = max_words
        self.ngrams = ngrams
        self.embed = embed

    def _check_options(self) -> None:
        super()._check_options()
        if self.embed and self.ngrams == "words":
            raise OptionError("--ngrams words is for a model of words alone. Leave out --embed.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Decide on each column. The classes ``y``, if given, choose the words of free text."""
        self._check_options()
        table = encode(X)
        return self._plan(table, None) if y is None else self._fit_encoded(label_table(table, y))

    def describe(self) -> str:
        """A line for each column that is changed; nothing for a clean table."""
        check_is_fitted(self)
        read = [
            f"Read {self.schema_[at].name!r} by {', and '.join(x.describe() for x in scores)}."
            if scores
            else f"The words of {self.schema_[at].name!r} told nothing of the target."
            for at, scores in self.scores_.items()
        ]
        return "\n".join([*self._decisions().values(), *read])

    def _decisions(self) -> dict[str, str]:
        named = zip(self.schema_.names, self.steps_, strict=True)
        return {name: step.explain(name) for name, step in named if step != KEEP}

    def _used_positions(self) -> list[int]:
        return [position for position, step in enumerate(self.steps_) if step.is_used]

    def _without_dropped(self, table: Table, whole: WholeTable | None = None) -> Table:
        """The columns that a copy fitted on this table would use, as they are."""
        positions = clone(self)._plan(table, None, None, whole)._used_positions()
        return table if len(positions) == len(table.schema) else table.select(positions)

    def _fit_encoded(self, examples: Examples) -> Self:
        if examples.weights.any() and not examples.weights.all():
            examples = examples.take(examples.weights > 0)
        return self._plan(examples.table, examples.strata, examples.groups, examples.whole)

    def _plan(
        self,
        table: Table,
        y: Codes | None,
        groups: Codes | None = None,
        whole: WholeTable | None = None,
    ) -> Self:
        names = frozenset(table.schema.names)
        thin_codes = self.thin_codes and self.min_frequency == RARE_ROWS
        planner = Planner(names, y, groups, self.min_frequency, self.max_words, whole, thin_codes)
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
        return self._with_steps(self.steps_, table.schema)

    def _with_steps(self, steps: list[Step], schema: Schema) -> Self:
        self.steps_, self.scores_ = steps, {}
        return self._fitted_on(Table(self._known(schema), np.empty((0, len(schema)))))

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
        steps = zip(self.steps_, table.schema, table.cells.T, strict=True)
        return _joined(table, [step.apply(column, cells) for step, column, cells in steps])

    def _for_learner(
        self, table: Table, n_jobs: int | None = None, cells: dict[int, list[Floats]] | None = None
    ) -> Table:
        """As ``_transform``, but with each text's scores in place of its informative words.

        The training rows' scores are out of fold, and so are given, as ``cells``.
        """
        if not self.scores_:
            return self._transform(table)
        return _joined(table, self._learned_columns(table, n_jobs, cells))

    def _learner_schema(self) -> Schema:
        return self._for_learner(Table(self.schema_, np.empty((0, len(self.schema_))))).schema

    def _learned_columns(
        self, table: Table, n_jobs: int | None = None, cells: dict[int, list[Floats]] | None = None
    ) -> list[NewColumns]:
        """What ``_for_learner`` makes of each column."""
        found = []
        for at, (column, step) in enumerate(zip(table.schema, self.steps_, strict=True)):
            own, scores = table.cells[:, at], self.scores_.get(at)
            if scores is None or not isinstance(step, TextFeatures):
                made = step.apply(column, own)
            elif self.ngrams == "words":  # ONNX cannot measure a string.
                made = [(Column(f"{column.name} (is missing)"), np.isnan(own) * 1.0)]
            else:
                made = [step.measure(column, own)]
            texts, rows = present_labels(column, own) if scores and cells is None else ([], None)
            for number, each in enumerate(scores or ()):
                if cells is None:
                    values = np.pad(each.apply(texts, n_jobs), ((0, 1), (0, 0)))[rows]
                else:
                    values = cells[at][number]
                made += zip(each.columns(column.name), values.T, strict=True)
            found.append(made)
        return found

    def _is_sound(self) -> bool:
        return all(self.schema_[at].is_nominal for at in self.scores_)


def _joined(table: Table, by_column: list[NewColumns]) -> Table:
    columns, cells = zip(*chain.from_iterable(by_column), strict=True)
    return Table(replace(table.schema, columns=columns), np.column_stack(cells))
